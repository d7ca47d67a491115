"""A file as plain text with line feeds, and the way back to its own bytes."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from terret.workspace.charsets import Encoding, detect
from terret.workspace.diffs import differences, split_lines

_WHOLE_BYTES = 16 << 20  # a file that can be edited has its encoding told from all of it, as an edit does
_SAMPLE_BYTES = 1 << 20


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Document:
    """`text` has no BOM, a line feed for every line ending, and U+FFFD for each undecodable byte."""

    def __init__(self, data: bytes, encoding: Encoding) -> None:
        self.encoding = encoding
        self._data = data
        self._raw = self._decode(data)
        self._bare_returns = _ends_lines_with_returns(self._raw)
        self.has_crlf = "\r\n" in self._raw
        text = self._raw.replace("\r" if self._bare_returns else "\r\n", "\n")
        self.text = text if text.isascii() else re.sub(r"[\ud800-\udfff]", "\ufffd", text)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The file's bytes with the edits, which are in order and apart, and with all others as they were.

        UnicodeError if the encoding cannot hold the new text.
        """
        codec, errors = self.encoding.codec, self.encoding.errors
        # Where each CRLF stands in `text`, which is one character shorter for every one before it.
        pairs = [found.start() - i for i, found in enumerate(re.finditer("\r\n", self._raw))]
        at, offset, line_end = 0, len(self.encoding.bom), -1
        pieces, expected = [self.encoding.bom], []
        for edit in (small for large in edits for small in self._narrowed(large)):
            start, end = (index + bisect_left(pairs, index) for index in (edit.start, edit.end))
            if line_end < start:
                line_end = self._line_end(start)
            new = edit.text.replace("\n", self._ending(line_end))
            # The kept bytes are sliced, not encoded again: some encodings spell a character in two ways.
            kept, dropped = (
                len(self._raw[i:j].encode(codec, errors)) for i, j in ((at, start), (start, end))
            )
            pieces += [self._data[offset : offset + kept], new.encode(codec)]
            expected += [self._raw[at:start], new]
            at, offset = end, offset + kept + dropped
        data = b"".join(pieces) + self._data[offset:]
        if self._decode(data) != "".join(expected) + self._raw[at:]:
            raise UnicodeError("the new text would not read back as written")
        return data

    def _decode(self, data: bytes) -> str:
        return data[len(self.encoding.bom) :].decode(self.encoding.codec, self.encoding.errors)

    def _narrowed(self, edit: Edit) -> Iterator[Edit]:
        """Only what really differs, so that the rest keeps its own line endings and bytes."""
        old, new = split_lines(self.text[edit.start : edit.end]), split_lines(edit.text)
        line, at = 0, edit.start
        for span in differences(old, new):
            at += sum(map(len, old[line : span.start]))
            before, after = old[span.start : span.end], new[span.new_start : span.new_end]
            if len(before) != len(after):
                before, after = ["".join(before)], ["".join(after)]
            for was, becomes in zip(before, after, strict=True):
                head = _shared(was, becomes)
                tail = _shared(was[head:][::-1], becomes[head:][::-1])
                yield Edit(at + head, at + len(was) - tail, becomes[head : len(becomes) - tail])
                at += len(was)
            line = span.end

    def _line_end(self, index: int) -> int:
        end = self._raw.find("\n", index)
        return len(self._raw) if end < 0 else end

    def _ending(self, line_end: int) -> str:
        """That of the line in question, or of the one above if it has none."""
        if not self.has_crlf:
            return "\r" if self._bare_returns else "\n"
        if line_end == len(self._raw):
            line_end = self._raw.rfind("\n")
        return "\r\n" if self._raw[line_end - 1 : line_end] == "\r" else "\n"


class Lines:
    """A file's lines without their endings, in bounded memory. UnicodeError for a binary file."""

    def __init__(self, file: BinaryIO, longest: int, follow: int | None = None) -> None:
        """Reading ends at a line that runs on past `follow` characters, and sets `abandoned`."""
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        head = file.read(size if size <= _WHOLE_BYTES else _SAMPLE_BYTES)
        encoding = detect(head)
        if encoding is None:
            raise UnicodeError("a binary file")
        self.encoding = encoding
        sample = head[:_SAMPLE_BYTES].decode(encoding.codec, "replace")
        self._newline = "\r" if _ends_lines_with_returns(sample) and b"\n" not in head else "\n"
        self._longest = longest
        self._follow = follow
        self.abandoned = False
        file.seek(len(encoding.bom))
        self._stream = io.TextIOWrapper(file, encoding.codec, "replace", self._newline)

    def __iter__(self) -> Iterator[tuple[str, int]]:
        """Each line, cut to `longest`, with its whole length."""
        while line := self._stream.readline(self._longest):
            length, rest, ending = len(line), line, line[-2:]
            while not rest.endswith(self._newline) and (rest := self._stream.readline(1 << 20)):
                length, ending = length + len(rest), (ending + rest[-2:])[-2:]
                if self._follow and length > self._follow:
                    self.abandoned = True
                    yield line, length
                    return
            length -= 2 if ending == "\r\n" else ending.endswith(self._newline)
            yield line[:length], length


def _ends_lines_with_returns(text: str) -> bool:
    return "\n" not in text and "\r" in text


def _shared(one: str, other: str) -> int:
    return next(
        (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )
