"""One conversation in a provider's form: each message is encoded once, and the bytes only grow."""

import hashlib
from collections.abc import Container, Sequence
from itertools import groupby
from typing import Any, TypeVar

from msgspec.structs import replace

from terret.core.messages import (
    Finish,
    Image,
    Message,
    Native,
    Reply,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from terret.models.draft import Draft, Kind, Part
from terret.models.json_text import Json, decode, encode, is_object, valid
from terret.models.protocols.wire import Wire
from terret.models.schemas import fit_tools, wire_name

NATIVE_VERSION = 1
Incoming = TypeVar("Incoming", UserMessage, ToolMessage)


class Transcript:
    def __init__(
        self,
        wire: Wire,
        model: str,
        system: str,
        tools: Sequence[ToolSpec],
        *,
        images: bool,
        unread: Container[Native | Image],
    ) -> None:
        self.tools, self.notices = fit_tools(tools, wire.tool_schema, wire.max_tools)
        self.bare_turn = False
        self.tool_size = len(encode(self.tools)) if tools else 0
        self.text_size = len(system)  # in characters, of what the model is sure to be shown
        self.image_count = 0
        self._wire, self._model, self._images = wire, model, images
        self._unread = unread
        self._prefix = (system, tools)
        self._messages: list[Message] = []
        self._data = bytearray()
        self._digest = hashlib.sha256(encode([system, self.tools]))
        self._names = {wire_name(tool.name): tool.name for tool in tools}
        self._ids: set[str] = set()
        self._calls: dict[str, Part] = {}  # of the latest reply, by the ids that its results know
        self._write(wire.opening(system))

    @property
    def mark(self) -> str:
        """Stands for everything so far."""
        return self._digest.hexdigest()[:16]

    def leads_to(self, system: str, tools: Sequence[ToolSpec], messages: Sequence[Message]) -> bool:
        known = len(self._messages)
        # Lists compare their items by identity first, so this reads no text.
        if (system, tools) != self._prefix or list(messages[:known]) != self._messages:
            return False
        # A run of results, or of user messages that were joined, cannot be reopened.
        reopens = 0 < known < len(messages) and type(messages[known]) is type(messages[known - 1])
        return not reopens or not (self._wire.quirks.alternates or isinstance(messages[known], ToolMessage))

    def extend(self, messages: Sequence[Message]) -> None:
        new = messages[len(self._messages) :]
        self._messages += new
        spoken = (one for one in new if not isinstance(one, Reply) or one.calls or one.text.strip())
        for kind, group in groupby(spoken, type):
            run: list[Any] = list(group)
            if kind is ToolMessage:
                self._write(self._wire.results([(self._calls[one.call_id], self._shown(one)) for one in run]))
            elif kind is UserMessage:
                for message in [joined(run)] if self._wire.quirks.alternates else run:
                    self._write(self._wire.user(self._shown(message)))
            else:
                for reply in run:
                    self._write(self._wire.reply(self._parts(reply), reply.reasoning))

    def body(self, head: Json) -> bytes:
        """The history comes last, so that one request's bytes start the next."""
        return b"".join((encode(head | {self._wire.history_key: []})[:-2], self._data, b"]}"))

    def finish(self, draft: Draft, finish: Finish, usage: Usage, mark: str) -> Reply:
        """Turn a draft into a reply. `mark` is the one that its request was sent under."""
        # A refusal can fall in mid-call.
        dropped = Kind.CALL if finish is Finish.REFUSAL else None
        parts = [part for part in draft.parts if part.kind is not dropped and not _is_blank(part)]
        calls: dict[str, ToolCall] = {}
        for part in parts:
            if part.kind is Kind.CALL:
                call_id, name = valid(str(part.id)), valid(str(part.name))
                call_id = call_id if call_id and call_id not in calls else _fresh_id(mark, len(calls))
                arguments = part.text if part.text.strip() or finish is Finish.LENGTH else "{}"
                calls[call_id] = ToolCall(call_id, self._names.get(name, name), arguments)
        layout = [(part.kind, len(part.text) if part.kind is Kind.TEXT else 0, part.extra) for part in parts]
        kept = {"version": NATIVE_VERSION, "seal": self._seal(layout, mark), "parts": layout}
        return Reply(
            text="".join(part.text for part in parts if part.kind is Kind.TEXT),
            calls=tuple(calls.values()),
            reasoning=draft.reasoning.text,
            native=Native(self._model, encode(kept).decode()) if any(part.extra for part in parts) else None,
            finish=finish,
            usage=usage,
        )

    def _write(self, items: list[Json]) -> None:
        for item in items:
            data = encode(item)
            self._data += b"," if self._data else b""
            self._data += data
            self._digest.update(data)

    def _shown(self, message: Incoming) -> Incoming:
        images = tuple(image for image in message.images if self._images and image not in self._unread)
        if lost := len(message.images) - len(images):
            why = "the provider refused them" if self._images else "this model cannot see images"
            note = f"[{lost} image(s) left out: {why}.]"
            message = replace(message, text=f"{message.text}\n{note}".lstrip(), images=images)
        self.text_size += len(message.text)
        self.image_count += len(message.images)
        return message if message.text.strip() else replace(message, text="(empty)")

    def _parts(self, reply: Reply) -> list[Part]:
        parts, start, calls = [], 0, iter(reply.calls)
        in_turn, self._calls = bool(self._calls), {}
        for kind, size, extra in self._layout(reply):
            part = Part(Kind(kind), extra, reply.text[start : start + size])
            start += size
            if part.kind is Kind.CALL:
                self._fill(part, next(calls))
            parts.append(part)
            self.text_size += len(part.text)
        if not (in_turn and reply.calls):
            self.bare_turn = bool(reply.calls) and parts[0].kind is not Kind.OPAQUE
        return [part for part in parts if not _is_blank(part)]

    def _layout(self, reply: Reply) -> list[Any]:
        """The reply's parts in the model's own order, if its reasoning data is still good here."""
        native = reply.native
        kept = (
            decode(native.json)
            if native and native.model == self._model and native not in self._unread
            else None
        )
        if isinstance(kept, dict) and kept.get("version") == NATIVE_VERSION:
            layout: list[Any] = kept["parts"]
            shape = sum(size for _, size, _ in layout), sum(kind == Kind.CALL for kind, _, _ in layout)
            if kept["seal"] == self._seal(layout, self.mark) and shape == (len(reply.text), len(reply.calls)):
                return layout
        return [(Kind.TEXT, len(reply.text), {}), *((Kind.CALL, 0, {}) for _ in reply.calls)]

    def _seal(self, layout: list[Any], mark: str) -> str:
        """Breaks where a signature would: when a secret is redacted from it, or its prefix changes."""
        return hashlib.sha256(encode([layout, mark if self._wire.binds_reasoning else ""])).hexdigest()[:16]

    def _fill(self, part: Part, call: ToolCall) -> None:
        fits = self._wire.id_pattern.fullmatch(call.id) and call.id not in self._ids
        part.id = call.id if fits else _fresh_id(self.mark, len(self._calls))
        part.name = wire_name(call.name)
        # The error result tells the model what was wrong; broken JSON here would be refused for ever.
        part.pieces = [call.arguments if is_object(call.arguments) else "{}"]
        self._ids.add(part.id)
        self._names[part.name] = call.name
        self._calls[call.id] = part


def joined(messages: Sequence[UserMessage]) -> UserMessage:
    images = tuple(image for message in messages for image in message.images)
    return UserMessage("\n\n".join(message.text for message in messages), images)


def _is_blank(part: Part) -> bool:
    if part.kind is Kind.OPAQUE:
        return not part.extra
    return not (part.pieces or part.name)


def _fresh_id(mark: str, position: int) -> str:
    """Nine letters and digits, the one form that every provider takes."""
    return hashlib.sha256(f"{mark}{position}".encode()).hexdigest()[:9]
