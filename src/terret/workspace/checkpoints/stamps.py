"""Telling that a file is unchanged without reading it."""

import os
import struct

_STAMP = struct.Struct("<Qqdq")
_SECOND = 1_000_000_000


def stamp(status: os.stat_result, now_ns: int) -> bytes | None:
    """None while the file is so fresh that another write could get the same timestamps.

    The change time is what counts: unlike the modification time, no program can set it back.
    """
    changed = status.st_ctime_ns
    tick = _SECOND // 30 if changed % _SECOND else 3 * _SECOND
    if changed + tick > now_ns:
        return None
    return _STAMP.pack(status.st_ino, status.st_size, status.st_mtime, changed)
