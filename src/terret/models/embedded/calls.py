"""How a reply spells its tool calls: the grammar that holds it to that, and the reader of the result."""

import codecs
import json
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
    answer = "TEXT" if request.answer_schema is None else _json(request.answer_schema)
    rules = [f"answer: {answer}", "TEXT: /(?s:.*)/"]
    if not request.tools:
        return "\n".join(["start: answer", *rules])
    rules.append("named: " + " | ".join(_named(tool, form) for tool in request.tools))
    head = json.dumps(_HEAD)
    if form.tagged:
        opening, closing = (f"<[{vocabulary.controls[tag]}]>" for tag in (OPEN, CLOSE))
        preface = "TEXT" if request.answer_schema is None else ""
        start = f'answer | {preface} call ("\\n" call)*'
        rules.append(f'call: {opening} "\\n" {head} named "\\n" {closing}')
    elif request.answer_schema is None:
        start = "answer | head named"
        rules.append(f"head[lazy]: /(?s:.*\\n)?/ {head}")
    else:
        # An untagged call and a JSON answer begin alike, so nothing could tell them apart.
        start = "answer"
    return "\n".join([f"start: {start}", *rules])


def _named(tool: ToolSpec, form: Form) -> str:
    arguments = _json(_closed(tool.parameters))
    if LLMatcher.validate_grammar(f"start: {arguments}"):
        arguments = _json({"type": "object"})  # the harness still checks the call
    return json.dumps(f'{tool.name}", "{form.key}": ') + f' {arguments} "}}"'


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
        self._form = form
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        # The newline in front lets a call on the first line be found like any other.
        self._raw = "\n"
        bare = request.tools and not form.tagged and request.answer_schema is None
        self._trigger = "\n" + _HEAD if bare else _OPENED
        self._shown = 0

    @property
    def text(self) -> str:
        return self._raw.partition(self._trigger)[0].strip()

    def add(self, token: int) -> str:
        """Return the new text, holding back what may yet turn out to start a call."""
        if token == self._vocabulary.controls.get(OPEN):
            self._raw += _OPENED
        else:
            self._raw += self._decoder.decode(self._vocabulary.tokenizer.decode_bytes([token]))
        text = self._raw.partition(self._trigger)[0]
        before, newline, line = text.rpartition("\n")
        return self._fresh(before if self._trigger.startswith(newline + line) else text)

    def rest(self) -> str:
        return self._fresh(self.text)

    def _fresh(self, text: str) -> str:
        fresh = text.strip()[self._shown :]
        self._shown += len(fresh)
        return fresh

    def calls(self) -> tuple[ToolCall, ...]:
        """Only for a reply that the grammar accepted whole."""
        calls = []
        for part in self._raw.split(self._trigger)[1:]:
            name, _, rest = part.lstrip().removeprefix(_HEAD).partition(f'", "{self._form.key}": ')
            calls.append(ToolCall(f"call_{uuid.uuid4().hex[:12]}", name, rest[: rest.rindex("}")]))
        return tuple(calls)
