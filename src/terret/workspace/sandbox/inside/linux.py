"""The system calls that Python does not wrap."""

from __future__ import annotations

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

_SET_DUMPABLE, _SET_NAME, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 4, 15, 36, 38
_WITH_LISTENER, _UNINTERRUPTED = 8, 32


def call(function: str, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def adopt_orphans() -> None:
    """Stay the ancestor of whatever detaches itself below this process."""
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_tracing() -> None:
    call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def drop_privileges() -> None:
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def rename(title: bytes) -> None:
    """Stop looking like Python, which agents like to kill by name."""
    call("prctl", _SET_NAME, title, 0, 0, 0)
    with open("/proc/self/stat", "rb") as file:
        start, end = map(int, file.read().rpartition(b")")[2].split()[45:47])
    if end - start > len(title):
        ctypes.memmove(start, title.ljust(end - start, b"\0"), end - start)


def load_filter(number: int, program: bytes) -> int:
    """Install a seccomp filter, and return the descriptor on which its questions arrive."""
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    try:
        return call("syscall", number, 1, _WITH_LISTENER | _UNINTERRUPTED, header)
    except OSError:  # before Linux 5.19
        return call("syscall", number, 1, _WITH_LISTENER, header)
