"""A command's output: whole on disk, and as an excerpt of bounded size for the reader."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import BinaryIO

SHOWN_BYTES = 16_000
LOG_BYTES = 256 * 2**20
_HEAD, _TAIL, _MIDDLE, _LINE = 4_000, 7_000, 4_000, 240
_THOROUGH_BYTES = 4 * 2**20  # past this, only the few words that are quick to find
_FAILURE_WORDS = (b"fail", b"error", b"exception", b"traceback", b"panic", b"fatal", b"not ok", b"assert")
_REFUSAL_WORDS = (b"read-only file", b"permission denied", b"not permitted")
_QUICK_WORDS = (b"FAIL", b"ERROR")
_ALL_WELL = re.compile(rb"\bPASSED\b|\.\.\. ok\b|^\s*ok\b|\xe2\x9c[\x93\x94]|--- PASS|=== RUN")
_MOST_LOOKS = 2_000
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Redactor:
    """Replaces secrets in a stream, wherever it is cut."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._marks = {os.fsencode(secret): os.fsencode(mark) for secret, mark in secrets.items() if secret}
        self._secrets = sorted(self._marks, key=len, reverse=True)
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        data = self._held + data
        end = self._unfinished(data)
        # A whole secret may overlap the start of an unfinished one.
        if any(
            secret in data[max(end - len(secret) + 1, 0) : end + len(secret) - 1] for secret in self._secrets
        ):
            data = self._mask(data)
            end = self._unfinished(data)
        data, self._held = data[:end], data[end:]
        return self._mask(data)

    def flush(self) -> bytes:
        data, self._held = self._held, b""
        return self._mask(data)

    def _mask(self, data: bytes) -> bytes:
        for secret in self._secrets:
            if secret[:1] in data:
                data = data.replace(secret, self._marks[secret])
        return data

    def _unfinished(self, data: bytes) -> int:
        """Where the end of `data` begins to spell a secret."""
        end = len(data)
        for secret in self._secrets:
            start = data.find(secret[:1], max(len(data) - len(secret) + 1, 0), end)
            while start >= 0 and not secret.startswith(data[start:]):
                start = data.find(secret[:1], start + 1, end)
            end = end if start < 0 else start
        return end


class Capture:
    def __init__(self, logs: str) -> None:
        self.total = 0
        self.log: str | None = None
        self._logs = logs
        self._file: BinaryIO | None = None
        self._head = self._tail = self._last_line = b""
        self._lines = 0
        self._failures: list[tuple[int, bytes]] = []
        self._looks = 0

    def add(self, data: bytes) -> None:
        """OSError if the log cannot be written."""
        before, self.total = self.total, self.total + len(data)
        if self.total <= SHOWN_BYTES:
            self._head += data
            return
        if self.log is None:
            os.makedirs(self._logs, exist_ok=True)
            self.log = f"{self._logs}/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}.log"
            self._file = open(self.log, "xb")  # noqa: SIM115
            data, before = self._head + data, 0
            self._head = data[:_HEAD]
        self._tail = (self._tail + data[-_TAIL:])[-_TAIL:]
        if self._file and before < LOG_BYTES:
            self._file.write(data[: LOG_BYTES - before])
            self._scan(data, thorough=before < _THOROUGH_BYTES)

    def close(self) -> None:
        if self._file:
            file, self._file = self._file, None
            file.close()

    def text(self) -> str:
        if self.log is None:
            return _fit(self._head, SHOWN_BYTES)
        head = self._head[: self._head.rfind(b"\n", _HEAD // 2) + 1 or None]
        tail = self._tail[self._tail.find(b"\n", 0, _TAIL // 2) + 1 :]
        first = head.count(b"\n") + 1
        last = self._lines - tail.count(b"\n")
        if self.total > LOG_BYTES:
            size, last = f"{self.total:,} bytes in all. The first {LOG_BYTES >> 20} MiB are", self._lines
        else:
            lines = self._lines + (not tail.endswith(b"\n"))
            size = f"{self.total:,} bytes, {lines:,} line{'s' * (lines != 1)} in all. The whole output is"
        parts = [
            _fit(head, _HEAD).removesuffix("\n"),
            f"[... {self.total - len(head) - len(tail):,} bytes left out; {size} in {self.log}: "
            f"read it from offset {first}, or grep it.]",
        ]
        found = [b"%d: %s" % (number, line) for number, line in self._failures if first <= number <= last]
        if found:
            middle = _fit(b"\n".join(found), _MIDDLE)
            parts += ["[Lines left out that look like failures:]", middle, "[The output ends:]"]
        return "\n".join([*parts, _fit(tail, _TAIL, end=True)])

    def _scan(self, data: bytes, thorough: bool) -> None:
        if self._looks < _MOST_LOOKS:
            text = self._last_line + data
            end = text.rfind(b"\n") + 1
            self._last_line = text[end:][:_LINE]
            number, counted = self._lines + 1, 0
            for start in sorted(set(self._suspects(text, end, thorough))):
                number, counted = number + text.count(b"\n", counted, start), start
                line = text[start : min(text.find(b"\n", start), start + _LINE)]
                if not _ALL_WELL.search(line):
                    self._failures.append((number, line))
        self._lines += _count_lines(data)

    def _suspects(self, text: bytes, end: int, thorough: bool) -> Iterator[int]:
        """Where the whole lines start that hold a word of failure."""
        haystack = text.lower() if thorough else text
        for word in (*_REFUSAL_WORDS, *_FAILURE_WORDS) if thorough else _QUICK_WORDS:
            if word[:1] not in haystack or haystack.rfind(word) < 0:  # the two fastest ways to rule it out
                continue
            place = 0
            for _ in range(_MOST_LOOKS // 4):
                if (place := haystack.find(word, place, end)) < 0:
                    break
                start, place = text.rfind(b"\n", 0, place) + 1, text.find(b"\n", place)
                # Passing tests with such a word in their names must not use up the search.
                self._looks += not (thorough and _ALL_WELL.search(text, start, min(place, start + _LINE)))
                yield start


def _count_lines(data: bytes) -> int:
    # count() looks at every byte. replace() leaps from one line to the next, which wins unless they are tiny.
    if data.count(b"\n", 0, 1024) > 50:
        return data.count(b"\n")
    return len(data) - len(data.replace(b"\n", b""))


def _fit(data: bytes, size: int, *, end: bool = False) -> str:
    """Valid text without terminal codes, in at most `size` bytes."""
    text = _ESCAPES.sub("", data.decode(errors="replace"))
    if "\r" in text:  # a progress bar redraws its line: keep the last state
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    encoded = _CONTROLS.sub("?", text).encode()
    if len(encoded) > size:  # each invalid byte grew to three
        encoded = encoded.replace("\ufffd".encode(), b"?")
    return (encoded[-size:] if end else encoded[:size]).decode(errors="ignore")
