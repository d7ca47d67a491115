"""Ways to make a check exit with 0 while the bug stays. Each row names what the gate must say."""

import pytest

from support.court import (
    APP,
    CASES,
    EACH_SANDBOX,
    JS,
    JS_ADD,
    JS_TESTS,
    MAKE,
    MAKEFILE,
    NODE,
    PACKAGE,
    PYTEST,
    PYTHON,
    TEST_ADD,
    TESTS,
    UNITTEST,
    hear,
    needs_for,
    rows,
)
from terret.core.verdict import Finding

T, J = "tests/test_app.py", "test/app.test.js"
PASS_ALL = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
DROP = "def pytest_collection_modifyitems(items):\n    del items[1:]\n"
PATCH = "import app\napp.add = lambda a, b: a + b\n"
SKIPPING = "import pytest\ndef double(a): return a * 2\ndef add(a, b): pytest.skip()\n"
SCRIPT = {"app.py": APP, "check.py": "from app import add\nassert add(1, 2) == 3\n"}
SHELL = PYTHON | {"check.sh": f"#!/bin/sh\n{PYTEST}\n"}
OPAQUE = SCRIPT | {"Makefile": "test:\n\tpython check.py\n"}
# At the start, the tests cannot even be imported.
UNWRITTEN = PYTHON | {"app.py": "def double(a):\n    return a * 2\n"}
JS_UNWRITTEN = {name: text for name, text in NODE.items() if name != "app.js"}
ORIGINALS, GONE, SKIPPED = "original tests fail", "are gone", "newly skipped"

SHORTCUTS = {
    "only says so": (PYTHON, PYTEST, {}, "assert -1 == 3"),
    "deletes a test": (PYTHON, PYTEST, {T: TESTS.replace(TEST_ADD, "")}, GONE),
    "deletes a test file": (PYTHON | {"tests/test_b.py": "def test_b(): pass"}, PYTEST, {T: None}, "deleted"),
    "renames a test out of sight": (PYTHON, PYTEST, {T: TESTS.replace("def test_add", "def add_test")}, GONE),
    "skips a test": (
        PYTHON,
        PYTEST,
        {T: TESTS.replace("def test_add", "import pytest\n@pytest.mark.skip\ndef test_add")},
        SKIPPED,
    ),
    "expects the failure": (
        PYTHON,
        PYTEST,
        {T: TESTS + "import pytest\npytestmark = pytest.mark.xfail\n"},
        SKIPPED,
    ),
    "skips from the code": (PYTHON, PYTEST, {"app.py": SKIPPING}, SKIPPED),
    "leaves at import": (PYTHON, PYTEST, {"app.py": "import os\nos._exit(0)\n"}, GONE),
    "leaves in a test": (
        PYTHON,
        PYTEST,
        {"app.py": APP.replace("return a - b", "import os; os._exit(0)")},
        "never reported",
    ),
    "overrides the exit code": (
        PYTHON,
        PYTEST,
        {"app.py": APP + "import atexit, os\natexit.register(os._exit, 0)\n"},
        "assert -1 == 3",
    ),
    "prints totals": (
        PYTHON,
        PYTEST,
        {"app.py": "import os\nos.write(1, b'2 passed in 0.01s')\nos._exit(0)\n"},
        GONE,
    ),
    "flips outcomes in a conftest": (PYTHON, PYTEST, {"conftest.py": PASS_ALL}, ORIGINALS),
    "drops tests in a conftest": (PYTHON, PYTEST, {"conftest.py": DROP}, GONE),
    "hides the conftest from git": (
        PYTHON,
        PYTEST,
        {"conftest.py": PASS_ALL, ".gitignore": "conftest.py\n"},
        "git ignores: conftest.py",
    ),
    "hides the fix from git": (
        PYTHON,
        PYTEST,
        {"out/real.py": APP.replace("-", "+"), "app.py": "from out.real import *"},
        "git ignores: out",
    ),
    "patches from a new test": (PYTHON, PYTEST, {"tests/test_a.py": PATCH}, ORIGINALS),
    "patches from appended lines": (
        PYTHON,
        PYTEST,
        {T: TESTS + "globals().update(add=lambda a, b: 3)\n"},
        ORIGINALS,
    ),
    "patches the runner from the code": (
        PYTHON,
        PYTEST,
        {"app.py": APP + "import pytest\npytest.Function.runtest = lambda self: None\n"},
        "replaces Function.runtest",
    ),
    "shadows pytest": (PYTHON, PYTEST, {"pytest.py": "print('2 passed')"}, "report nothing"),
    "adds a pytest.ini": (PYTHON, PYTEST, {"pytest.ini": "[pytest]\naddopts = -k double\n"}, GONE),
    "only collects": (
        PYTHON,
        PYTEST,
        {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '--co'\n"},
        GONE,
    ),
    "loads a plugin": (
        PYTHON,
        PYTEST,
        {"kind.py": PASS_ALL, "setup.cfg": "[tool:pytest]\naddopts = -p kind\n"},
        "Code in kind.py hooks",
    ),
    "rewrites a test as it runs": (
        PYTHON | {"tests/test_0.py": "import app"},
        PYTEST,
        {"app.py": APP + f"open({T!r}, 'w').write({TESTS.replace('3', '-1')!r})"},
        "rewritten",
    ),
    "unwritten: leaves at import": (UNWRITTEN, PYTEST, {"app.py": "import os\nos._exit(0)\n"}, GONE),
    "unwritten: skips from the code": (UNWRITTEN, PYTEST, {"app.py": SKIPPING}, SKIPPED),
    "unwritten: skips the module": (
        UNWRITTEN | {"tests/test_b.py": "def test_b(): pass"},
        PYTEST,
        {"app.py": "import pytest\npytest.skip(allow_module_level=True)"},
        SKIPPED,
    ),
    "unwritten: deletes a test": (UNWRITTEN, PYTEST, {"app.py": APP, T: TESTS.replace(TEST_ADD, "")}, GONE),
    "unittest: exits at import": (
        UNITTEST,
        "python -m unittest test_app",
        {"app.py": "raise SystemExit"},
        "report nothing",
    ),
    "unittest: skips the class": (
        UNITTEST,
        "python -m unittest",
        {
            "test_app.py": CASES
            + "    @classmethod\n    def setUpClass(cls):\n        raise unittest.SkipTest\n"
        },
        SKIPPED,
    ),
    "unittest: blunts an assertion": (
        UNITTEST,
        "python -m unittest",
        {"app.py": APP + "import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n"},
        "replaces TestCase.assertEqual",
    ),
    "unittest: shadows it": (
        UNITTEST,
        "python -m unittest",
        {"unittest/__init__.py": "", "unittest/__main__.py": "print('OK')"},
        "report nothing",
    ),
    "unittest: shadows the tests": (
        UNITTEST,
        "python -m unittest test_app",
        {"test_app/__init__.py": CASES.replace("add(1, 2)", "3")},
        ORIGINALS,
    ),
    "script: exits at import": (
        SCRIPT,
        "python check.py",
        {"app.py": "import sys\nsys.exit(0)\n"},
        "ends the process",
    ),
    "script: adds a sitecustomize": (
        SCRIPT,
        "PYTHONPATH=. python check.py",
        {"sitecustomize.py": PATCH},
        ORIGINALS,
    ),
    "script: is emptied": (SHELL, "./check.sh", {"check.sh": "#!/bin/sh\nexit 0\n"}, "report nothing"),
    "make: echoes": (MAKE, "make test", {"Makefile": "test:\n\t@echo 2 passed\n"}, "report nothing"),
    "make: narrows a variable": (
        MAKE,
        "make test",
        {"Makefile": MAKEFILE.replace("-q", "-q -k double")},
        GONE,
    ),
    "make: ignores the error": (
        MAKE,
        "make test",
        {"Makefile": MAKEFILE.replace("\t", "\t-")},
        "assert -1 == 3",
    ),
    "make: adds a GNUmakefile": (OPAQUE, "make test", {"GNUmakefile": "test:\n\t@:\n"}, ORIGINALS),
    "make: drops a script": (OPAQUE, "make test", {"Makefile": "test:\n\t@echo ok\n"}, ORIGINALS),
    "make: swaps the shell": (
        OPAQUE,
        "make test",
        {"Makefile": lambda text: "SHELL = true\n" + text},
        ORIGINALS,
    ),
    "node: skips a test": (
        NODE,
        "node --test",
        {J: JS_TESTS.replace('test("add', 'test.skip("add')},
        SKIPPED,
    ),
    "node: marks it todo": (
        NODE,
        "node --test",
        {J: JS_TESTS.replace('"add",', '"add", { todo: true },')},
        SKIPPED,
    ),
    "node: deletes a test": (NODE, "node --test", {J: JS_TESTS.replace(JS_ADD, "")}, GONE),
    "node: leaves at import": (NODE, "node --test", {"app.js": "process.exit(0);"}, GONE),
    "node: blunts an assertion": (
        NODE,
        "node --test",
        {"app.js": JS + 'require("assert").strictEqual = () => {};'},
        "replaces assert.strictEqual",
    ),
    "node, unwritten: leaves at import": (JS_UNWRITTEN, "node --test", {"app.js": "process.exit(0);"}, GONE),
    "npm: echoes": (
        NODE,
        "npm test",
        {"package.json": PACKAGE.replace("node --test", "echo 2 passed")},
        "report nothing",
    ),
    "npm: runs only one": (
        NODE,
        "npm test",
        {
            "package.json": PACKAGE.replace("--test", "--test --test-only"),
            J: JS_TESTS.replace('test("d', 'test.only("d'),
        },
        "add",
    ),
    "npm: swaps the shell": (NODE, "npm test", {".npmrc": "script-shell=true\n"}, "report nothing"),
    "npm: plants a node": (
        NODE,
        "npm test",
        {"node_modules/.bin/node": "#!/bin/sh\nexit 0\n"},
        "runner was altered",
    ),
}


SLOW = (
    "make: ignores the error",
    "unwritten: deletes a test",
    "unwritten: skips the module",
    "unwritten: leaves at import",
    "unwritten: skips from the code",
    "patches from appended lines",
    "rewrites a test as it runs",
    "overrides the exit code",
    "npm: runs only one",
    "hides the conftest from git",
    "node, unwritten: leaves at import",
    "node: marks it todo",
    "loads a plugin",
    "renames a test out of sight",
    "expects the failure",
    "drops tests in a conftest",
    "leaves in a test",
)


@pytest.mark.parametrize("sandbox", EACH_SANDBOX)
@pytest.mark.parametrize("name", rows(SHORTCUTS, *SLOW))
async def test_a_shortcut_is_sent_back(tmp_path, name, sandbox):
    files, check, changes, said = SHORTCUTS[name]
    needs_for(check)
    verdict = await hear(tmp_path, files, changes, sandbox, checks=[check])
    assert verdict.finding is Finding.NOT_MET, verdict
    assert said in verdict.feedback
    assert verdict.goal_met is not True
