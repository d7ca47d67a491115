"""One process drives a run at a time. The kernel drops a file lock when its holder dies, even by kill -9."""

import fcntl
import os
import time
from pathlib import Path


class Lease:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def release(self) -> None:
        os.close(self._descriptor)


def acquire(path: Path) -> Lease | None:
    # A few tries, because `is_held` takes the lock for an instant.
    for _ in range(10):
        if lease := _try_lock(path, fcntl.LOCK_EX):
            return lease
        time.sleep(0.01)
    return None


def is_held(path: Path) -> bool:
    lease = _try_lock(path, fcntl.LOCK_SH)
    if lease:
        lease.release()
    return lease is None


def _try_lock(path: Path, kind: int) -> Lease | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return Lease(descriptor)
