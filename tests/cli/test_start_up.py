import subprocess
import sys

HEAVY = (
    "tree_sitter",
    "jsonschema_rs",
    "pydantic",
    "genai_prices",
    "numpy",
    "charset_normalizer",
    "pathspec",
)


def test_starting_a_run_imports_no_heavy_library_and_not_the_gates_hearing():
    code = "import sys, terret.cli.main, terret.cli.commands.driving; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "terret.engine.engine" in loaded
    assert loaded & {*HEAVY, "terret.gate.hearing", "terret.workspace.sandbox.runner"} == set()
