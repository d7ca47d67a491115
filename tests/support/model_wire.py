"""A scripted step in each protocol's own form: as stream events, and as one JSON body."""

import json
from dataclasses import dataclass

from support.model_rules import sign, thinking_signature
from support.model_steps import Step

CUT = object()  # among the events: where a cut stream ends


@dataclass
class Answer:
    step: Step
    model: str
    body: dict
    serial: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int

    def calls(self, prefix):
        ids = self.step.ids or [f"{prefix}_{self.serial}_{n}" for n in range(len(self.step.calls))]
        return [(call_id, *call) for call_id, call in zip(ids, self.step.calls, strict=True)]

    def finish(self, usual, **words):
        return words.get(self.step.finish, self.step.finish) or usual


def _halves(text, event):
    """The last CUT in a stream counts: inside the last call if there is one, else inside the text."""
    middle = len(text) // 2
    return [event(text[:middle]), CUT, event(text[middle:])] if text else []


def chat(answer):
    step, made = answer.step, answer.calls("call")
    usual = "tool_calls" if made else "stop"
    finish = answer.finish(usual, filter="content_filter", refusal="stop")
    words = "refusal" if step.finish == "refusal" else "content"
    usage = {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
        "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
    }

    def chunk(finish_reason=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    events = [chunk(role="assistant"), CUT]
    events += _halves(step.reasoning, lambda piece: chunk(reasoning_content=piece))
    events += _halves(step.text, lambda piece: chunk(**{words: piece}))
    message = {"role": "assistant", words: step.text, "reasoning_content": step.reasoning or None}
    for index, (call_id, name, arguments) in enumerate(made):
        opening = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        events += [chunk(tool_calls=[{"index": index, **opening}]), CUT]
        events += _halves(
            arguments,
            lambda piece, n=index: chunk(tool_calls=[{"index": n, "function": {"arguments": piece}}]),
        )
        whole = opening | {"function": {"name": name, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(whole)
    events.append(chunk(finish))
    if step.usage and answer.body.get("stream_options", {}).get("include_usage"):
        events.append({"choices": [], "usage": usage})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return [*events, "[DONE]"], {"choices": [choice], "usage": usage if step.usage else None}


def responses(answer):
    step, events, output = answer.step, [{"type": "response.created", "response": {}}, CUT], []

    def add(item, opening, kind, text):
        place = {"output_index": len(output), "item_id": item["id"]}
        events.append({"type": "response.output_item.added", **place, "item": item | opening})
        events.extend(
            _halves(text, lambda piece: {"type": f"response.{kind}.delta", **place, "delta": piece})
        )
        events.append({"type": "response.output_item.done", **place, "item": item})
        output.append(item)

    if step.reasoning:
        item_id = f"rs_{answer.serial}"
        item = {"type": "reasoning", "id": item_id, "encrypted_content": sign(answer.model, item_id)}
        item["summary"] = [{"type": "summary_text", "text": step.reasoning}]
        add(item, {"summary": [], "encrypted_content": "partial"}, "reasoning_summary_text", step.reasoning)
    if step.text:
        part = {"type": "output_text", "text": step.text, "annotations": []}
        if step.finish == "refusal":
            part = {"type": "refusal", "refusal": step.text}
        item = {"type": "message", "id": f"msg_{answer.serial}", "role": "assistant", "content": [part]}
        item["phase"] = "commentary" if step.calls else "final_answer"
        add(item, {"content": []}, part["type"], step.text)
    for call_id, name, arguments in answer.calls("call"):
        item = {"type": "function_call", "id": f"fc_{answer.serial}_{len(output)}", "call_id": call_id}
        item |= {"name": name, "arguments": arguments}
        add(item, {"arguments": ""}, "function_call_arguments", arguments)
    reason = answer.finish(None, length="max_output_tokens", filter="content_filter", refusal=None)
    usage = {
        "input_tokens": answer.input_tokens,
        "output_tokens": answer.output_tokens,
        "input_tokens_details": {"cached_tokens": answer.cached_tokens},
    }
    whole = {
        "object": "response",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "usage": usage if step.usage else None,
    }
    return [*events, {"type": f"response.{whole['status']}", "response": whole}], whole


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return None


def anthropic(answer):
    step, content = answer.step, []
    usage = {
        "input_tokens": answer.input_tokens - answer.cached_tokens,
        "cache_read_input_tokens": answer.cached_tokens,
        "output_tokens": answer.output_tokens,
    }
    usage = usage if step.usage else {}
    events = [{"type": "message_start", "message": {"content": [], "usage": usage}}, {"type": "ping"}, CUT]

    def add(block, opening, kind, key, text):
        def delta(**fields):
            return {"type": "content_block_delta", "index": len(content), "delta": fields}

        events.append(
            {"type": "content_block_start", "index": len(content), "content_block": block | opening}
        )
        events.extend(_halves(text, lambda piece: delta(type=kind, **{key: piece})))
        if "signature" in block:
            events.append(delta(type="signature_delta", signature=block["signature"]))
        events.append({"type": "content_block_stop", "index": len(content)})
        content.append(block)

    if step.reasoning or answer.body.get("thinking", {}).get("type") == "enabled":
        signature = thinking_signature(answer.body, len(answer.body["messages"]), step.reasoning)
        block = {"type": "thinking", "thinking": step.reasoning, "signature": signature}
        add(block, {"thinking": "", "signature": ""}, "thinking_delta", "thinking", step.reasoning)
    if step.text:
        add({"type": "text", "text": step.text}, {"text": ""}, "text_delta", "text", step.text)
    for call_id, name, arguments in answer.calls("toolu"):
        block = {"type": "tool_use", "id": call_id, "name": name, "input": _parsed(arguments)}
        add(block, {"input": {}}, "input_json_delta", "partial_json", arguments)
    stop = answer.finish("tool_use" if step.calls else "end_turn", length="max_tokens", filter="refusal")
    events += [
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return events, {"type": "message", "content": content, "stop_reason": stop, "usage": usage}


def gemini(answer):
    step = answer.step
    finish = answer.finish("STOP", length="MAX_TOKENS", filter="SAFETY", refusal="SAFETY")
    parts = [CUT, *_halves(step.reasoning, lambda piece: {"text": piece, "thought": True})]
    parts += _halves(step.text, lambda piece: {"text": piece})
    for index, (call_id, name, arguments) in enumerate(answer.calls("call")):
        if _parsed(arguments) is None:  # Gemini parses calls itself, and sends none that it could not.
            finish = "MALFORMED_FUNCTION_CALL" if finish == "STOP" else finish
            break
        made = {"name": name, "args": _parsed(arguments)} | ({"id": call_id} if step.ids else {})
        signature = {} if index else {"thoughtSignature": sign(answer.model, True)}
        parts += [{"functionCall": made, **signature}, CUT]
    if step.reasoning and not step.calls:
        parts.append({"text": "", "thoughtSignature": sign(answer.model, False)})
    usage = {
        "promptTokenCount": answer.input_tokens,
        "cachedContentTokenCount": answer.cached_tokens,
        "candidatesTokenCount": answer.output_tokens,
    }

    def chunk(*parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, **ending}
        return {"candidates": [candidate]} | ({"usageMetadata": usage} if step.usage else {})

    events = [part if part is CUT else chunk(part) for part in parts if part != {"text": ""}]
    whole = chunk(*(part for part in parts if part is not CUT), finishReason=finish)
    return [*events, chunk({"text": ""}, finishReason=finish)], whole


FORMS = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini}


def frames(protocol, events, cut):
    if cut:
        events = events[: max(place for place, event in enumerate(events) if event is CUT)]
    ending = "\r\n\r\n" if protocol == "gemini" else "\n\n"
    for event in events:
        if isinstance(event, str):
            yield f"data: {event}{ending}".encode()
        elif event is not CUT:
            name = f"event: {event['type']}\n" if "type" in event else ""
            yield f"{name}data: {json.dumps(event)}{ending}".encode()


def error_body(protocol, status, message, code=None):
    if protocol == "anthropic":
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = kinds.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
    if protocol == "gemini":
        kind = {429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}.get(status, "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": kind}}
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def overflow_body(protocol, tokens, window):
    message = {
        "chat": f"This model's maximum context length is {window} tokens. However, you requested {tokens}.",
        "responses": "Your input exceeds the context window of this model.",
        "anthropic": f"prompt is too long: {tokens} tokens > {window} maximum",
        "gemini": f"The input token count ({tokens}) exceeds the maximum number allowed ({window}).",
    }[protocol]
    return error_body(protocol, 400, message, "context_length_exceeded" if protocol == "responses" else None)
