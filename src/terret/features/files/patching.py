"""Applies a patch to drafts: all of it, or none."""

import os
import re

from terret.core.errors import ToolError
from terret.core.tools import CallContext, PlannedWrite
from terret.features.files.drafts import Draft, plan
from terret.features.files.patch_format import Action, Hunk, parse_patch
from terret.features.files.replacing import not_found, places
from terret.workspace.matching import find_edits
from terret.workspace.text import Edit


def plan_patch(context: CallContext, patch: str) -> PlannedWrite:
    drafts: dict[str, Draft] = {}
    notes = []

    def draft_of(path: str) -> Draft:
        draft = Draft(context, path)
        return drafts.setdefault(draft.real, draft)

    for section in parse_patch(patch):
        draft = draft_of(section.path)
        if section.action is Action.ADD:
            draft.after = draft.before if draft.after is None else draft.after  # keeps a deleted file's form
            draft.overwrite(section.content)
            continue
        draft.require_file()
        if section.hunks:
            _apply_hunks(draft, section.hunks)
        moved = draft_of(section.destination) if section.destination else None
        if moved is draft or not (moved or section.action is Action.DELETE):
            continue
        if os.path.islink(context.root / os.path.expanduser(section.path)):
            raise ToolError(f"{section.path} is a link.", "Move or remove it with bash.")
        if moved:
            if moved.after is not None:
                raise ToolError(f"{moved.name} already exists.", "Delete it earlier in the patch, or rename.")
            moved.after = draft.after
            notes += [f"{moved.name} needs chmod +x again."] if draft.runnable else []
        draft.after = None
    return plan(list(drafts.values()), " ".join(notes))


def _apply_hunks(draft: Draft, hunks: tuple[Hunk, ...]) -> None:
    document = draft.document()
    # Hunks are whole lines, so a last line with no ending is lent one while they are placed.
    lent = bool(document.text) and not document.text.endswith("\n")
    text = document.text + "\n" * lent
    pieces = []
    at = 0
    for number, hunk in enumerate(hunks, 1):
        edit = _place(text, at, hunk, f"hunk {number} for {draft.name}")
        pieces += [text[at : edit.start], edit.text]
        at = edit.end
    result = "".join(pieces) + text[at:]
    draft.apply(document, [Edit(0, len(document.text), result.removesuffix("\n" * lent))])


def _place(text: str, start: int, hunk: Hunk, label: str) -> Edit:
    passed, begin = start, start
    for anchor in hunk.anchors:
        # Two hunks in one function may both name it, so an anchor may also lie behind.
        if found := _find_line(text, anchor, passed):
            begin, passed = found.span()
        elif not _find_line(text, anchor, 0):
            raise not_found(f"the line after @@ in {label} is not in the file.", text, anchor)
    if not hunk.old:
        at = passed if hunk.anchors and not hunk.at_end else len(text)
        return Edit(at, at, hunk.new)
    edits = find_edits(text, hunk.old, hunk.new, start=begin, whole_lines=True)
    if not edits and hunk.old.endswith("\n\n") and hunk.new.endswith("\n\n"):  # a blank line between hunks
        edits = find_edits(text, hunk.old[:-1], hunk.new[:-1], start=begin, whole_lines=True)
    if hunk.at_end:
        edits = [edit for edit in edits if not text[edit.end :].strip()] or edits
    if not edits:
        if begin and find_edits(text, hunk.old, hunk.new, whole_lines=True):
            raise ToolError(f"{label} lies above the hunk or @@ line before it.", "Put them in file order.")
        raise not_found(f"the lines of {label} are not in the file.", text, hunk.old)
    if len(edits) > 1 and not hunk.anchors:
        raise ToolError(
            f"{label} fits {places(text, edits)}.", "Add lines of context, or name the function after @@."
        )
    return edits[0]


def _find_line(text: str, anchor: str, start: int) -> re.Match[str] | None:
    """The first line that is `anchor`, else the first that starts with it."""
    opening = rf"(?m)^[ \t]*+{re.escape(anchor)}"
    whole = re.compile(rf"{opening}[ \t]*+\n").search(text, start)
    return whole or re.compile(rf"{opening}(?!(?<=\w)\w).*\n").search(text, start)
