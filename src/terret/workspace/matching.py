"""Finds the passage that a model quotes, forgiving what it cannot see: tabs, and spaces at line ends."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from terret.workspace.diffs import differences
from terret.workspace.text import Edit

MAX_MATCHES = 100_000
_MAX_LOOSE_CHARACTERS = 50_000
_TAB_WIDTHS = (4, 2, 8, 3)


def find_edits(text: str, old: str, new: str, *, start: int = 0, whole_lines: bool = False) -> list[Edit]:
    """One for each place where `old` stands, overlapping places included; exact places if there are any."""
    exact = (
        Edit(at, at + len(old), new)
        for at in _occurrences(text, old, start)
        if not (whole_lines and at and text[at - 1] != "\n")
    )
    loose = _loose_edits(text, old, new, start, whole_lines)
    return list(islice(exact, MAX_MATCHES + 1)) or list(islice(loose, MAX_MATCHES + 1))


def nearest(text: str, old: str) -> range | None:
    """The indexes of the lines most like `old`."""
    from difflib import get_close_matches

    lines = [line.strip()[:200] for line in text.split("\n")]
    wanted = [line.strip()[:200] for line in old.strip("\n").split("\n")]
    positions = {line: i for i, line in enumerate(wanted) if len(line) > 3}
    longest = max(wanted, key=len)
    if not any(line in positions for line in lines):
        words = set(re.findall(r"\w+", longest))
        likely = sorted(set(lines), key=lambda line: (-sum(word in line for word in words), line))[:500]
        alike = get_close_matches(longest, likely, 1, 0.4) or [line for line in likely[:1] if words]
        positions = {line: wanted.index(longest) for line in alike if set(line) & set(longest) - {" "}}
    votes = Counter(i - positions[line] for i, line in enumerate(lines) if line in positions)
    if not votes:
        return None
    ((first, _),) = votes.most_common(1)
    return range(max(first, 0), min(first + len(wanted), len(lines)))


def _occurrences(text: str, old: str, start: int) -> Iterator[int]:
    while (start := text.find(old, start)) >= 0:
        yield start
        start += 1


def _loose_edits(text: str, old: str, new: str, start: int, whole_lines: bool) -> Iterator[Edit]:
    if not old.strip() or len(old) > _MAX_LOOSE_CHARACTERS:
        return
    sent = old.split("\n")
    from_margin = whole_lines or bool(_indent(sent[0]))
    margin = r"[ \t\r]*+"
    body = rf"{margin}\n{margin}".join(_loosely(line.strip(" \t")) for line in [*sent[:-1], ""])
    if not sent[-1]:
        body = body.removesuffix(margin)  # the next line's indentation is not part of the passage
    body += _loosely(sent[-1].strip(" \t")) + (f"{margin}$" if sent[-1].strip() and old[-1] in " \t" else "")
    opening = f"^{margin}" if from_margin else "" if sent[0] else r"(?<![ \t\r])"
    pattern = re.compile(opening + body, re.MULTILINE)
    while found := pattern.search(text, start):
        start = found.start() + 1
        replacement = _adapt(sent, found[0].split("\n"), new.split("\n"), from_margin)
        if replacement is not None:
            yield Edit(found.start(), found.end(), replacement)


def _loosely(line: str) -> str:
    def spellings(character: str) -> str:
        if character in " \xa0":
            return "[ \xa0]"
        parts = unicodedata.normalize("NFD", character)
        return (
            re.escape(character) if parts == character else f"(?:{re.escape(character)}|{re.escape(parts)})"
        )

    return "".join(map(spellings, line))


def _adapt(sent: list[str], actual: list[str], new: list[str], from_margin: bool) -> str | None:
    """`new` indented as the file is. None if the quotation's indentation has another shape."""
    skipped = 0 if from_margin else 1  # a quotation that starts in mid-line shows no indentation there
    indents = [
        (_indent(a), _indent(b)) for a, b in zip(sent[skipped:], actual[skipped:], strict=True) if a.strip()
    ]
    fits = []
    for width in _TAB_WIDTHS:
        shifts = {len(real.expandtabs(width)) - len(quoted.expandtabs(width)) for quoted, real in indents}
        if len(shifts) <= 1:
            fits.append((width, shifts.pop() if shifts else 0))
    if not fits:
        return None
    width, shift = min(fits, key=lambda fit: fit[1] != 0)
    tabs = any("\t" in real for _, real in indents)
    same = all(quoted == real for quoted, real in indents)

    def indented(index: int) -> str:
        line = new[index]
        if same or index < skipped or not line.strip():
            return line
        columns = max(len(_indent(line).expandtabs(width)) + shift, 0)
        return ("\t" * (columns // width) + " " * (columns % width) if tabs else " " * columns) + line.lstrip(
            " \t"
        )

    lines: list[str] = []
    at = 0
    for span in differences(sent, new):
        lines += actual[at : span.start] + [indented(i) for i in range(span.new_start, span.new_end)]
        at = span.end
    return "\n".join(lines + actual[at:])


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
