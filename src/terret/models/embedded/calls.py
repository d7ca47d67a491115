"""How a reply spells its tool calls: the grammar that holds it to that, and the reader of the result."""

import codecs
import json
import re
import uuid
from typing import Any

from llguidance import LLMatcher
from msgspec import Struct

from terret.core.errors import Fault, ModelError
from terret.core.messages import Request, ToolCall, ToolSpec
from terret.models.embedded.vocabulary import Vocabulary

OPEN, CLOSE = "<tool_call>", "</tool_call>"
_HEAD = '{"name": "'
_OPENED = "\ud800"  # stands for the opening token: decoded text can never hold a surrogate
_LEXEME = r'"[^"]*"|[:,] |{'
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Form(Struct, frozen=True, kw_only=True):
    """A call is `{"name": NAME, KEY: {...}}`: several between tags, or one at the start of a line."""

    native: bool  # the chat template presents tools and calls itself
    tagged: bool = False
    key: str = "arguments"


def constrain(request: Request, form: Form, vocabulary: Vocabulary) -> LLMatcher:
    matcher = LLMatcher(vocabulary.tokenizer, _grammar(request, form, vocabulary), log_level=0)
    if matcher.is_error():
        problem = matcher.get_error().partition("\n")[0]
        raise ModelError(
            Fault.REQUEST, f"The answer's JSON Schema cannot be enforced ({problem}). Simplify it."
        )
    return matcher


def _grammar(request: Request, form: Form, vocabulary: Vocabulary) -> str:
    free = request.answer_schema is None
    answer = "TEXT" if request.answer_schema is None else _json(request.answer_schema)
    rules = [f"answer: {answer}", "TEXT: /(?s:.*)/"]
    if not request.tools:
        return "\n".join(["start: answer", *rules])
    bodies = [(_lead(tool, form), f'{_arguments(tool)} "}}"') for tool in request.tools]
    if form.tagged:
        opening, closing = (f"<[{vocabulary.controls[tag]}]>" for tag in (OPEN, CLOSE))
        rules.append(f'tagged: {opening} "\\n" call "\\n" {closing}')
        start = f'{"TEXT" if free else ""} tagged ("\\n" tagged)*'
        calls = [f"{json.dumps(lead)} {rest}" for lead, rest in bodies]
    elif free:
        # Lazy, so that the text ends where a line first begins like a call.
        rules.append(f"head[lazy]: /(?s:.*\\n)?/ {json.dumps(_HEAD)}")
        start = "head call"
        calls = [f"{json.dumps(lead.removeprefix(_HEAD))} {rest}" for lead, rest in bodies]
    else:
        # The lexer never backs up, so a call is split at the same places as a JSON answer.
        start = "call"
        calls = [" ".join([*map(json.dumps, re.findall(_LEXEME, lead)), rest]) for lead, rest in bodies]
    return "\n".join([f"start: answer | {start}", "call: " + " | ".join(calls), *rules])


def _lead(tool: ToolSpec, form: Form) -> str:
    return f'{_HEAD}{tool.name}", "{form.key}": '


def _arguments(tool: ToolSpec) -> str:
    arguments = _json(_closed(tool.parameters))
    if LLMatcher.validate_grammar(f"start: {arguments}"):
        return _json({"type": "object"})  # the harness still checks the call
    return arguments


def _json(schema: dict[str, Any]) -> str:
    return "%json " + json.dumps(schema | {"x-guidance": _SPACING | {"lenient": True}})


def _closed(schema: Any) -> Any:
    """Tool schemas leave out `additionalProperties`, yet an invented argument fails the call."""
    if not isinstance(schema, dict):
        return schema
    if "items" in schema:
        return schema | {"items": _closed(schema["items"])}
    if isinstance(schema.get("properties"), dict):
        properties = {name: _closed(part) for name, part in schema["properties"].items()}
        return {"additionalProperties": False} | schema | {"properties": properties}
    return schema


class Reader:
    """Parts a reply, as it grows, into the text that a person sees and the calls that follow it."""

    def __init__(self, request: Request, form: Form, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._raw = "\n"  # so that a call on the first line is found like any other
        self._shown = 0
        opening = f"{_OPENED}\n" if form.tagged else "\n"
        self._names = {opening + _lead(tool, form): tool.name for tool in request.tools}
        self._leads = re.compile("(" + ("|".join(map(re.escape, self._names)) or _OPENED) + ")")

    @property
    def text(self) -> str:
        return self._leads.split(self._raw, 1)[0].partition(_OPENED)[0].strip()

    def add(self, token: int) -> str:
        """Return the new text, holding back a line that may yet turn out to be a call."""
        if token == self._vocabulary.controls.get(OPEN):
            self._raw += _OPENED
        else:
            self._raw += self._decoder.decode(self._vocabulary.tokenizer.decode_bytes([token]))
        line = self._raw[self._raw.rindex("\n") :]
        return "" if any(lead.startswith(line) for lead in self._names) else self.rest()

    def rest(self) -> str:
        fresh = self.text[self._shown :]
        self._shown += len(fresh)
        return fresh

    def calls(self) -> tuple[ToolCall, ...]:
        """Only for a reply that the grammar accepted whole."""
        parts = self._leads.split(self._raw)
        return tuple(
            ToolCall(f"call_{uuid.uuid4().hex[:12]}", self._names[lead], rest[: rest.rindex("}")])
            for lead, rest in zip(parts[1::2], parts[2::2], strict=True)
        )
