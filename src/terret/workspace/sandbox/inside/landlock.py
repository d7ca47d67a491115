"""Landlock's rights, and the calls that bind a process to them."""

from __future__ import annotations

import os
import stat
import struct

from .linux import call

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_DEVICES = 1 << 6 | 1 << 11
REFER, TRUNCATE, RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 16
READ = EXECUTE | READ_FILE | READ_DIR
WRITE = (1 << 15) - 1 & ~READ & ~MAKE_DEVICES
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2

_FOR_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | RESOLVE_UNIX
_SINCE = {REFER: 2, TRUNCATE: 3, RESOLVE_UNIX: 9}
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446


def abi() -> int:
    """The version of Landlock in this kernel; 0 if it has none."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(version: int, handled: int, scopes: int, rules: list[tuple[str, int]]) -> None:
    """Give up the `handled` rights, but for those that `rules` grant beneath their paths."""
    for right, since in _SINCE.items():
        if version < since:
            handled &= ~right
    attributes = struct.pack("QQQ", handled, 0, scopes if version >= 6 else 0)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules:
        try:
            fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        mode = os.fstat(fd).st_mode
        allowed = rights & handled & (-1 if stat.S_ISDIR(mode) else _FOR_FILES)
        if allowed and not stat.S_ISLNK(mode):
            call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, fd), 0)
        os.close(fd)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
