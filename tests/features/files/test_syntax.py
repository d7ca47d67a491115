import shutil
import sys

import pytest

from support.file_trees import put
from terret.features.files.syntax import check_syntax


async def report(desk, name, content):
    if name.endswith("js") and not shutil.which("node"):
        pytest.skip("node is not installed")
    await desk.call("write", path=name, content=content)
    try:
        return await check_syntax(desk.context, desk.planned.writes)
    finally:
        await desk.sandbox.close()


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.py", "x = 1\ndef f(:\n", "a.py, line 2, column 7: invalid syntax"),
        ("a.py", "def f():\n    pass\nreturn 1\n", "line 3, column 1: 'return' outside function"),
        ("a.json", '{\n  "a": 1\n  "b": 2\n}', "line 3, column 3: Expecting ',' delimiter"),
        ("package.json", '{\n// no\n"a": 1}', "line 2, column 1"),
        ("tsconfig.json", '{ // yes\n"a" 1}', "line 2, column 5"),
        ("A.TOML", "a = 1\nb = \n", "line 2, column 5: Invalid value"),
        ("a.toml", 'a = 1\nb = """\n', "line 2: Unterminated string"),
        ("it's $(a).js", "let a;\nlet b = (;\n", "line 2, column 10: Unexpected token ';'"),
        ("a.js", "import a from 'a';\nlet b = (;\n", "line 2, column 10: Unexpected token ';'"),
        ("it's $(a).sh", "echo\nfi\n", "line 2: syntax error near unexpected token `fi'"),
        ("run", "#!/usr/bin/env bash\nif true; then\n", "unexpected end of file"),
    ],
)
async def test_a_syntax_error_is_reported_with_its_place(desk, name, content, expected):
    assert expected in await report(desk, name, content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.py", "\ufeffimport re\r\nre.compile('\\d')\r\nawait x is 1\r\n"),
        ("a.py", "import {{ project.name }}\n"),
        ("deep.json", "[" * 100_000 + "]" * 100_000),
        ("tsconfig.app.json", '{"url": "http://a/*", "b": [1,],}'),
        ("settings.json", '{/* why */ "a": 1, // so\n}'),
        ("rows.json", '{"a": 1}\n{"a": 2}\n'),
        ("a.json", "\ufeff{}"),
        ("a.toml", "\ufeffa = 1\r\n"),
        ("a.js", "export const a = await b;\n"),
        ("a.js", "#!/usr/bin/env node\nif (a) return;\n"),
        ("a.js", "const a = <p>It's {b}, isn't it</p>;\n"),
        ("a.js", "const a = <p>It's</p>; // that's all\n"),
        ("a.sh", "rm !(a)\n[[ a ]]\n"),
        ("a.sh", "#!/bin/zsh\nfor a (1 2) echo $a\n"),
        ("a.txt", "def f(:"),
    ],
    ids=lambda value: value[:20],
)
async def test_what_is_valid_in_its_own_dialect_raises_no_alarm(desk, name, content):
    assert await report(desk, name, content) is None


async def test_the_project_s_newer_python_has_the_last_word(desk):
    # This Python, posing as a later one whose grammar takes anything.
    newer = "import sys; sys.version_info = (4, 0); compile = lambda *_: None"
    script = f'#!/bin/sh\nexec \'{sys.executable}\' -c "{newer}\n$6" "$7"\n'
    put(desk.root, {"api/.venv/bin/python": script})
    (desk.root / "api/.venv/bin/python").chmod(0o755)
    assert await report(desk, "api/src/a.py", "syntax from the future\n") is None
