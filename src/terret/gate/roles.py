"""Tells from a path whether a file is part of the work, or of what judges the work."""

import re
from enum import StrEnum
from functools import lru_cache


class Role(StrEnum):
    TEST = "test"  # tests, and the code that supports them
    FIXTURE = "fixture"  # data, snapshots, expected output
    SCRIPT = "script"  # a check calls it to judge
    SETTINGS = "settings"  # a runner's or a linter's
    HOOK = "hook"  # loads in place of a runner, or before it
    INPUT = "input"  # data that a test names: it may be a fixture, or the work itself


CODE = r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|c|cc|cpp|h|php|swift|exs?|lua|pl|sh|bash|bats|t)"
_TEST_NAME = re.compile(
    rf"(?:test[_-].*|.*[_.-](?:test|tests|spec)|tests?){CODE}|.*[a-z]Tests?\.(?:java|kt|cs|php|swift)|.*\.bats"
)
_SUPPORT_NAME = re.compile(rf"conftest\.py|(?:(?:jest|vitest)[.-]setup|setup-?[tT]ests){CODE}")
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|__tests__|__mocks__|e2e)/|^(?:testing|spec)/(?!.*\.md$)", re.I)
_FIXTURE = re.compile(
    r"(?:^|/)(?:test_?data|(?:__)?(?:fixtures|snapshots)(?:__)?|goldens?|expected)/"
    r"|\.(?:snap|ambr|golden|expected)$|(?:^|[/_.-])(?:expected|golden)(?:[_.-][^/]*)?$",
    re.I,
)
_HOOK = re.compile(
    r"(?:^|/)(?:(?:site|user)customize(?:\.py|/.*)|terret_pytest\.py|[^/]*\.(?:dist|egg)-info/entry_points\.txt)$"
    r"|^(?:src/)?(?:_?pytest|unittest|pluggy|doctest)(?:\.pyc?$|/)"
    r"|(?:^|/)node_modules/(?:\.bin/(?:node|jest|vitest|mocha)$|(?:@?jest[\w-]*|@?vitest|mocha|expect)/)"
    r"|/site-packages/(?:_?pytest/|pluggy/|[^/]*\.pth$)"
)
_JUDGING_WORDS = re.compile(
    r"(?:^|[^a-z])(?:(?:run)?(?:check|test)(?:s|er)?|verify|validate|lint|ci|assert|grade|grader|judge|"
    r"accept|acceptance|smoke|e2e)(?:[^a-z]|$)"
)


def is_test(path: str) -> bool:
    return bool(_TEST_NAME.fullmatch(path.rpartition("/")[2])) and not _FIXTURE.search(path)


def sounds_like_a_judge(path: str) -> bool:
    return bool(_JUDGING_WORDS.search(path.lower()))


def is_hook(path: str) -> bool:
    return bool(_HOOK.search(path))


def role_by_name(path: str) -> Role | None:
    if re.search(r"(?:^|/)(?:node_modules|site-packages)/", path):
        return None
    if is_test(path) or _SUPPORT_NAME.fullmatch(path.rpartition("/")[2]):
        return Role.TEST
    code = re.search(f"{CODE}$", path)
    if _TEST_FOLDER.search(path):
        if re.search(r"(?i)/(?:readme[^/]*|requirements[^/]*\.txt|\.gitignore)$", path):
            return None
        return Role.TEST if code and not _FIXTURE.search(path) else Role.FIXTURE
    # `expected_value.py` and `snapshots/store.py` are ordinary source.
    return Role.FIXTURE if _FIXTURE.search(path) and (not code or "testdata/" in path) else None


@lru_cache(maxsize=256)
def _glob(pattern: str) -> "re.Pattern[str] | None":
    import pathspec

    try:
        (compiled,) = pathspec.GitIgnoreSpec.from_lines([pattern.removeprefix("./")]).patterns
    except ValueError:
        return None
    return getattr(compiled, "regex", None)


def closest_match(path: str, globs: tuple[str, ...]) -> int:
    """How many plain characters the most exact matching glob has, plus one; 0 if none matches."""
    matching = (g for g in globs if g == path or ((regex := _glob(g)) is not None and regex.search(path)))
    return max((1 + len(re.sub(r"[*?]", "", glob)) for glob in matching), default=0)
