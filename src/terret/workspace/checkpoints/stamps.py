"""Telling that a file is unchanged without reading it.

The change time is what counts: unlike the modification time, no program can set it back.
"""

import os
from collections.abc import Callable
from operator import attrgetter

Stamp = tuple[int, int, float, int]
stamp: Callable[[os.stat_result], Stamp] = attrgetter("st_ino", "st_size", "st_mtime", "st_ctime_ns")
_SECOND = 1_000_000_000
COARSEST_TICK_NS = 3 * _SECOND


def is_settled(mark: Stamp, now_ns: int) -> bool:
    """False while the file is so fresh that another write could get the same timestamps."""
    changed = mark[3]
    return changed + (_SECOND // 30 if changed % _SECOND else COARSEST_TICK_NS) <= now_ns
