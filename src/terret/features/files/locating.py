"""From a path as the model wrote it to the file, and what the model last saw there."""

import os
from pathlib import Path

from terret.core.errors import ToolError
from terret.core.memos import Slice

SEEN = Slice("files.seen", str)  # the SHA-256, by shown path, as of the model's last read or write


def resolve(root: Path, path: str) -> str:
    """Must agree with the policy, which judges the same spelling."""
    if not path or "\0" in path or len(path) > 4096:
        raise ToolError("the path is empty, too long or has a NUL in it.", "Give a path such as src/app.py.")
    return os.path.realpath(os.path.join(root, os.path.expanduser(path)))


def shown(root: Path, real: str) -> str:
    """Relative where it is inside the workspace, and always valid text."""
    from terret.workspace.names import spell

    inside = os.path.join(os.path.realpath(root), "")
    return "." if f"{real}/" == inside else spell(real.removeprefix(inside))


def unreachable(root: Path, real: str, error: OSError) -> ToolError:
    name = shown(root, real)
    if not isinstance(error, FileNotFoundError):
        return ToolError(f"{name} cannot be opened: {error.strerror}.", "Check the path and its permissions.")
    similar = [shown(root, path) for path in _similar(os.path.realpath(root), real)]
    next_step = f"Did you mean {' or '.join(similar)}?" if similar else "Look for it with glob or bash."
    return ToolError(f"{name} does not exist.", next_step)


def _similar(root: str, real: str) -> list[str]:
    """Files in the workspace with a name like this one, in any folder."""
    import unicodedata
    from contextlib import suppress
    from difflib import SequenceMatcher, get_close_matches
    from itertools import islice

    from terret.core.errors import UsageError
    from terret.workspace.walk import Walker

    def folded(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold()

    by_name: dict[str, list[str]] = {}
    with suppress(OSError, UsageError):
        for listing in islice(Walker(root).walk(), 2000):
            for file in listing.files:
                by_name.setdefault(folded(file.name), []).append(f"{root}/{listing.folder}{file.name}")
    name = folded(os.path.basename(real))
    names = [name] if name in by_name else get_close_matches(name, islice(by_name, 20_000), 3, 0.75)
    paths = [path for name in names for path in by_name[name][:200]]
    return sorted(
        paths, key=lambda path: -SequenceMatcher(None, path[len(root) :], real[len(root) :]).ratio()
    )[:3]
