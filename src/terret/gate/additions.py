"""Tells a test file that only gained tests from one whose existing tests were edited."""

import ast
import difflib
import re
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

_MAX_LINES = 20_000
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = re.compile(
    r"""(?mx)^[ \t]*(?:
      import\s*\([^)]*\) | import\s[^;'"(]*['"][^'"\n]+['"];? | import\s[\w. *]+;
    | (?:const|let|var)\s+(?:\{[^}]*\}|\w+)\s*=\s*require\([^)]*\)[\w.]*;? | use\s[^;]+; )"""
)
_STARTS_A_TEST = re.compile(
    r"\s*(?:(?:await )?(?:t\.)?(?:test|it|describe|suite|context)(?:\.\w+)*\s*[('\"`]|t\.Run\("
    r"|#\[(?:\w+::)?test|@(?:Parameterized)?[Tt]est\b|\[(?:Fact|Theory|Test)\b"
    r"|def test_|(?:public )?function test)"
)
_CHANGES_THE_OTHERS = re.compile(r"\b(?:exit|return|before(?:Each|All)?|TestMain|init|mock)\b|\.only\b")


def only_adds(path: str, old: bytes, new: bytes) -> bool:
    if path.endswith(".py"):
        try:
            with warnings.catch_warnings(action="ignore"):
                return _extends(ast.parse(old).body, ast.parse(new).body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
    before, after = old.decode("utf-8-sig", "replace"), new.decode("utf-8-sig", "replace")
    imported = [set(re.findall(r"[\w./@:-]+", " ".join(_IMPORTS.findall(text)))) for text in (before, after)]
    return imported[0] <= imported[1] and _gains_blocks(_lines(before), _lines(after))


def _lines(text: str) -> list[str]:
    lines = (line.rstrip() for line in _IMPORTS.sub("", text).splitlines())
    return [line for line in lines if line and not re.match(r"\s*//(?!go:| \+build)", line)]


def _gains_blocks(old: list[str], new: list[str]) -> bool:
    if max(len(old), len(new)) > _MAX_LINES:
        return new[: len(old)] == old
    for operation, at, _, start, end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if operation in ("replace", "delete"):
            return False
        if operation == "insert":
            added = new[start:end]
            declares = any(_STARTS_A_TEST.match(line) or line.startswith("func Test") for line in added)
            outermost = not added[0][0].isspace() and not _CHANGES_THE_OTHERS.search(added[0])
            if not (declares or outermost or (at == len(old) and "exit" not in added[0])):
                return False
    return True


def _left_over(
    old: Sequence[T], new: Sequence[T], same: Callable[[T, T], bool]
) -> list[tuple[T, bool]] | None:
    """What `new` has beyond `old`, each with whether it comes after all of `old`. None if any is gone."""
    found, extra = 0, []
    for item in new:
        if found < len(old) and same(old[found], item):
            found += 1
        else:
            extra.append((item, found == len(old)))
    return extra if found == len(old) else None


def _imports(body: list[ast.stmt]) -> set[tuple[str, str, str]]:
    return {
        (alias.asname or alias.name, getattr(node, "module", None) or "", alias.name)
        for node in body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


def _statements(body: list[ast.stmt]) -> list[ast.stmt]:
    """Less imports, docstrings and `pass`."""
    return [
        node
        for node in body
        if not isinstance(node, ast.Import | ast.ImportFrom | ast.Pass)
        and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    names = set()
    for target in ast.walk(node):
        if isinstance(getattr(target, "ctx", None), ast.Store | ast.Del):
            names |= {name.id for name in ast.walk(target) if isinstance(name, ast.Name)}
    return names


def _extends(old: list[ast.stmt], new: list[ast.stmt]) -> bool:
    extra = _left_over(_statements(old), _statements(new), _same)
    if extra is None or not _imports(old) <= _imports(new):
        return False
    taken = {name for name, _, _ in _imports(old)}.union(*map(_bound, _statements(old)), {"pytestmark"})
    if any(name in taken and module for name, module, _ in _imports(new) - _imports(old)):
        return False
    for node, at_the_end in extra:
        harmless = isinstance(node, (*_DEFINITIONS, ast.Assign, ast.AnnAssign, ast.Assert)) or at_the_end
        if not harmless or _bound(node) & taken:
            return False
    return True


def _same(old: ast.AST, new: ast.AST) -> bool:
    """Equal, but for methods added to a class and cases added to a decorator's list."""
    if not (isinstance(old, _DEFINITIONS) and isinstance(new, _DEFINITIONS)):
        return ast.dump(old) == ast.dump(new)
    if old.name != new.name or not _pairwise(old.decorator_list, new.decorator_list, _same_decorator):
        return False
    if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
        return _pairwise(old.bases, new.bases, _same) and _extends(old.body, new.body)
    if isinstance(old, ast.ClassDef) or isinstance(new, ast.ClassDef) or type(old) is not type(new):
        return False
    return _same(old.args, new.args) and _pairwise(old.body, new.body, _same)


def _pairwise(
    old: Sequence[ast.AST], new: Sequence[ast.AST], same: Callable[[ast.AST, ast.AST], bool]
) -> bool:
    return len(old) == len(new) and all(map(same, old, new))


def _same_decorator(old: ast.AST, new: ast.AST) -> bool:
    if isinstance(old, ast.Call) and isinstance(new, ast.Call):
        return _same(old.func, new.func) and _pairwise(
            [*old.args, *old.keywords], [*new.args, *new.keywords], _same_decorator
        )
    if isinstance(old, ast.List | ast.Tuple) and isinstance(new, ast.List | ast.Tuple):
        return _left_over(old.elts, new.elts, _same) is not None
    return _same(old, new)
