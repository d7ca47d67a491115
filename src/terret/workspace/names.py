"""File names as valid text. A byte that is not UTF-8 is spelled `\\xNN`."""

import re

_NEEDS_ESCAPE = re.compile(r"[\udc80-\udcff]|\\(?=x(?:5c|[89a-f][0-9a-f]))")
_ESCAPE = re.compile(r"\\x(5c|[89a-f][0-9a-f])")


def spell(path: str) -> str:
    """A name from the OS, in a form that JSON can hold."""
    return _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", path)


def unspell(path: str) -> str:
    return _ESCAPE.sub(lambda found: bytes.fromhex(found[1]).decode(errors="surrogateescape"), path)
