"""A reply while it streams in."""

from collections import deque
from enum import StrEnum

from terret.core.errors import Fault
from terret.core.messages import Delta, DeltaKind, Finish, Usage
from terret.models.faults import BadReplyError
from terret.models.json_text import Json, valid

REPLY_CHARACTERS = 8_000_000
REPLY_PARTS = 1000
# So many pieces of one short cycle are a loop. Files repeat themselves more than prose does.
LOOP_PIECES = 2000
LOOP_PIECES_IN_CALLS = 16_000
LOOP_CYCLES = 8


class Kind(StrEnum):
    TEXT = "text"
    CALL = "call"
    OPAQUE = "opaque"  # reasoning data, which only the model that made it can read


class Part:
    """A stretch of text, a call or reasoning data. `extra` is what its protocol needs to send it back."""

    def __init__(self, kind: Kind, extra: Json | None = None, text: str = "") -> None:
        self.kind = kind
        self.extra = extra or {}
        self.pieces = [text] if text else []
        self.id = ""
        self.name = ""

    @property
    def text(self) -> str:
        """For a call, its arguments."""
        return valid("".join(self.pieces))


class Draft:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.reasoning = Part(Kind.TEXT)
        self.finish: Finish | None = None  # None until the provider marks the end
        self.closed = False  # nothing more will come
        self.usage: Usage | None = None
        self.size = 0
        self._deltas: list[tuple[DeltaKind, str]] = []
        self._prose = _LoopWatch(LOOP_PIECES)
        self._arguments = _LoopWatch(LOOP_PIECES_IN_CALLS)

    @property
    def calls(self) -> list[Part]:
        return [part for part in self.parts if part.kind is Kind.CALL]

    def open(self, kind: Kind, extra: Json | None = None) -> Part:
        if len(self.parts) >= REPLY_PARTS:
            raise BadReplyError(Fault.GARBLED, f"sent a reply of more than {REPLY_PARTS} calls and passages.")
        self.parts.append(Part(kind, extra))
        return self.parts[-1]

    def say(self, piece: str | None, part: Part | None = None) -> None:
        if piece:
            if part is None:
                goes_on = self.parts and self.parts[-1].kind is Kind.TEXT
                part = self.parts[-1] if goes_on else self.open(Kind.TEXT)
            self._add(part, piece, self._prose)
            self._deltas.append((DeltaKind.TEXT, piece))

    def think(self, piece: str | None) -> None:
        if piece:
            self._add(self.reasoning, piece, self._prose)
            self._deltas.append((DeltaKind.REASONING, piece))

    def argue(self, call: Part, piece: str | None) -> None:
        if piece:
            self._add(call, piece, self._arguments)

    def take_deltas(self) -> list[Delta]:
        deltas, self._deltas = self._deltas, []
        return [Delta(kind, valid(text)) for kind, text in deltas]

    def _add(self, part: Part, piece: object, watch: "_LoopWatch") -> None:
        if not isinstance(piece, str):
            raise TypeError(f"{type(piece).__name__} in place of text")
        part.pieces.append(piece)
        self.size += len(piece)
        if self.size > REPLY_CHARACTERS:
            raise BadReplyError(Fault.GARBLED, f"sent a reply of more than {REPLY_CHARACTERS:,} characters.")
        if watch.loops(piece):
            raise BadReplyError(Fault.GARBLED, "sent a reply that repeats itself without end.")


class _LoopWatch:
    def __init__(self, pieces: int) -> None:
        self._pieces = pieces
        self._recent: deque[str] = deque(maxlen=pieces)
        self._count = 0

    def loops(self, piece: str) -> bool:
        self._recent.append(piece)
        self._count += 1
        if self._count < self._pieces or self._count % (self._pieces // 4):
            return False
        text = "".join(self._recent)
        cycle = text.find(text[: len(text) // 2], 1)
        return 0 < cycle <= len(text) // LOOP_CYCLES and text[cycle:] == text[:-cycle]
