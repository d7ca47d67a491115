"""Differences between two versions of a file: as hunks, as a patch for git, and merged three ways."""

import os
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import AnyStr, NamedTuple

_CONTEXT = 3
_NO_FILE = "/dev/null\n"
_SHORT, _LONG = 60, 1000  # lines
_MAX_SPLITS = 6


class Span(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


class Version(NamedTuple):
    mode: str  # as git spells it
    content: bytes


def split_lines(text: AnyStr) -> list[AnyStr]:
    """Only a line feed ends a line, as in git; `splitlines` would also cut at a form feed or U+2028."""
    if isinstance(text, bytes):
        return re.findall(rb"[^\n]*\n|[^\n]+", text)
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Span]:
    return list(_refine(old, new, Span(0, len(old), 0, len(new)), _MAX_SPLITS))


def _refine(old: Sequence[Hashable], new: Sequence[Hashable], span: Span, splits: int) -> Iterator[Span]:
    """difflib takes minutes on a long file with many changes, so it only gets the gaps between landmarks."""
    start, end, new_start, new_end = span
    while start < end and new_start < new_end and old[start] == new[new_start]:
        start, new_start = start + 1, new_start + 1
    while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
        end, new_end = end - 1, new_end - 1
    before, after = old[start:end], new[new_start:new_end]
    longest = max(len(before), len(after))
    if longest <= 1 or not before or not after:
        yield from [Span(start, end, new_start, new_end)] if longest else []
    elif longest > _SHORT and splits and (landmarks := _landmarks(before, after)):
        bounds = [(-1, -1), *landmarks, (len(before), len(after))]
        for (i, j), (next_i, next_j) in pairwise(bounds):
            if next_i > i + 1 or next_j > j + 1:
                gap = Span(start + i + 1, start + next_i, new_start + j + 1, new_start + next_j)
                yield from _refine(old, new, gap, splits - 1)
    elif longest <= _LONG:
        for tag, i, last_i, j, last_j in SequenceMatcher(None, before, after).get_opcodes():
            if tag != "equal":
                yield Span(start + i, start + last_i, new_start + j, new_start + last_j)
    else:  # long and repetitive: compared row by row
        at = 0
        for same, group in groupby(one == other for one, other in zip(before, after, strict=False)):
            count = len(list(group))
            if not same:
                yield Span(start + at, start + at + count, new_start + at, new_start + at + count)
            at += count
        if at < longest:
            yield Span(start + at, end, new_start + at, new_end)


def _landmarks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The places of lines that stand once on each side: as many as keep their order."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if new_counts[line] == 1 == old_counts[line]}
    ends: list[int] = []  # for each length of rising run, the lowest place at which one ends
    ranked = []
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            rank = bisect_left(ends, j)
            ends[rank : rank + 1] = [j]
            ranked.append((rank, i, j))
    chain: list[tuple[int, int]] = []
    for rank, i, j in reversed(ranked):
        if rank == len(ends) - 1 - len(chain):
            chain.append((i, j))
    return chain[::-1]


def hunks(before: str, after: str) -> Iterator[str]:
    """The lines of a unified diff, from the first `@@` on."""
    old, new = split_lines(before), split_lines(after)
    groups: list[list[Span]] = []
    for span in differences(old, new):
        if not groups or span.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(span)
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.start), min(_CONTEXT, len(old) - last.end)
        at = first.start - lead
        new_range = _range(first.new_start - lead, last.new_end + trail)
        yield f"@@ -{_range(at, last.end + trail)} +{new_range} @@\n"
        for span in group:
            yield from _marked(" ", old[at : span.start])
            yield from _marked("-", old[span.start : span.end])
            yield from _marked("+", new[span.new_start : span.new_end])
            at = span.end
        yield from _marked(" ", old[at : at + trail])


def git_patch(path: str, old: Version | None, new: Version | None) -> str:
    if old and new and old.mode[:2] != new.mode[:2]:  # git cannot turn a file into a link in one step
        return git_patch(path, old, None) + git_patch(path, None, new)
    source, target = quote(f"a/{path}"), quote(f"b/{path}")
    patch = f"diff --git {source} {target}\n"
    if new and not old:
        patch += f"new file mode {new.mode}\n"
    elif old and not new:
        patch += f"deleted file mode {old.mode}\n"
    elif old and new and old.mode != new.mode:
        patch += f"old mode {old.mode}\nnew mode {new.mode}\n"
    before, after = (version.content if version else b"" for version in (old, new))
    if before == after:
        return patch
    if not (_is_utf8_text(before) and _is_utf8_text(after)):
        return f"{patch}index {_blob_id(old)}..{_blob_id(new)}\nGIT binary patch\n{_literal(after)}\n"
    end = "\t\n" if " " in path else "\n"
    patch += f"--- {source + end if old else _NO_FILE}+++ {target + end if new else _NO_FILE}"
    return patch + "".join(hunks(before.decode(), after.decode()))


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes, or None where they touch the same or neighbouring lines."""
    if b"\0" in base or b"\0" in ours or b"\0" in theirs:
        return None
    lines = split_lines(base)
    edits = {
        (span.start, span.end, b"".join(side[span.new_start : span.new_end]))
        for side in (split_lines(ours), split_lines(theirs))
        for span in differences(lines, side)
    }
    merged: list[bytes] = []
    at = 0
    for start, end, text in sorted(edits):
        if merged and start <= at:
            return None
        merged += [*lines[at:start], text]
        at = end
    return b"".join(merged + lines[at:])


def quote(path: str) -> str:
    """As git quotes a name, save that letters of any script stay readable."""

    def octal(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in os.fsencode(found[0]))

    escaped = re.sub(r'[\x00-\x1f"\\\x7f\udc80-\udcff]', octal, path)
    return path if escaped == path else f'"{escaped}"'


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line if line.endswith("\n") else f"{mark}{line}\n\\ No newline at end of file\n"


def _is_utf8_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False


def _blob_id(version: Version | None) -> str:
    import hashlib

    if version is None:
        return "0" * 40
    blob = b"blob %d\0%s" % (len(version.content), version.content)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()


def _literal(content: bytes) -> str:
    import base64
    import string
    import zlib

    packed = zlib.compress(content)
    lengths = string.ascii_uppercase + string.ascii_lowercase
    rows = (packed[at : at + 52] for at in range(0, len(packed), 52))
    body = "".join(f"{lengths[len(row) - 1]}{base64.b85encode(row, pad=True).decode()}\n" for row in rows)
    return f"literal {len(content)}\n{body}"
