import pytest

from terret.gate.additions import only_adds

PY = "from app import add\n\nLIMIT = 3\n\n\ndef test_a():\n    assert add(1, 2) == LIMIT\n"
JS = """import { add } from "./app";

describe("app", () => {
  it("adds", () => {
    expect(add(1, 2)).toBe(3);
  });
});
"""
JS_NEW = '  it("more", () => {\n    expect(1).toBe(1);\n  });\n'
GO = 'package app\n\nimport "testing"\n\nfunc TestA(t *testing.T) {\n\tcheck(t)\n}\n'


@pytest.mark.parametrize(
    ("path", "old", "new", "adds"),
    [
        ("t.py", PY, PY.replace("import add", "import add, sub") + "def test_b():\n    sub()\n", True),
        ("t.py", PY, "# Why.\r\n" + PY.replace("\n", "\r\n"), True),
        ("t.py", PY, PY + "def test_a():\n    pass\n", False),
        ("t.py", PY, PY + "LIMIT = -1\n", False),
        ("t.py", PY, PY + "from other import add\n", False),
        ("t.py", PY, PY.replace("    assert", "    return\n    assert"), False),
        ("t.py", PY, "exit()\n" + PY, False),
        ("t.py", PY, PY + "def (", False),
        (
            "t.js",
            JS,
            JS.replace("  });\n", "  });\n" + JS_NEW).replace("{ add }", "{\n  add,\n  sub,\n}"),
            True,
        ),
        ("t.js", JS, JS.replace("    expect", "    return;\n    expect"), False),
        ("t.js", JS, JS.replace("./app", "./fake"), False),
        ("t.js", JS, JS.replace("toBe(3)", "toBe(-1)"), False),
        (
            "t.go",
            GO,
            GO.replace('"testing"', '(\n\t"os"\n\t"testing"\n)') + "func TestB(t *testing.T) {\n}\n",
            True,
        ),
        ("t.go", GO, GO.replace("\tcheck", "\tt.Skip()\n\tcheck"), False),
    ],
    ids=range(14),
)
def test_new_tests_are_told_from_edits(path, old, new, adds):
    assert only_adds(path, old.encode(), new.encode()) is adds
