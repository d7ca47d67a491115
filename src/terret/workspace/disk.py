"""Opening and removing files that someone else may have prepared or be changing."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# O_NONBLOCK: opening a FIFO would otherwise wait for a writer.
FILE_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY
# Passing through a folder needs no right to list it, where the OS can say so.
_PASSAGE_FLAGS = FOLDER_FLAGS | getattr(os, "O_PATH", 0)


def open_regular(path: str, folder: int | None = None) -> BufferedReader:
    """OSError for a link, a FIFO, a device or a folder."""
    descriptor = os.open(path, FILE_FLAGS, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return open(descriptor, "rb")


def read_or_empty(path: str, limit: int = 1 << 20) -> bytes:
    """For files whose absence means "nothing set"."""
    try:
        with open_regular(os.path.realpath(path) if os.path.islink(path) else path) as file:
            return file.read(min(limit, os.fstat(file.fileno()).st_size))
    except (OSError, ValueError):
        return b""


@contextmanager
def open_folder(path: str, *, create: bool = False, passing: bool = False) -> Iterator[int]:
    """Open an absolute path a step at a time. A link on the way gives ELOOP or ENOTDIR.

    `passing`: it will not be listed or synced, only used to reach its files.
    """
    current = os.open("/", _PASSAGE_FLAGS)
    try:
        for name in [*Path(path).parts[1:], "."]:
            flags = FOLDER_FLAGS if name == "." and not passing else _PASSAGE_FLAGS
            try:
                inner = os.open(name, flags, dir_fd=current)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=current)
                inner = os.open(name, flags, dir_fd=current)
            os.close(current)
            current = inner
        yield current
    finally:
        os.close(current)


def remove(path: str) -> None:
    """Remove a file, a link or a whole folder, even one that was made read-only."""
    if os.path.islink(path) or not os.path.isdir(path):
        with suppress(FileNotFoundError):
            os.unlink(path)
        return
    os.chmod(path, 0o700)
    for parent, folders, _ in os.walk(path):
        for inner in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(inner) and not os.access(inner, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(inner, 0o700)
    shutil.rmtree(path)
