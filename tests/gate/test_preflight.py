import os

import pytest

from support.court import write
from terret.core.contract import Acceptance, Contract, SchemaCheck
from terret.core.errors import UsageError
from terret.gate.preflight import preflight


def schema(text):
    return {"schemas": (SchemaCheck(artifact=None, schema=text),)}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"checks": ("A=1 no-such-runner -q",)}, "no-such-runner is not on PATH. Install it"),
        ({"checks": ("own-runner",)}, "Write it as .venv/bin/own-runner"),
        ({"checks": ("echo 'open",)}, "not valid shell"),
        ({"checks": (" ",)}, "empty"),
        ({"expect": ("../out.txt",)}, "not inside"),
        ({"hidden": ("{}/absent",)}, "cannot be read"),
        ({"hidden": ("{}/work/test_a.py",)}, "in the workspace"),
        ({"hidden": ("{}/notes",)}, "holds no test"),
        (schema("{"), "not valid"),
        (schema('{"type": "thing"}'), "not valid: .*, at /type"),
        (schema('{"$ref": "file:///schema.json"}'), "only references inside"),
    ],
)
def test_what_surely_cannot_be_checked_is_refused_with_the_fix(tmp_path, fields, said):
    write(tmp_path, {"work/.venv/bin/own-runner": "", "work/test_a.py": "", "notes/a.txt": ""})
    fields = fields | {"hidden": tuple(path.format(tmp_path) for path in fields.get("hidden", ()))}
    with pytest.raises(UsageError, match=said):
        preflight(Contract(goal="Work", acceptance=Acceptance(**fields)), tmp_path / "work", os.environ)


@pytest.mark.parametrize(
    "check",
    [
        "./not-yet.sh",
        "./run_tests.sh",
        "cd a && later",
        ". env/bin/activate; tool",
        "PATH=bin:$PATH tool",
        "for f in *; do true; done",
        "[[ -f a ]]",
        "$TOOL x",
        "f() { true; }; f",
        "2>/dev/null true",
        "env -i true",
        "# why\ntrue",
    ],
)
def test_what_may_yet_work_goes_through(tmp_path, check):
    assert (
        preflight(
            Contract(goal="Write run_tests.sh", acceptance=Acceptance(checks=(check,))), tmp_path, os.environ
        )
        is None
    )


def test_a_judging_script_that_is_missing_or_not_executable_is_refused(tmp_path):
    contract = Contract(goal="Fix the bug", acceptance=Acceptance(checks=("./check.sh --all",)))
    with pytest.raises(UsageError, match="Correct the path"):
        preflight(contract, tmp_path, os.environ)
    (tmp_path / "check.sh").write_text("true")
    with pytest.raises(UsageError, match="Make it executable"):
        preflight(contract, tmp_path, os.environ)
    (tmp_path / "check.sh").chmod(0o755)
    assert preflight(contract, tmp_path, os.environ) is None
