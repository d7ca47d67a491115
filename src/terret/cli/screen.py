"""Writes lines to a terminal, in colour and above a status line, or plainly to a pipe."""

import os
import sys
from collections.abc import Iterable
from typing import TextIO
from unicodedata import combining, east_asian_width

import msgspec

from terret.observe.text import Line, Tone, printable

_CODES = {Tone.QUIET: "2", Tone.STRONG: "1", Tone.GOOD: "32", Tone.BAD: "31", Tone.WARNING: "33"}
_ERASE_LINE = "\r\x1b[K"


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._colour = self.live and not os.environ.get("NO_COLOR")
        self._status_shown = False

    def show(self, lines: Iterable[Line]) -> None:
        text = "".join(f"{self._styled(printable(line.text), line.tone)}\n" for line in lines)
        if text:
            self.clear_status()
            self.write(text.encode(self._stream.encoding, "replace"))

    def status(self, text: str) -> None:
        fitted = _fit(printable(text).replace("\n", " ").replace("\t", " "), self._columns() - 1)
        self.write(
            f"{_ERASE_LINE}{self._styled(fitted, Tone.QUIET)}".encode(self._stream.encoding, "replace")
        )
        self._status_shown = True

    def clear_status(self) -> None:
        if self._status_shown:
            self.write(_ERASE_LINE.encode())
            self._status_shown = False

    def write(self, data: bytes) -> None:
        try:
            self._stream.buffer.write(data)
            self._stream.buffer.flush()
        except OSError:
            # A reader that went away, as with `| head`, must not end the run.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def _styled(self, text: str, tone: Tone) -> str:
        return f"\x1b[{_CODES[tone]}m{text}\x1b[0m" if self._colour and tone in _CODES and text else text

    def _columns(self) -> int:
        try:
            return os.get_terminal_size(self._stream.fileno()).columns or 80
        except OSError:
            return 80


def show(lines: Iterable[Line]) -> None:
    Screen(sys.stdout).show(lines)


def show_json(value: object) -> None:
    # Some readers split lines at these three characters as well.
    data = msgspec.json.encode(value)
    for separator in "\u2028\u2029\u0085":
        data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
    Screen(sys.stdout).write(data + b"\n")


def _fit(text: str, columns: int) -> str:
    for index, character in enumerate(text):
        columns -= 0 if combining(character) else 2 if east_asian_width(character) in "WF" else 1
        if columns < 0:
            return text[:index]
    return text
