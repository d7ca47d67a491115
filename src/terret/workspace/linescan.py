"""Searches files with Python's `re`. It runs as a child, since only a process can be stopped in mid-match."""

import json
import re
import signal
import sys
import warnings
from contextlib import suppress
from itertools import islice

from terret.workspace.disk import open_regular
from terret.workspace.patterns import NAMED_CLASSES
from terret.workspace.text import Lines

LONGEST_LINE = 1 << 22


def main() -> None:
    """Prints the (line, byte column) of matches by file, or exits with the pattern's fault."""
    pattern, paths, most, seconds = json.load(sys.stdin)
    signal.alarm(int(seconds) + 1)  # in case the parent is killed
    try:
        expression = _compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        sys.exit(str(error))
    found = {}
    for path in paths:
        with suppress(OSError, UnicodeError), open_regular(path) as file:
            matches = (
                (number, len(line[: match.start()].encode()))
                for number, (line, _) in enumerate(Lines(file, LONGEST_LINE), 1)
                if (match := expression.search(line))
            )
            if places := list(islice(matches, most)):
                found[path] = places
    json.dump(found, sys.stdout)


def _compile(pattern: str) -> re.Pattern[str]:
    """Takes ripgrep's spellings too, where `re` has an equal."""

    def respell(found: re.Match[str]) -> str:
        if found[1]:
            return NAMED_CLASSES.get(found[1], found[0])
        if found[2]:
            return f"\\U{int(found[2], 16):08x}"
        return {r"\z": r"\Z", "(?<": "(?P<"}.get(found[0], found[0])

    warnings.simplefilter("ignore", FutureWarning)
    return re.compile(re.sub(r"\[:([a-z]+):\]|\\x\{([0-9a-fA-F]{1,6})\}|\\.|\(\?<(?=\w)", respell, pattern))
