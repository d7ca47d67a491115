"""Byte-exact snapshots of a workspace, kept outside it and independent of git."""

import asyncio
import os
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, TypeVar

from terret.core.changes import Change, Restoration

if TYPE_CHECKING:
    from terret.workspace.checkpoints.archive import Archive

T = TypeVar("T")


class WorkspaceCheckpoints:
    """Calls run in order on one thread, so cancelling one never leaves the next with half its work."""

    def __init__(self, root: Path, store: Path, exclude: Sequence[Path]) -> None:
        self._paths = (root, store, *exclude)
        self._thread = ThreadPoolExecutor(1, "checkpoints")
        self._closing = Event()
        self._archive: Archive | None = None

    async def take(self) -> str:
        checkpoint = await self._do(lambda archive: archive.take())
        if self._archive and not self._closing.is_set():
            self._thread.submit(self._archive.tidy)
        return checkpoint

    async def follow(self, checkpoint: str) -> None:
        """Keep this checkpoint's files in later ones even if they are now ignored. For a resumed run."""
        await self._do(lambda archive: archive.follow(checkpoint))

    async def paths(self, checkpoint: str) -> list[str]:
        return await self._do(lambda archive: archive.paths(checkpoint))

    async def read(self, checkpoint: str, path: str) -> bytes | None:
        """A link gives its target. A file whose content is not kept gives a line that identifies it."""
        return await self._do(lambda archive: archive.read(checkpoint, path))

    async def changes(self, old: str, new: str) -> list[Change]:
        return await self._do(lambda archive: archive.changes(old, new))

    async def diff(self, old: str, new: str, paths: Sequence[str] = ()) -> str:
        return await self._do(lambda archive: archive.diff(old, new, paths))

    async def overlay(self, base: str, source: str, paths: Sequence[str]) -> str:
        return await self._do(lambda archive: archive.overlay(base, source, paths))

    async def export(self, checkpoint: str, folder: Path) -> None:
        await self._do(lambda archive: archive.export(checkpoint, str(folder)))

    async def ignored(self) -> list[str]:
        return await self._do(lambda archive: archive.ignored())

    async def restore(self, target: str, since: str, paths: Sequence[str]) -> Restoration:
        return await self._do(lambda archive: archive.restore(target, since, paths))

    async def prune(self, keep: Collection[str]) -> None:
        """Free all that neither `keep` nor a checkpoint taken by another open object needs."""
        await self._do(lambda archive: archive.prune(keep))

    async def close(self) -> None:
        """Abandons a `take` that is under way."""
        if self._closing.is_set():
            return
        self._closing.set()
        done = self._thread.submit(lambda: self._archive.close() if self._archive else None)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(done))

    async def _do(self, action: Callable[["Archive"], T]) -> T:
        def work() -> T:
            from terret.workspace.checkpoints.archive import Archive, explained

            with explained(str(self._paths[1])):
                if self._archive is None:
                    root, store, *exclude = map(os.path.realpath, self._paths)
                    self._archive = Archive(root, store, exclude, self._closing)
                return action(self._archive)

        return await asyncio.wrap_future(self._thread.submit(work))


def open_checkpoints(root: Path, store: Path, *, exclude: Sequence[Path] = ()) -> WorkspaceCheckpoints:
    """Touches nothing until the first call."""
    return WorkspaceCheckpoints(root, store, exclude)
