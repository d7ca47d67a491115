"""A response's body as JSON events, whether it is a stream or one plain answer."""

import codecs

from terret.core.errors import Fault
from terret.models.faults import BadReplyError
from terret.models.json_text import Json, decode

EVENT_BYTES = 32 << 20
DONE: Json = {}  # stands for `data: [DONE]`; compare by identity


class Events:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._data = bytearray()
        self._after_cr = False
        self._opening = b""

    @property
    def plain(self) -> bool:
        # Servers mislabel both kinds, so the body decides and Content-Type does not.
        return self._opening in (b"{", b"[")

    def feed(self, chunk: bytes) -> list[Json]:
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        self._buffer += chunk
        if len(self._buffer) + len(self._data) > EVENT_BYTES:
            raise BadReplyError(Fault.GARBLED, f"sent an event of more than {EVENT_BYTES >> 20} MiB.")
        if not self._opening:
            if codecs.BOM_UTF8.startswith(self._buffer):
                return []
            self._buffer = self._buffer.removeprefix(codecs.BOM_UTF8).lstrip()
            self._opening = bytes(self._buffer[:1])
        if self._opening == b"<":
            raise BadReplyError(Fault.REQUEST, "sent a web page, not a model's reply. Check the base URL.")
        if self.plain or not (b"\n" in chunk or b"\r" in chunk):
            return []
        lines = self._buffer.splitlines(keepends=True)
        self._after_cr = self._buffer.endswith(b"\r")
        self._buffer = lines.pop() if lines and not lines[-1].endswith((b"\n", b"\r")) else bytearray()
        return [event for line in lines if (event := self._line(bytes(line.strip()))) is not None]

    def finish(self) -> list[Json]:
        """What is left at the end. A last event that was cut short is dropped."""
        if self.plain:
            whole = decode(bytes(self._buffer))
            return [
                event for event in (whole if isinstance(whole, list) else [whole]) if isinstance(event, dict)
            ]
        event = self._line(bytes(self._buffer.strip())) if self._buffer.strip() else None
        event = decode(bytes(self._data)) if event is None else event
        return [event] if isinstance(event, dict) else []

    def _line(self, line: bytes) -> Json | None:
        if not line:
            data, self._data = bytes(self._data), bytearray()
            if not data.startswith(b"{"):
                return None
            if not isinstance(event := decode(data), dict):
                raise BadReplyError(Fault.GARBLED, "sent an event that is not JSON.")
            return event
        field, _, value = line.partition(b":")
        value = value.lstrip()
        if field == b"error":  # Older llama.cpp has a field of its own for this.
            return {"error": decode(value) or value.decode(errors="replace")}
        if field != b"data":
            return None
        if not self._data:
            # Not waiting for the blank line also serves the servers that leave it out.
            event = DONE if value == b"[DONE]" else decode(value)
            if isinstance(event, dict):
                return event
        self._data += value + b"\n"
        return None
