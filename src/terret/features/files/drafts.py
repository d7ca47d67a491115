"""A file's content as it is and as it would become, with the checks that every change passes."""

import os
import re
import stat
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from terret.core.changes import FileWrite
from terret.core.errors import ToolError
from terret.core.tools import CallContext, PlannedWrite, ToolResult
from terret.features.files.locating import SEEN, resolve, shown, unreachable
from terret.features.files.reading import MAX_FILE_BYTES
from terret.workspace.charsets import detect
from terret.workspace.diffs import hunks, quote
from terret.workspace.disk import open_regular
from terret.workspace.text import Document, Edit

# What stands in a tool's result for text that the model was not shown.
PLACEHOLDER = re.compile(r"\[redacted [^\]\n]{1,200}\]|\[cut: \d+ more characters\]")


class Draft:
    def __init__(self, context: CallContext, path: str) -> None:
        self._root = context.root
        self.real = resolve(context.root, path)
        self.name = shown(context.root, self.real)
        self.runnable = False
        if path.endswith("/"):
            raise ToolError(f"{path} names a folder.", "Give a file's path; its folders are made for it.")
        self.before = self.after = self._load()
        self.digest = None if self.before is None else sha256(self.before).hexdigest()
        if self.digest and SEEN.get(context.memos, self.name) not in (None, self.digest):
            raise ToolError(f"{self.name} changed after you read it.", "Read it again, then repeat the edit.")

    def require_file(self) -> None:
        if self.after is None:
            raise unreachable(self._root, self.real, FileNotFoundError())

    def document(self) -> Document:
        self.require_file()
        if document := _document(self.after):
            return document
        raise ToolError(f"{self.name} is not text.", "Change it with bash, or replace it with write.")

    def overwrite(self, content: str) -> None:
        document = _document(self.after)
        if document is None:
            self.after = content.encode(errors="replace")
            return
        if document.encoding.bom:
            content = content.removeprefix("\ufeff")
        if document.has_crlf:
            content = content.replace("\r\n", "\n")
        self.apply(document, [Edit(0, len(document.text), content)])

    def apply(self, document: Document, edits: Sequence[Edit]) -> None:
        try:
            self.after = document.edited(edits)
        except UnicodeError as error:
            what = (
                repr(error.object[error.start]) if isinstance(error, UnicodeEncodeError) else "the new text"
            )
            codec = document.encoding.codec
            raise ToolError(
                f"{self.name} is in {codec}, which cannot hold {what}.",
                f"Use an escape or another character, or first convert the file (iconv -f {codec} -t utf-8).",
            ) from None

    def _load(self) -> bytes | None:
        try:
            status = os.stat(self.real)
            if not stat.S_ISREG(status.st_mode):
                raise ToolError(f"{self.name} is a folder, pipe or device.", "Give a file's path.")
            if not status.st_mode & 0o222:
                raise ToolError(f"{self.name} is read-only.", "If it is meant to change, chmod u+w it first.")
            if status.st_size > MAX_FILE_BYTES:
                raise ToolError(f"{self.name} is over {MAX_FILE_BYTES >> 20} MiB.", "Change it with bash.")
            self.runnable = bool(status.st_mode & stat.S_IXUSR)
            with open_regular(self.real) as file:
                return file.read(status.st_size)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise unreachable(self._root, self.real, error) from None


def plan(drafts: Sequence[Draft], note: str = "") -> PlannedWrite:
    writes, sentences, memos, diff = [], [], [], ""
    total: Counter[str] = Counter()
    # Deletions come last, so that a crash in the middle of a move loses nothing.
    for draft in sorted(drafts, key=lambda draft: draft.after is None):
        if draft.after is not None:
            memos.append(SEEN.put(sha256(draft.after).hexdigest(), draft.name))
        if draft.after == draft.before:
            sentences.append(f"{draft.name} already has that content; nothing changed.")
            continue
        before, after = _readable(draft.before), _readable(draft.after)
        lines = list(hunks(before, after))
        marks = Counter(line[0] for line in lines)
        total += marks
        verb = "Created" if draft.before is None else "Deleted" if draft.after is None else "Updated"
        sentences.append(f"{verb} {draft.name} ({_tally(marks)}).")
        sentences += _check_placeholders(draft.name, before, after, replaces=marks["-"] > 0)
        source = "/dev/null" if draft.before is None else quote(f"a/{draft.name}")
        target = "/dev/null" if draft.after is None else quote(f"b/{draft.name}")
        diff += f"--- {source}\n+++ {target}\n{''.join(lines)}"
        writes.append(FileWrite(path=draft.real, before=draft.digest, content=draft.after))
    text = " ".join([*sentences, note]).strip()
    result = ToolResult(text, summary=_tally(total), memos=tuple(memos))
    return PlannedWrite(writes=tuple(writes), result=result, diff=diff)


def _check_placeholders(name: str, before: str, after: str, *, replaces: bool) -> list[str]:
    """Refuse one that may take the place of real text. Elsewhere it loses nothing, and gets a warning."""
    new = list(Counter(PLACEHOLDER.findall(after)) - Counter(PLACEHOLDER.findall(before)))
    if new and replaces:
        raise ToolError(
            f"{new[0]} only stands for text that you were not shown, and would replace it in {name}.",
            "Use edit on the text around it, and leave that part as it is.",
        )
    return [
        f"Note that {placeholder} was written as it stands, not the text it hides." for placeholder in new[:1]
    ]


def _document(data: bytes | None) -> Document | None:
    try:
        return Document(data, encoding) if data is not None and (encoding := detect(data)) else None
    except UnicodeError:  # UTF-16 that stops in mid-character
        return None


def _readable(data: bytes | None) -> str:
    if document := _document(data):
        return document.text
    return "" if data is None else f"[a binary file of {len(data):,} bytes]\n"


def _tally(marks: Counter[str]) -> str:
    return f"+{marks['+']} -{marks['-']}"
