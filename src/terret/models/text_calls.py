"""Tools for a model that has no support for them: described in the prompt, and called in the text."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from terret.core.messages import (
    Delta,
    DeltaKind,
    Finish,
    Message,
    ModelInfo,
    Reply,
    Request,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from terret.core.ports import Model
from terret.models.json_text import encode, is_object
from terret.models.schemas import system_with_schema
from terret.models.transcript import joined

OPEN, CLOSE, RESULT = "<tool_call>", "</tool_call>", "<tool_result"
_FENCE = re.compile(r"\s*(```\w*\s*)?")
_ENDING = re.compile(rf"\s*(```\s*)?({CLOSE}|\Z)")


class TextCalls:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._known: dict[int, tuple[Message, Message]] = {}

    @property
    def info(self) -> ModelInfo:
        info = self._model.info
        return replace(info, profile=replace(info.profile, text_calls=True))

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        if not request.tools:
            return await self._model.complete(
                replace(request, messages=_alternating(as_text(request.messages))), on_delta
            )
        tools = [
            f"- {tool.name}: {tool.description} {encode(tool.parameters).decode()}" for tool in request.tools
        ]
        system = "\n".join([system_with_schema(request), "", _instructions(), *tools])
        self._known = {id(one): self._known.get(id(one)) or (one, _in_words(one)) for one in request.messages}
        messages = _alternating([self._known[id(one)][1] for one in request.messages])
        screen = _Screen(on_delta)
        plain = replace(request, system=system, messages=messages, tools=(), answer_schema=None)
        reply = await self._model.complete(plain, screen.show)
        screen.flush()
        text, calls = parse(reply.text, whole=reply.finish is Finish.COMPLETE)
        return replace(reply, text=text, calls=calls) if calls else reply

    async def close(self) -> None:
        await self._model.close()


def as_text(messages: Sequence[Message]) -> list[Message]:
    """The same history, with its calls and results written out as text."""
    return [_in_words(message) for message in messages]


def parse(text: str, *, whole: bool) -> tuple[str, tuple[ToolCall, ...]]:
    """Split a reply into its words and its calls. A broken call keeps arguments that are not JSON."""
    words, found, rest = text.partition(OPEN)
    calls: list[ToolCall] = []
    while found:
        name, arguments, rest = _call(rest, whole)
        calls.append(ToolCall(f"call_{len(calls)}", name, arguments))
        between, found, rest = rest.partition(OPEN)
        if RESULT in between:  # The model made up a result, and all that follows rests on it.
            break
    return words.rstrip(), tuple(calls)


def _call(text: str, whole: bool) -> tuple[str, str, str]:
    start = fence.end() if (fence := _FENCE.match(text)) else 0
    try:
        # Reading JSON first, not looking for the closing tag, lets an argument hold that tag.
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        ending = _ENDING.match(text, end)
        if ending and (whole or ending[2]) and isinstance(value["name"], str):
            beside = {key: item for key, item in value.items() if key != "name"}
            arguments = value.get("arguments", value.get("parameters", beside))
            arguments = arguments if isinstance(arguments, str) else encode(arguments).decode()
            return value["name"], arguments, text[ending.end() :]
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    broken, _, rest = text.partition(CLOSE)
    name = re.search(r'"name"\s*:\s*"([^"]+)"', broken)
    return name[1] if name else "unnamed", OPEN + broken, rest


def _in_words(message: Message) -> Message:
    if isinstance(message, ToolMessage):
        return UserMessage(f'{RESULT} name="{message.name}">\n{message.text}\n</tool_result>', message.images)
    if isinstance(message, Reply) and message.calls:
        calls = [
            f'{OPEN}\n{{"name": {json.dumps(call.name)}, '
            f'"arguments": {call.arguments if is_object(call.arguments) else "{}"}}}\n{CLOSE}'
            for call in message.calls
        ]
        return Reply(text="\n".join(filter(None, [message.text, *calls])))
    return message


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """The templates that know no tools often refuse two user messages in a row."""
    merged: list[Message] = []
    for _, group in groupby(messages, type):
        run = list(group)
        users = [message for message in run if isinstance(message, UserMessage)]
        merged += [joined(users)] if len(users) > 1 else run
    return merged


@cache
def _instructions() -> str:
    return Path(__file__).with_suffix(".md").read_text(encoding="utf-8")


class _Screen:
    """Shows a reply's text as it comes, up to its first call."""

    def __init__(self, on_delta: Callable[[Delta], None]) -> None:
        self._on_delta = on_delta
        self._held = ""
        self._calling = False

    def show(self, delta: Delta) -> None:
        if delta.kind is not DeltaKind.TEXT:
            self._on_delta(delta)
        elif not self._calling:
            text, found, _ = (self._held + delta.text).partition(OPEN)
            start = text.rfind("<")
            end = start if not found and start >= 0 and OPEN.startswith(text[start:]) else len(text)
            self._calling, self._held = bool(found), text[:end]
            self.flush()
            self._held = text[end:]

    def flush(self) -> None:
        if self._held:
            self._on_delta(Delta(DeltaKind.TEXT, self._held))
