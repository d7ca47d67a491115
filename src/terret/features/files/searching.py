"""The grep and glob tools."""

import asyncio
import os
import stat
from contextlib import suppress
from itertools import islice

from terret.core.access import Footprint
from terret.core.errors import ToolError
from terret.core.tools import CallContext, Effect, ToolResult, tool
from terret.features.files.locating import shown, unreachable
from terret.features.files.reading import MAX_PAGE_BYTES
from terret.features.files.selecting import locate, select, split_glob

MAX_LINES = 100
MAX_PATHS = 200
_MAX_PATTERN = 10_000
_MAX_VETTED = 2000  # asking the policy about every file of a larger search would take longer than the search
_WIDTH = 240


def _is_glob(path: str) -> bool:
    """Brackets alone do not count: web frameworks put them in folder names."""
    return any(mark in path for mark in "*?{")


@tool(
    Effect.READ, lambda path, **_: Footprint(reads=(split_glob(path)[0] if _is_glob(path) else path or ".",))
)
async def grep(context: CallContext, pattern: str, path: str = ".") -> ToolResult:
    """Find lines matching a regex, in a file, folder or glob. (?i) ignores case. Skips git-ignored files."""
    from terret.workspace.search import search

    if not 0 < len(pattern) <= _MAX_PATTERN or "\0" in pattern or "\n" in pattern:
        raise ToolError("the pattern is empty, too long, or not one line.", "Search for a part of one line.")
    folder, files, note = await asyncio.to_thread(_candidates, context, path or ".")
    rows: list[str] = []
    async for found in search(context.root, folder, files, pattern, MAX_LINES + 1):
        rows += await asyncio.to_thread(_rows, context, folder, found, MAX_LINES + 1 - len(rows))
        if len(rows) > MAX_LINES:
            break
    page = _fitting(rows[:MAX_LINES])
    more = len(rows) > len(page)
    lines = page or [f"No matches in {len(files)} files."]
    if more:
        lines = [*lines, f"[These are the first {len(page)} matches. Narrow the pattern or the path.]"]
    return ToolResult("\n".join([*lines, note]).strip("\n"), summary=f"{len(page)}{'+' * more} found")


@tool(Effect.READ, lambda pattern: Footprint(reads=(split_glob(pattern)[0],)))
async def glob(context: CallContext, pattern: str) -> ToolResult:
    """List files that match a glob such as src/**/*.py, newest first. Skips git-ignored files."""
    return await asyncio.to_thread(_glob, context, pattern)


def _glob(context: CallContext, pattern: str) -> ToolResult:
    base, rest = split_glob(pattern)
    folder = locate(context.root, base)
    found = select(context.root, folder, rest, any_depth="/" not in pattern)
    newest = sorted((-status.st_mtime_ns, path) for path, status in found)
    page = _fitting([shown(context.root, os.path.join(folder, path)) for _, path in newest[:MAX_PATHS]])
    lines = page or ["No files match. To look inside an ignored folder, start the pattern with its path."]
    if len(newest) > len(page):
        lines = [*lines, f"[These are the newest {len(page)} of {len(newest)}. Narrow the pattern.]"]
    return ToolResult("\n".join(lines), summary=f"{len(newest)} found")


def _candidates(context: CallContext, path: str) -> tuple[str, list[tuple[str, int]], str]:
    """The folder, the files to search in it with their sizes, and a note on those held back."""
    base, rest = split_glob(path) if _is_glob(path) else (path, "")
    folder = locate(context.root, base)
    if rest or os.path.isdir(folder):
        found = select(context.root, folder, rest, any_depth="/" not in path)
    else:
        try:
            found = iter([(os.path.basename(folder), os.stat(folder))])
        except OSError as error:
            raise unreachable(context.root, folder, error) from None
        folder = os.path.dirname(folder)
    files = sorted((name, status.st_size) for name, status in found if stat.S_ISREG(status.st_mode))
    # The note never depends on the pattern, or it would spell out a secret one guess at a time.
    if len(files) > _MAX_VETTED:
        return folder, files, "[Any files that you may not read were left out.]"
    allowed = [file for file in files if context.may_show(os.path.join(folder, file[0]))]
    held = len(files) - len(allowed)
    note = f"[Left out {held} file{'s' * (held != 1)} that you may not read.]" if held else ""
    return folder, allowed, note


def _rows(context: CallContext, folder: str, found: dict[str, list[tuple[int, int]]], most: int) -> list[str]:
    from terret.workspace.disk import open_folder, open_regular
    from terret.workspace.linescan import LONGEST_LINE
    from terret.workspace.text import Lines

    rows: list[str] = []
    for path, places in found.items():
        real = os.path.join(folder, path)
        if len(rows) >= most:
            break
        if not context.may_show(real):
            continue
        name, columns = shown(context.root, real), dict(places)
        with (
            suppress(OSError, UnicodeError),
            open_folder(os.path.dirname(real), passing=True) as parent,
            open_regular(os.path.basename(real), parent) as file,
        ):
            for number, (line, _) in enumerate(islice(Lines(file, LONGEST_LINE), max(columns)), 1):
                if number in columns:
                    rows.append(f"{name}:{number}:{_around(line, columns[number])}")
    return rows


def _around(line: str, column: int) -> str:
    if len(line) <= _WIDTH:
        return line
    start = max(len(line.encode()[:column].decode(errors="ignore")) - _WIDTH // 3, 0)
    return "…" * (start > 0) + line[start : start + _WIDTH] + "…" * (start + _WIDTH < len(line))


def _fitting(rows: list[str]) -> list[str]:
    while len("\n".join(rows).encode()) > MAX_PAGE_BYTES:
        rows = rows[:-1]
    return rows
