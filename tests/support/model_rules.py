"""What real providers refuse. Each check raises Refused with words like the provider's."""

import hashlib
import json
import re

ID = re.compile(r"[A-Za-z0-9_-]+")
FOREIGN_SIGNATURE = "skip_thought_signature_validator"


class Refused(Exception):  # noqa: N818
    pass


def need(condition, message):
    if not condition:
        raise Refused(message)


def sign(*things):
    return hashlib.sha256(json.dumps(things, sort_keys=True).encode()).hexdigest()


def _unmarked(value):
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}
    return [_unmarked(item) for item in value] if isinstance(value, list) else value


def thinking_signature(body, position, thinking):
    """Covers the model, the system prompt, the tools and every earlier message."""
    prefix = [body.get("system"), body.get("tools"), body["messages"][:position]]
    return sign(body["model"], _unmarked(prefix), thinking)


def _json_object(text):
    try:
        need(isinstance(json.loads(text), dict), "arguments must be a JSON object")
    except (ValueError, TypeError):
        raise Refused("arguments must be valid JSON") from None


def _name(name, pattern=r"[A-Za-z0-9_-]{1,64}"):
    need(re.fullmatch(pattern, name), f"Invalid tool name {name!r}: it does not match {pattern}")


def _tools(tools, schema_key, **naming):
    need(len({tool["name"] for tool in tools}) == len(tools), "Tool names must be unique")
    for tool in tools:
        _name(tool["name"], **naming)
        schema = tool[schema_key]
        need(schema.get("type") == "object", f"{tool['name']}: the schema must have type 'object'")
        need(not {"anyOf", "oneOf", "allOf"} & set(schema), "no oneOf, allOf or anyOf at the top level")


def _fresh_id(call_id, seen, longest):
    need(0 < len(call_id) <= longest, f"Invalid call id {call_id!r}: wrong length")
    need(call_id not in seen, f"Duplicate call id {call_id!r}")
    seen.add(call_id)


def check_chat(model, body):
    tools = [tool["function"] for tool in body.get("tools", [])]
    need(body.get("tools") != [] and len(tools) <= 128, "tools must hold from 1 to 128 items")
    _tools(tools, "parameters")
    thinks = re.search("deepseek|kimi", model) and body.get("thinking", {}).get("type") != "disabled"
    seen, waiting = set(), []
    for message in body["messages"]:
        if message["role"] == "tool":
            need(message["tool_call_id"] in waiting, "a 'tool' message must answer a preceding tool call")
            need(isinstance(message["content"], str), "a 'tool' message can hold text only")
            waiting.remove(message["tool_call_id"])
        else:
            need(not waiting, "An assistant message with 'tool_calls' must be followed by tool messages")
        need(message.get("tool_calls") != [], "tool_calls must not be an empty array")
        need(message.get("content") or message.get("tool_calls"), "a message must not be empty")
        for call in message.get("tool_calls", []):
            _fresh_id(call["id"], seen, 40)
            _name(call["function"]["name"])
            _json_object(call["function"]["arguments"])
            waiting.append(call["id"])
            if thinks:
                need("reasoning_content" in message, "The reasoning_content must be passed back to the API.")
    need(not waiting, "An assistant message with 'tool_calls' must be followed by tool messages")
    need(body["messages"][-1]["role"] in ("user", "tool"), "The last message must be from the user or a tool")


def check_responses(model, body):
    need(len(body.get("tools", [])) <= 128, "tools must hold at most 128 items")
    _tools(body.get("tools", []), "parameters")
    seen, waiting = set(), []
    items = body["input"]
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            need("encrypted_content" in item, "Items are not persisted when `store` is set to false.")
            need(item["encrypted_content"] == sign(model, item["id"]), "invalid_encrypted_content")
            need("id" in following, f"Item '{item['id']}' was provided without its required following item.")
        elif kind == "function_call":
            _fresh_id(item["call_id"], seen, 64)
            _name(item["name"])
            _json_object(item["arguments"])
            waiting.append(item["call_id"])
        elif kind == "function_call_output":
            need(item["call_id"] in waiting, "No tool call found for function call output")
            waiting.remove(item["call_id"])
        else:
            need(item["content"], "a message must not be empty")
            need(item["role"] == "assistant" or not waiting, "No tool output found for function call")
    need(not waiting, "No tool output found for function call")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def check_anthropic(model, body):
    need(body.get("max_tokens", 0) > 0, "max_tokens: Field required")
    _tools(body.get("tools", []), "input_schema")
    need(json.dumps(body).count('"cache_control":') <= 4, "A maximum of 4 blocks with cache_control")
    messages = body["messages"]
    need(messages[0]["role"] == messages[-1]["role"] == "user", "must start and end with a user message")
    for block in _blocks(body.get("system", [])):
        need(block["text"].strip(), "system: text content blocks must be non-empty")
    seen, waiting, turn = set(), [], []
    for position, message in enumerate(messages):
        blocks = _blocks(message["content"])
        need(blocks, "all messages must have non-empty content")
        answers = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        need(sorted(answers) == sorted(waiting), "each tool_use needs its tool_result in the next message")
        need(all(block["type"] == "tool_result" for block in blocks[: len(answers)]), "results come first")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            _anthropic_block(body, position, block, seen)
        if message["role"] == "assistant":
            need("thinking" not in blocks[-1]["type"], "The final block cannot be `thinking`")
            turn = [*turn, blocks[0]["type"]] if waiting else []
    if body.get("thinking", {}).get("type") == "enabled":
        need(1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"], "budget_tokens is out of range")
        need(not turn or "thinking" in turn[0], "Expected `thinking` or `redacted_thinking`")


def _anthropic_block(body, position, block, seen):
    if block["type"] == "text":
        need(block["text"].strip(), "text content blocks must contain non-whitespace text")
    elif block["type"] == "tool_use":
        need(body.get("tools"), "Requests which include `tool_use` blocks must define `tools`")
        need(ID.fullmatch(block["id"]), f"tool_use.id: String should match pattern {ID.pattern}")
        need(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
        _fresh_id(block["id"], seen, 128)
        _name(block["name"])
    elif block["type"] == "tool_result":
        for inner in _blocks(block["content"]):
            _anthropic_block(body, position, inner, seen)
    elif block["type"] == "thinking":
        expected = thinking_signature(body, position, block["thinking"])
        need(block.get("signature") == expected, "The signature is bound to a different conversation")


def check_gemini(model, body):
    declarations = [one for tool in body.get("tools", []) for one in tool["functionDeclarations"]]
    _tools(declarations, "parametersJsonSchema", pattern=r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
    need(body["contents"][0]["role"] == body["contents"][-1]["role"] == "user", "must end with a user turn")
    waiting = []
    for content in body["contents"]:
        parts = content["parts"]
        need(parts, "contents.parts must not be empty")
        answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
        need(
            [(one["name"], one.get("id")) for one in answers] == waiting,
            "the number of function response parts must equal the number of function call parts",
        )
        made = [part for part in parts if "functionCall" in part]
        waiting = [(part["functionCall"]["name"], part["functionCall"].get("id")) for part in made]
        need(not made or "thoughtSignature" in made[0], "Function call is missing a thought_signature")
        for part in parts:
            need(part != {"text": ""}, "a text part must not be empty")
            need(isinstance(part.get("functionCall", {}).get("args", {}), dict), "args must be a Struct")
            signatures = (FOREIGN_SIGNATURE, sign(model, "functionCall" in part))
            need(part.get("thoughtSignature", FOREIGN_SIGNATURE) in signatures, "Corrupted thought signature")


CHECKS = {
    "chat": check_chat,
    "responses": check_responses,
    "anthropic": check_anthropic,
    "gemini": check_gemini,
}
