"""Finds the paths that a glob names now, at the cost of one stat a folder once it has been seen."""

import os
import time
from collections import deque
from collections.abc import Iterator

from terret.policy.patterns import Glob
from terret.policy.secrets import has_secret_name

# Large, and not the project's own: searched only by a rule that starts inside them.
UNSEARCHED = frozenset({".git", "node_modules", ".venv", "venv", "__pycache__", ".tox", ".mypy_cache"})
SECRET_SEARCH_DEPTH = 4
SECRET_SEARCH_ENTRIES = 10_000
MAX_FOLDERS = 50_000
# A folder changed again within one tick of the file system's clock keeps its time.
_TICK_NS = 50_000_000


class Scanner:
    def __init__(self) -> None:
        self._seen: dict[tuple[Glob, str, bool], tuple[int, list[str], list[str]]] = {}

    def matches(self, glob: Glob, *, files_only: bool = False) -> list[str]:
        """The topmost paths that match, or else every file that does."""
        if not glob.rest and not (files_only and os.path.isdir(glob.base)):
            return [glob.base] if os.path.exists(glob.base) else []
        found: list[str] = []
        folders = deque([glob.base])
        for _ in range(MAX_FOLDERS):
            if not folders:
                break
            here, below = self._look(glob, folders.popleft(), files_only)
            found += here
            folders += below
        return found

    def _look(self, glob: Glob, folder: str, files_only: bool) -> tuple[list[str], list[str]]:
        try:
            stamp = os.stat(folder).st_ctime_ns
        except OSError:
            return [], []
        seen = self._seen.get((glob, folder, files_only))
        if seen and seen[0] == stamp:
            return seen[1], seen[2]
        settled = time.time_ns() - stamp > _TICK_NS
        covered = glob.matches(folder)
        here, below = [], []
        for entry in entries(folder):
            is_folder = entry.is_dir(follow_symlinks=False)
            matches = covered or (glob.may_end_in(entry.name) and glob.matches(entry.path))
            if matches and not (is_folder and files_only):
                here.append(entry.path)
            elif is_folder and entry.name not in UNSEARCHED and glob.may_match_below(entry.path):
                below.append(entry.path)
        if settled:
            self._seen[glob, folder, files_only] = (stamp, here, below)
        return here, below


def secret_candidates(root: str) -> Iterator[str]:
    """Files named like secrets, nearest the top first, within a bound that keeps the start quick."""
    folders, looked_at = deque([(root, 0)]), 0
    while folders and looked_at < SECRET_SEARCH_ENTRIES:
        folder, depth = folders.popleft()
        for entry in entries(folder):
            looked_at += 1
            if entry.is_dir(follow_symlinks=False):
                if depth < SECRET_SEARCH_DEPTH and entry.name not in UNSEARCHED:
                    folders.append((entry.path, depth + 1))
            elif has_secret_name(entry.name):
                yield entry.path


def files_in(path: str) -> Iterator[str]:
    """The path itself, or every file and link below it."""
    pending = [path]
    while pending:
        path = pending.pop()
        if os.path.isdir(path) and not os.path.islink(path):
            pending += [entry.path for entry in entries(path)]
        elif os.path.lexists(path):
            yield path


def entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
