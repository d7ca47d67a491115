"""Cuts a failure down to what a repair needs: the case, the expected and actual values, and the place."""

import re
from collections.abc import Iterable, Mapping

_CASES_IN_FULL = 5
_LINES = 14
_WIDTH = 300
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NOISE = re.compile(
    r"^\s*(?:at |File \"|❯ ).*(?:node:|node_modules|<anonymous>\)|/lib/python|<frozen|/probes/)"
    r"|^\s*[~^_ ]*$|^(?:=== RUN|note: run with|Traceback|Node\.js v)|(?:/lib/python|/probes/).*: in "
)
_PYTEST_POINT = re.compile(r"E {2,}|> {2,}|\S+:\d+:(?: |$)")


def listed(names: Iterable[str], limit: int = 8) -> str:
    every = list(names)
    more = f" and {len(every) - limit} more" if len(every) > limit else ""
    return ", ".join(name[:_WIDTH] for name in every[:limit]) + more


def excerpt(text: str, lines: int = _LINES) -> str:
    kept = [line.rstrip() for line in _COLOUR.sub("", text).splitlines() if not _NOISE.search(line[:_WIDTH])]
    if lines == _LINES and any(line.startswith("E  ") for line in kept):
        kept = [line for line in kept if _PYTEST_POINT.match(line) and line != "E"]
    if len(kept) > lines:
        head = lines // 2
        kept = [*kept[:head], f"[{len(kept) - lines} lines left out]", *kept[head - lines :]]
    return "\n".join(line if len(line) <= _WIDTH else f"{line[:_WIDTH]}..." for line in kept)


def failures(texts: Mapping[str, str]) -> str:
    tests = list(texts)
    parts = [
        "\n  ".join([f"FAILED {test[:_WIDTH]}", *excerpt(texts[test]).splitlines()])
        for test in tests[:_CASES_IN_FULL]
    ]
    if len(tests) > _CASES_IN_FULL:
        parts.append(f"Also failed: {listed(tests[_CASES_IN_FULL:])}")
    return "\n".join(parts)
