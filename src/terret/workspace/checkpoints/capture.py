"""Turns the workspace's files into a checkpoint, reading only those that changed."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from operator import itemgetter
from threading import Event
from typing import NamedTuple

import msgspec

from terret.workspace.checkpoints.stamps import COARSEST_TICK_NS, Stamp, is_settled, stamp
from terret.workspace.checkpoints.trees import Entry, Kind, Tree, Trees
from terret.workspace.disk import FILE_FLAGS, FOLDER_FLAGS
from terret.workspace.walk import Walker, too_large

MAX_KEPT_BYTES = 64 << 20
MAX_HASHED_BYTES = 1 << 30
MAX_TOTAL_BYTES = 8 << 30
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.EINVAL)
_BATCH_BYTES = 4 << 20
_decode = msgspec.msgpack.Decoder(tuple[bytes, list[Stamp | None]]).decode


class _Folder(NamedTuple):
    path: str
    inode: int
    stamps: bytes  # encoded, since all folders are in memory at once
    settled: bool  # every file has a stamp


class _Saved(NamedTuple):
    stamps: bytes
    folders: Tree
    entry: Entry


class Capturer:
    def __init__(self, root: str, walker: Walker, trees: Trees, closing: Event) -> None:
        self._root = root
        self._walker = walker
        self._trees = trees
        self._closing = closing
        self._saved: dict[str, _Saved] = {}
        self._last: Entry | None = None

    def forget(self) -> None:
        """After pruning, what was saved may be gone."""
        self._saved, self._last = {}, None

    def take(self) -> Entry:
        store = self._trees.store
        saved: dict[str, _Saved] = {}
        children: dict[str, Tree] = {}
        with store.transaction():
            for folder in reversed(self._survey()):
                folders = children.pop(folder.path, {})
                known = self._saved.get(folder.path)
                if known and known.stamps == folder.stamps and known.folders == folders:
                    entry, complete = known.entry, True
                else:
                    entry, complete = self._save(folder, folders)
                if folder.settled and complete:
                    saved[folder.path] = _Saved(folder.stamps, folders, entry)
                if folder.path:
                    cut = folder.path.rfind("/", 0, -1) + 1
                    children.setdefault(folder.path[:cut], {})[os.fsencode(folder.path[cut:-1])] = entry
            top = entry  # the root comes last
            if top != self._last:
                store.pin(top.digest)
        self._saved, self._last = saved, top
        return top

    def _survey(self) -> list[_Folder]:
        """All limits are met here, before any content is copied."""
        now = time.time_ns()
        folders = []
        total = 0
        for listing in self._walker.walk():
            self._stop_if_closing()
            names, marks = _stamp_all(listing.files)
            total += sum([size for _, size, _, _ in marks if size <= MAX_HASHED_BYTES])
            if total > MAX_TOTAL_BYTES:
                raise too_large(self._root, f"more than {MAX_TOTAL_BYTES >> 30} GiB of files")
            settled: Sequence[Stamp | None] = marks
            if marks and max(map(itemgetter(3), marks)) + COARSEST_TICK_NS > now:
                settled = [mark if is_settled(mark, now) else None for mark in marks]
            encoded = msgspec.msgpack.encode((os.fsencode("/".join(names)), settled))
            folders.append(_Folder(listing.folder, listing.inode, encoded, all(settled)))
        return folders

    def _save(self, folder: _Folder, folders: Tree) -> tuple[Entry, bool]:
        """The folder's entry, and whether every file of the survey was still there to be read."""
        store = self._trees.store
        recalled = store.recall(folder.path)
        old_tree = self._trees.load(Entry(Kind.FOLDER, recalled[0])) if recalled else {}
        old_stamps = _decode_stamps(recalled[1]) if recalled else {}
        files: Tree = {}
        changed = []
        for name, mark in _decode_stamps(folder.stamps).items():
            if mark and mark == old_stamps.get(name) and name in old_tree:
                files[name] = old_tree[name]
            else:
                changed.append(name)
        if changed:
            files |= self._read_files(folder, changed)
        complete = all(name in files for name in changed)
        if files:
            self._walker.hold(folder.path, os.fsdecode(b"/".join(files)).split("/"))
        entry = self._trees.save(files | folders)
        if recalled != (entry.digest, folder.stamps):
            store.remember(folder.path, entry.digest, folder.stamps)
        return entry, complete

    def _read_files(self, folder: _Folder, names: list[bytes]) -> Tree:
        try:
            descriptor = os.open(f"{self._root}/{folder.path}", FOLDER_FLAGS)
        except OSError as error:
            if error.errno in _GONE:
                return {}
            raise
        try:
            if os.fstat(descriptor).st_ino != folder.inode:
                return {}  # swapped since the survey, perhaps for a link that leads outside
            files = {}
            batch: list[tuple[bytes, bytes]] = []
            size = 0
            for name in names:
                if found := read_entry(descriptor, name):
                    digest = hashlib.sha256(found[1]).digest()
                    files[name] = Entry(found[0], digest)
                    batch.append((digest, found[1]))
                    size += len(found[1]) + 1000
                if size > _BATCH_BYTES or name is names[-1]:
                    self._stop_if_closing()
                    self._trees.store.put_all(batch)
                    batch, size = [], 0
            return files
        finally:
            os.close(descriptor)

    def _stop_if_closing(self) -> None:
        if self._closing.is_set():
            raise CancelledError


def _stamp_all(files: list[os.DirEntry[str]]) -> tuple[list[str], list[Stamp]]:
    try:
        return [file.name for file in files], [stamp(file.stat(follow_symlinks=False)) for file in files]
    except (FileNotFoundError, PermissionError):
        present = {}
        for file in files:
            with suppress(FileNotFoundError, PermissionError):
                present[file.name] = stamp(file.stat(follow_symlinks=False))
        return list(present), list(present.values())


def _decode_stamps(encoded: bytes) -> dict[bytes, Stamp | None]:
    names, marks = _decode(encoded)
    return dict(zip(names.split(b"/"), marks, strict=False))


def read_entry(folder: int, name: bytes) -> tuple[Kind, bytes] | None:
    """What a checkpoint holds for this name. None if no file or link is there."""
    try:
        try:
            descriptor = os.open(name, FILE_FLAGS, dir_fd=folder)
        except PermissionError:
            return _identify(os.lstat(name, dir_fd=folder))
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            return Kind.LINK, os.readlink(name, dir_fd=folder)
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise
    try:
        return _read_open(descriptor)
    finally:
        os.close(descriptor)


def _read_open(descriptor: int) -> tuple[Kind, bytes] | None:
    status = os.fstat(descriptor)
    size = status.st_size
    if not stat.S_ISREG(status.st_mode):
        return None
    if size > MAX_HASHED_BYTES:
        return _identify(status)
    runnable = bool(status.st_mode & stat.S_IXUSR)
    if size > MAX_KEPT_BYTES:
        with open(descriptor, "rb", closefd=False) as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return Kind.UNKEPT, f"[content not kept: {size} bytes, {runnable=}, sha256 {digest}]\n".encode()
    content = os.read(descriptor, size)
    while len(content) < size and (more := os.read(descriptor, size - len(content))):
        content += more
    return Kind.PROGRAM if runnable else Kind.FILE, content


def _identify(status: os.stat_result) -> tuple[Kind, bytes]:
    return Kind.UNKEPT, f"[content not kept: {status.st_size} bytes, changed {status.st_ctime_ns}]\n".encode()
