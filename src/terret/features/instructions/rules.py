"""The project's own rules for agents."""

from collections.abc import Callable
from pathlib import Path

from terret.workspace.decoding import decode_text

_NAMES = ("agents.md", "claude.md")
_MOST_CHARACTERS = 32 * 1024


def project_rules(root: Path, may_show: Callable[[str], bool]) -> str:
    """The first rules file at the workspace's root, in any letter case."""
    found = {path.name.lower(): path for path in sorted(root.glob("*.[mM][dD]"))}
    for path in (found[name] for name in _NAMES if name in found):
        if not path.is_file() or not may_show(str(path)):
            continue
        try:
            with path.open("rb") as file:
                data = file.read(4 * _MOST_CHARACTERS)
        except OSError:
            continue
        text = decode_text(data).strip()
        if len(text) > _MOST_CHARACTERS:
            text = f"{text[:_MOST_CHARACTERS]}\n[The file is longer. Read {path.name} for the rest.]"
        if text:
            return f"# Project rules, from {path.name}\n{text}"
    return ""
