"""What git needs beyond read-only hooks and config."""

import os
import re
from contextlib import suppress

from terret.workspace.sandbox.layout import Access, Layout, parents, within


def excludes_for_masks(layout: Layout) -> dict[str, str]:
    """The repository's exclude file, with a longer copy to mount in its place. Empty if none is needed.

    `git add -A` stops at a masked file unless it is told to ignore it.
    """
    masks = [
        path
        for path, access in layout.regions.items()
        if access is Access.HIDDEN and within(path, layout.root) and os.path.isfile(layout.source(path))
    ]
    tops = (folder for folder in (layout.root, *parents(layout.root)) if os.path.exists(f"{folder}/.git"))
    if not masks or (top := next(tops, None)) is None:
        return {}
    with suppress(OSError):
        git = f"{top}/.git"
        if os.path.isfile(git):  # a worktree or a submodule
            git = os.path.join(top, _read(git).removeprefix("gitdir:").strip())
            with suppress(OSError):
                git = os.path.join(git, _read(f"{git}/commondir").strip())
        original = os.path.normpath(f"{git}/info/exclude")
        # A command can aim these links and files anywhere, and the copy must not show it a hidden file.
        if os.path.realpath(original) == original and layout.may_write(original):
            names = (re.sub(r"([\\*?\[ ])", r"\\\1", os.path.relpath(path, top)) for path in masks)
            text = "\n".join([_read(layout.source(original)), *(f"/{name}" for name in names), ""])
            with open(copy := f"{layout.folders.settings}/exclude-{os.urandom(4).hex()}", "wb") as file:
                file.write(os.fsencode(text))
            return {original: copy}
    return {}


def undo_redirection(layout: Layout) -> list[str]:
    """Set aside each `commondir` file beside a guarded config, and return their paths.

    Such a file makes git take its hooks and config from another folder. No mount can forbid a name that
    does not exist, and git itself never puts one there.
    """
    undone = []
    for config in layout.confinement.read_only:
        if config.endswith("/config"):
            store = os.path.dirname(layout.source(config))
            if os.path.lexists(pointer := f"{store}/commondir") and ".git/" in pointer:
                with suppress(OSError):
                    os.rename(pointer, f"{pointer}.refused-{os.urandom(4).hex()}")
                    undone.append(pointer)
    return undone


def _read(path: str) -> str:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        return os.fsdecode(file.read(2**20) or b"")
