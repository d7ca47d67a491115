"""Finds the lines that match a pattern: with ripgrep where it reads a file rightly, else with Python."""

import asyncio
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from terret.core.errors import ToolError
from terret.workspace.charsets import detect
from terret.workspace.disk import read_or_empty
from terret.workspace.programs import run_program, system_program

SECONDS = 30.0
_BATCH_BYTES = 100_000  # of arguments, well within every system's limit
_MAX_RIPGREP_BYTES = 256 << 20  # ripgrep holds a whole line in memory
_RIPGREP_OPTIONS = (
    "--no-config",
    "--no-mmap",
    "--no-messages",
    "--text",
    "--null",
    "--crlf",
    "--color=never",
)
_PLAIN_LINE = r"^[^\x00\r]*$"  # invalid UTF-8 matches no class
Places = dict[str, list[tuple[int, int]]]  # by file: the line, and the column in bytes of UTF-8


async def search(
    workspace: Path, folder: str, files: Sequence[tuple[str, int]], pattern: str, most: int
) -> AsyncIterator[Places]:
    """Up to `most` places in each text file, a batch of files at a time. Files come with their sizes."""
    ripgrep = system_program("rg", workspace)
    deadline = asyncio.get_running_loop().time() + SECONDS
    for batch in _batches(files):
        try:
            async with asyncio.timeout_at(deadline):
                found = await _search_batch(ripgrep, folder, batch, pattern, most)
        except TimeoutError:
            raise ToolError(
                f"the search took more than {SECONDS:g} seconds.", "Use a simpler pattern or a narrower path."
            ) from None
        yield {path: found[path] for path in batch if path in found}


def _batches(files: Sequence[tuple[str, int]]) -> Iterator[dict[str, int]]:
    batch: dict[str, int] = {}
    used = 0
    for path, size in files:
        batch[path] = size
        used += len(os.fsencode(path)) + 9
        if used > _BATCH_BYTES:
            yield batch
            batch, used = {}, 0
    if batch:
        yield batch


async def _search_batch(
    ripgrep: str | None, folder: str, sizes: dict[str, int], pattern: str, most: int
) -> Places:
    small = [path for path, size in sizes.items() if size <= _MAX_RIPGREP_BYTES]
    if not ripgrep or not small:
        return await _with_python(folder, list(sizes), pattern, most)
    options = ("--files-with-matches", "--invert-match", "-e", _PLAIN_LINE, "--")
    listed = await run_program([ripgrep, *_RIPGREP_OPTIONS, *options, *_arguments(small)], folder)
    odd = {os.fsdecode(path).removeprefix("./") for path in listed.output.split(b"\0") if path}
    plain = [path for path in small if path not in odd]
    found = await _with_ripgrep(ripgrep, folder, plain, pattern, most) if plain else None
    if found is None:  # such as for look-around, which ripgrep lacks
        return await _with_python(folder, list(sizes), pattern, most)
    others = await asyncio.to_thread(_text_files, folder, sizes.keys() - set(plain))
    if others:
        try:
            found |= await _with_python(folder, others, pattern, most)
        except ToolError:  # such as for \p{Han}, which Python lacks
            found |= await _with_ripgrep(ripgrep, folder, others, pattern, most) or {}
    return found


def _arguments(paths: list[str]) -> list[str]:
    return [f"./{path}" for path in paths]  # a bare "-" would mean stdin


def _text_files(folder: str, paths: set[str]) -> list[str]:
    return [path for path in paths if detect(read_or_empty(f"{folder}/{path}", 8192))]


async def _with_ripgrep(
    ripgrep: str, folder: str, paths: list[str], pattern: str, most: int
) -> Places | None:
    options = ("--with-filename", "--no-heading", "--column", "--max-columns=1", f"--max-count={most}")
    done = await run_program(
        [ripgrep, *_RIPGREP_OPTIONS, *options, "-e", pattern, "--", *_arguments(paths)], folder
    )
    if done.errors or done.code not in (0, 1, 2):
        return None
    found: Places = {}
    for path, line, column in re.findall(rb"\./([^\0]*)\0(\d+):(?:(\d+):)?[^\n]*\n", done.output):
        found.setdefault(os.fsdecode(path), []).append((int(line), int(column or 1) - 1))
    return found


async def _with_python(folder: str, paths: list[str], pattern: str, most: int) -> Places:
    # -I and -S keep the folder being searched, and any .pth file, from supplying code.
    places = [place for place in sys.path if os.path.isabs(place)]
    program = f"import sys; sys.path[:] = {places!a}; from terret.workspace.linescan import main; main()"
    request = json.dumps([pattern, paths, most, SECONDS]).encode()
    done = await run_program([sys.executable, "-I", "-S", "-c", program], folder, stdin=request)
    with suppress(ValueError):
        return {
            path: [(line, column) for line, column in found]
            for path, found in json.loads(done.output).items()
        }
    raise ToolError(
        f"the pattern is not a regular expression that can be used here ({done.errors[-200:]}).",
        r"Put a backslash before any of ( ) [ ] { } . * + ? | ^ $ \ that is meant literally.",
    )
