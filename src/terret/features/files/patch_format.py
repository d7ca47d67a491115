"""Reads the `*** Begin Patch` form of edit that GPT models are trained on."""

import re
from enum import StrEnum

from msgspec import Struct

from terret.core.errors import ToolError

MAX_FILES = 200
_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File:\s*(\S.*)")


class Action(StrEnum):
    ADD = "Add"
    UPDATE = "Update"
    DELETE = "Delete"


class Hunk(Struct, frozen=True):
    anchors: tuple[str, ...]  # lines to pass, in order, before looking for `old`
    old: str
    new: str
    at_end: bool


class Section(Struct, frozen=True):
    action: Action
    path: str
    destination: str | None = None
    hunks: tuple[Hunk, ...] = ()
    content: str = ""


def parse_patch(patch: str) -> list[Section]:
    """Whatever wraps the patch, such as a heredoc or a code fence, is passed over."""
    lines = patch.strip().replace("\r\n", "\n").split("\n")
    marks = [line.rstrip() for line in lines]
    if "*** Begin Patch" not in marks:
        raise _malformed("it has no line `*** Begin Patch`")
    if "*** End Patch" not in marks:
        raise _malformed("it has no line `*** End Patch`, so it may have been cut off")
    parts: list[tuple[Action, str, list[str]]] = []
    inside = False
    for line, mark in zip(lines, marks, strict=True):
        if mark in ("*** Begin Patch", "*** End Patch"):
            inside = mark == "*** Begin Patch"
        elif header := _HEADER.fullmatch(mark):
            if not inside:
                raise _malformed(f"{mark[:80]!r} stands outside it")
            parts.append((Action(header[1]), header[2], []))
        elif inside and parts:
            parts[-1][2].append(line)
        elif inside and mark:
            raise _malformed(f"{line[:80]!r} comes before any `*** Update File: PATH`")
    if inside:
        raise _malformed("its last part has no line `*** End Patch`, so it may have been cut off")
    if not 0 < len(parts) <= MAX_FILES:
        raise _malformed(f"it names {len(parts)} files, and must name from 1 to {MAX_FILES}")
    return [_section(*part) for part in parts]


def _section(action: Action, path: str, lines: list[str]) -> Section:
    while lines and not lines[-1]:
        lines.pop()
    if action is Action.DELETE:
        if any(not line.startswith("-") for line in lines):
            raise _malformed(f"lines follow `*** Delete File: {path}`")
        return Section(action, path)
    if action is Action.ADD:
        if stray := next((line for line in lines if line and line[0] != "+"), None):
            raise _malformed(f"{stray[:80]!r} in the new file {path} does not start with +")
        return Section(action, path, content="".join(f"{line[1:]}\n" for line in lines))
    destination = None
    if lines and lines[0].startswith("*** Move to:"):
        destination = lines.pop(0).partition(":")[2].strip() or None
    hunks = _hunks(path, lines)
    if not destination and all(hunk.old == hunk.new for hunk in hunks):
        raise _malformed(f"it changes no line of {path}")
    return Section(action, path, destination, hunks)


def _hunks(path: str, lines: list[str]) -> tuple[Hunk, ...]:
    hunks = []
    anchors: list[str] = []
    body: list[str] = []
    for line in [*lines, "@@"]:
        at_end = line.rstrip() == "*** End of File"
        if not at_end and not line.startswith("@@"):
            if line and line[0] not in " +-":
                raise _malformed(f"{line[:80]!r} in {path} does not start with a space, - or +")
            body.append(line)
            continue
        if any(body):
            old, new = ("".join(f"{row[1:]}\n" for row in body if row[:1] != other) for other in "+-")
            hunks.append(Hunk(tuple(anchors), old, new, at_end))
            anchors = []
        body = []
        # The line numbers of a unified diff are seldom right, and are not needed.
        if not at_end and (anchor := re.sub(r"^@@( -[\d,]+ \+[\d,]+ @@.*)?|@@$", "", line).strip()):
            anchors.append(anchor)
    return tuple(hunks)


def _malformed(fault: str) -> ToolError:
    return ToolError(f"the patch is malformed: {fault}.", "Nothing was changed. Send the whole patch again.")
