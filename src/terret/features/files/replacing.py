"""Replaces quoted text in a draft, or says why it cannot."""

import re

from terret.core.errors import ToolError
from terret.features.files.drafts import PLACEHOLDER, Draft
from terret.features.files.reading import numbered
from terret.workspace.matching import MAX_MATCHES, find_edits, nearest
from terret.workspace.text import Edit

_SHOWN_LINES = 20


def replace_text(draft: Draft, old: str, new: str, everywhere: bool) -> str:
    """Returns a note for the model, which may be empty."""
    if not old and not draft.after:
        draft.overwrite(new)
        return ""
    document = draft.document()
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old:
        raise ToolError("old_string is empty.", "Quote the text to replace, or the line to add to.")
    if old == new:
        raise ToolError(
            "old_string and new_string are the same, line endings aside.", "Send the changed text."
        )
    edits = find_edits(document.text, old, new)
    if not edits:
        raise not_found(f"old_string is not in {draft.name}.", document.text, old)
    if len(edits) > MAX_MATCHES:
        raise ToolError(
            f"old_string is in {draft.name} over {MAX_MATCHES:,} times.", "Quote more, or use bash."
        )
    if len(edits) > 1 and not everywhere:
        raise ToolError(
            f"old_string is in {draft.name} {places(document.text, edits)}.",
            "Quote more of the lines around the one you mean, or set replace_all.",
        )
    apart = edits[:1]
    for edit in edits[1:]:
        if edit.start >= apart[-1].end:
            apart.append(edit)
    draft.apply(document, apart)
    notes = [f"Replaced {len(apart)} places."] if len(apart) > 1 else []
    if old not in document.text:
        notes.append("old_string differed in whitespace; the file's own indentation was used.")
    return " ".join(notes)


def places(text: str, edits: list[Edit]) -> str:
    lines = ", ".join(str(text.count("\n", 0, edit.start) + 1) for edit in edits[:10])
    return f"{len(edits)} times, at lines {lines}{' and on' * (len(edits) > 10)}"


def not_found(cause: str, text: str, old: str) -> ToolError:
    if not text:
        return ToolError(cause, "The file is empty; fill it with write.")
    if (placeholder := PLACEHOLDER.search(old)) and placeholder[0] not in text:
        return ToolError(cause, f"{placeholder[0]} is not the file's own text. Quote only what is beside it.")
    if all(re.match(r"\s*\d+\t", line) for line in old.strip("\n").split("\n")):
        return ToolError(cause, "Leave out the number and tab that read puts before each line.")
    near = nearest(text, old)
    if not near:
        return ToolError(cause, "Read the file, then quote it exactly.")
    lines = text.split("\n")
    # In a long passage, start just above the first line that differs.
    quoted = old.strip("\n").split("\n")
    wrong = next((i for i, line in zip(near, quoted, strict=False) if lines[i] != line), near.start)
    start = max(near.start, min(wrong - 2, near.stop - _SHOWN_LINES))
    rows = (numbered(i + 1, lines[i][:300], len(lines[i])) for i in range(start, near.stop)[:_SHOWN_LINES])
    return ToolError(cause, "Quote the file exactly. The nearest lines are:\n" + "\n".join(rows))
