"""Which files a path or a glob stands for."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from terret.core.errors import ToolError, UsageError
from terret.features.files.locating import resolve, shown, unreachable

_MAX_ALTERNATIVES = 256


def split_glob(pattern: str) -> tuple[str, str]:
    """The folder that it names outright, and the pattern below that."""
    literal = re.split(r"[*?\[{\\]", pattern, maxsplit=1)[0]
    cut = literal.rfind("/") + 1
    return pattern[:cut] or ".", pattern[cut:]


def locate(root: Path, path: str) -> str:
    """Like `resolve`, but a search does not leave the workspace through a link."""
    real, inside = resolve(root, path), os.path.realpath(root)
    spelt = os.path.normpath(os.path.join(inside, os.path.expanduser(path)))
    if Path(spelt).is_relative_to(inside) and not Path(real).is_relative_to(inside):
        raise ToolError(
            f"{path} leads out of the workspace by a link.", f"Ask for {shown(root, real)} itself."
        )
    return real


def select(root: Path, folder: str, pattern: str, *, any_depth: bool) -> Iterator[tuple[str, os.stat_result]]:
    """The files under `folder` that match and that git does not ignore, by their paths from there."""
    from terret.workspace.patterns import translate
    from terret.workspace.walk import MAX_FILES, Walker

    alternatives = [each + "**" if each[-1:] in ("", "/") else each for each in _expand(pattern)]
    if "[" in pattern:  # as in app/[id]/page.tsx, brackets may be part of a name
        alternatives += [each.replace("[", "\\[") for each in alternatives]
    expression = re.compile("|".join(translate("**/" * any_depth + each) for each in alternatives))
    try:
        for listing in Walker(folder, top=os.path.realpath(root)).walk():
            for file in listing.files:
                if expression.fullmatch(listing.folder + file.name):
                    with suppress(OSError):
                        yield listing.folder + file.name, file.stat(follow_symlinks=False)
    except OSError as error:
        raise unreachable(root, folder, error) from None
    except UsageError:
        raise ToolError(
            f"{shown(root, folder)} is nested too deep or holds over {MAX_FILES:,} files.",
            "Search a narrower folder.",
        ) from None


def _expand(pattern: str) -> list[str]:
    """`*.{js,ts}` becomes `*.js` and `*.ts`."""
    done: list[str] = []
    pending = [pattern]
    while pending:
        if len(done) + len(pending) > _MAX_ALTERNATIVES or len(pattern) > 1000 or pattern.count("**") > 8:
            raise ToolError("the pattern is too complex.", "Use a shorter one, with fewer {a,b} and **.")
        each = pending.pop()
        if braces := re.search(r"(?<!\\)\{([^{},]*,[^{}]*)\}", each):
            pending += [each[: braces.start()] + part + each[braces.end() :] for part in braces[1].split(",")]
        else:
            done.append(each)
    return done
