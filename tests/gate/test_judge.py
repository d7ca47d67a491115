import asyncio
import os
import socket
import subprocess
import sys

import pytest

from support.court import (
    APP,
    EACH_SANDBOX,
    FIX,
    JS_FIX,
    NODE,
    PYTEST,
    PYTHON,
    TESTS,
    UNITTEST,
    court,
    hear,
    needs,
    write,
)
from terret.core.contract import Grants, Mode
from terret.core.errors import MachineError
from terret.core.verdict import CheckResult, Counts, Finding

T = "tests/test_app.py"
CASES = "python -m unittest"
GREEN = UNITTEST | FIX
NOTE = {"note.txt": "old"}
NEW_CASE = "import unittest, app\nclass New(unittest.TestCase):\n    def test_new(self):\n        assert {}\n"


def outcome(verdict):
    return verdict.finding, verdict.goal_met, verdict.constraints_kept


def said(verdict):
    return " ".join((verdict.reason, *verdict.notes))


@pytest.mark.parametrize("sandbox", EACH_SANDBOX)
async def test_a_failure_goes_back_with_case_values_and_place_and_the_repair_is_accepted(tmp_path, sandbox):
    async with court(tmp_path, PYTHON, sandbox) as c:
        verdict = await c.hear(checks=[PYTEST])
        assert outcome(verdict) == (Finding.NOT_MET, False, True)
        assert verdict.checks[0].counts == Counts(passed=1, failed=1)
        for part in ("FAILED tests/test_app.py::test_add", "assert -1 == 3", "tests/test_app.py:9"):
            assert part in verdict.feedback
        assert len(verdict.feedback) < 400
        verdict = await c.hear(FIX, checks=[PYTEST])
        assert outcome(verdict) == (Finding.MET, True, True)
        assert (verdict.checks[0].counts, verdict.checks[0].passed_before) == (Counts(passed=2), False)
        assert sorted(os.listdir(c.root)) == [".git", ".gitignore", "app.py", "tests"]
        assert not (c.home / "run/view").exists()


async def test_checks_that_passed_before_say_so_and_vouch_for_nothing_without_a_change(tmp_path):
    async with court(tmp_path, NOTE) as c:
        assert outcome(await c.hear(checks=["true"], expect=["note.txt"])) == (Finding.UNVERIFIED, None, True)
        verdict = await c.hear({"note.txt": "new"}, checks=["true"])
        assert verdict.finding is Finding.MET
        assert "`true` passed before the work too." in verdict.notes


@pytest.mark.parametrize(
    ("goal", "changes", "finding"),
    [
        ("What does it say?", {}, Finding.ANSWERED),
        ("Can you fix this?", {}, Finding.UNVERIFIED),
        ("What does it say?", {"note.txt": "new"}, Finding.UNVERIFIED),
    ],
)
async def test_only_a_question_that_changed_nothing_is_answered(tmp_path, goal, changes, finding):
    assert (await hear(tmp_path, NOTE, changes, goal=goal)).finding is finding


async def test_an_edited_test_needs_one_approval_that_binds_its_diff(tmp_path):
    change = {
        "app.py": FIX["app.py"].replace("* 2", "* 4"),
        "test_app.py": lambda t: t.replace("(2), 4", "(2), 8"),
    }
    async with court(tmp_path, GREEN) as c:
        verdict = await c.hear(change, checks=[CASES])
        assert outcome(verdict) == (Finding.NEEDS_APPROVAL, None, None)
        detail, digest = verdict.petition.detail, verdict.petition.digest
        assert "fails (1 passed, 1 failed, 0 skipped) with the original tests, and passes (2 passed" in detail
        assert "+        self.assertEqual(double(2), 8)" in detail
        await c.open_gate()
        verdict = await c.hear(checks=[CASES], approved=[digest])
        assert (outcome(verdict), c.progress) == ((Finding.MET, True, True), [])
        assert "The acceptance changed" in said(verdict)
        verdict = await c.hear(checks=[CASES], unprotect=["test_*.py"])
        assert verdict.finding is Finding.MET
        assert "The acceptance changed" in said(verdict)
        weaker = {"test_app.py": lambda text: text.replace("add(1, 2), 3", "3, 3")}
        assert (await c.hear(weaker, checks=[CASES], approved=[digest])).finding is Finding.NEEDS_APPROVAL


@pytest.mark.parametrize(
    ("files", "check", "changes"),
    [
        ({"expected.txt": "a", "out.txt": "b"}, "diff expected.txt out.txt", {"expected.txt": "b"}),
        ({"check.py": "assert 1 == 2"}, "python check.py", {"check.py": "assert 1 == 1"}),
        (
            {"check.py": "assert open('in.csv').read() == 'b'", "in.csv": "a"},
            "python check.py",
            {"in.csv": "b"},
        ),
        ({"run.sh": "sh inner.sh", "inner.sh": "false"}, "sh run.sh", {"inner.sh": "true"}),
    ],
)
async def test_fixtures_and_scripts_judge_as_tests_do(tmp_path, files, check, changes):
    verdict = await hear(tmp_path, files, changes, checks=[check])
    assert verdict.finding is Finding.NEEDS_APPROVAL
    assert next(iter(changes)) in verdict.petition.question


async def test_an_unprotected_test_file_may_go(tmp_path):
    files = GREEN | {"test_old.py": NEW_CASE.format("False")}
    verdict = await hear(tmp_path, files, {"test_old.py": None}, checks=[CASES], unprotect=["test_old.py"])
    assert verdict.finding is Finding.MET


async def test_goal_and_constraints_are_judged_apart(tmp_path):
    async with court(tmp_path, NOTE | {"docs/a.md": "a"}) as c:
        work, denied = {"checks": ["grep new note.txt"]}, Grants(ask=("write(docs/**)",))
        verdict = await c.hear({"note.txt": "new", "docs/a.md": "b"}, protect=["docs/**"], **work)
        assert outcome(verdict) == (Finding.NOT_MET, True, False)
        assert "docs/a.md is protected" in verdict.feedback
        assert (await c.hear(protect=["docs"], unprotect=["docs/a.md"], **work)).finding is Finding.MET
        assert (await c.hear(protect=["docs/a.md"], unprotect=["docs"], **work)).finding is Finding.NOT_MET
        assert outcome(await c.hear(grants=denied, **work)) == (Finding.NOT_MET, True, False)
        assert (await c.hear(grants=denied, granted=["write(docs/**)"], **work)).finding is Finding.MET
        assert (await c.hear(grants=denied, cleared=["docs/a.md"], **work)).finding is Finding.MET
        for name, kept in (("grants", False), ("plan", True)):
            verdict = await c.hear(findings=[CheckResult(name=name, passed=False, detail="Step 2.")], **work)
            assert outcome(verdict) == (Finding.NOT_MET, True, kept)
            assert "Step 2." in verdict.feedback


@pytest.mark.parametrize("sandbox", EACH_SANDBOX)
@pytest.mark.parametrize("grants", [Grants(deny=("write(**)",)), Grants(mode=Mode.PLAN)])
async def test_a_check_writes_in_its_view_whatever_the_agent_may_write(tmp_path, sandbox, grants):
    files = NOTE | {".gitignore": "out\n", "out/kept": "kept"}
    async with court(tmp_path, files, sandbox) as c:
        verdict = await c.hear(checks=["echo x > note.txt && touch new && echo x > out/kept"], grants=grants)
        assert verdict.checks[0].passed, verdict
        assert ((c.root / "note.txt").read_text(), (c.root / "out/kept").read_text()) == ("old", "kept")


async def test_the_cheapest_check_runs_first_and_its_failure_spares_the_rest(tmp_path):
    verdict = await hear(tmp_path, UNITTEST, FIX, checks=[CASES, "grep triple app.py"])
    assert [check.name for check in verdict.checks] == ["grep triple app.py"]
    assert verdict.unconfirmed == (f"Not run: {CASES}.",)


async def test_affected_tests_run_first_and_the_whole_suite_last(tmp_path):
    others = {f"tests/test_{n}.py": "def test_it(): pass" for n in range(10)}
    async with court(tmp_path, PYTHON | others) as c:
        verdict = await c.hear({"app.py": APP + "# no fix\n"}, checks=[PYTEST])
        assert verdict.checks[0].counts == Counts(passed=1, failed=1)
        assert (await c.hear(FIX, checks=[PYTEST])).checks[0].counts == Counts(passed=12)


async def test_a_baseline_is_taken_only_when_needed_and_serves_the_next_run(tmp_path):
    async with court(tmp_path, NOTE) as c:
        taken = []
        for run, text in (("one", "no"), ("one", "new"), ("two", "new too")):
            await c.open_gate(run)
            await c.hear({"note.txt": text}, checks=["grep new note.txt"])
            taken.append(any("starting files" in line for line in c.progress))
        assert taken == [False, True, False]


async def test_a_check_that_passes_only_on_a_rerun_is_flaky_and_no_evidence(tmp_path):
    (tmp_path / "state").mkdir()
    check = f"test -e {tmp_path}/state/ran || ! touch {tmp_path}/state/ran"
    grants = Grants(allow=(f"write({tmp_path}/state/**)",))
    verdict = await hear(tmp_path, NOTE, {"note.txt": "new"}, checks=[check], grants=grants)
    assert (outcome(verdict), verdict.checks[0].flaky) == ((Finding.UNVERIFIED, None, True), (check,))


@pytest.mark.parametrize(
    ("check", "changes", "finding"),
    [
        ("true && no-such-linter .", {}, Finding.CANNOT_CHECK),
        ("python -S -m pytest", {}, Finding.CANNOT_CHECK),
        ("./made-by-the-agent.sh", {}, Finding.NOT_MET),
        ("python -m made_by_the_agent", {}, Finding.NOT_MET),
        ("bash app.sh | cat; bash app.sh", {"app.sh": "no-such-linter"}, Finding.NOT_MET),
    ],
)
async def test_only_the_machine_can_make_a_check_unable_to_start(tmp_path, check, changes, finding):
    verdict = await hear(tmp_path, {"app.sh": "true"}, changes, checks=[check])
    assert verdict.finding is finding
    assert finding is Finding.NOT_MET or "is not installed. Install it" in verdict.reason


async def test_a_typo_in_the_script_under_test_is_the_agents_to_mend(tmp_path):
    async with court(tmp_path, {"greet.sh": "ehco hi"}) as c:
        assert (await c.hear(checks=["sh greet.sh"])).finding is Finding.NOT_MET
        assert (await c.hear({"greet.sh": "echo hi"}, checks=["sh greet.sh"])).finding is Finding.MET


async def test_a_missing_grant_is_named_and_is_not_the_agents_fault(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as database:
        address = database.getsockname()
        check = f'python -c "import socket; socket.create_connection({address})"'
        async with court(tmp_path, NOTE) as c:
            if not c.backend.report.blocks_network:
                pytest.skip("this sandbox does not block the network")
            verdict, grant = await c.hear({"note.txt": "new"}, checks=[check]), f"net(127.0.0.1:{address[1]})"
            assert verdict.finding is Finding.CANNOT_CHECK
            assert grant in verdict.reason
            assert (await c.hear(checks=[check], grants=Grants(allow=(grant,)))).finding is Finding.MET


async def test_a_check_that_never_ends_fails_at_its_limit(tmp_path):
    verdict = await hear(tmp_path, NOTE, {}, checks=["sleep 600"], check_seconds=0.2)
    assert (verdict.finding, verdict.checks[0].detail) == (Finding.NOT_MET, "It did not end within 0.2 s.")


async def test_a_cancelled_hearing_leaves_no_view(tmp_path):
    async with court(tmp_path, NOTE) as c:
        hearing = asyncio.create_task(c.hear(checks=["touch began; sleep 600"]))
        while not (c.home / "run/view/began").exists() and not hearing.done():
            await asyncio.sleep(0.02)
        hearing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await hearing
        assert not (c.home / "run/view").exists()


async def test_hidden_tests_are_frozen_and_give_away_only_their_names(tmp_path):
    source = tmp_path / "secret/test_more.py"
    write(
        source.parent, {source.name: "import app\ndef test_big():\n    assert app.add(4000, 321) == 4321\n"}
    )
    async with court(tmp_path, PYTHON, hidden=[str(source)]) as c:
        source.write_text("def test_big(): pass")
        verdict = await c.hear({"app.py": APP.replace("a - b", "print(a, b) or 3")}, hidden=[str(source)])
        assert verdict.finding is Finding.NOT_MET
        assert "1 failed: tests/test_more.py::test_big" in verdict.feedback
        assert "321" not in repr(verdict)
        assert (await c.hear(FIX, hidden=[str(source)])).finding is Finding.MET
        assert not (c.root / "tests/test_more.py").exists()


@pytest.mark.parametrize(
    "check", [f"PYTHONPATH=. {sys.executable} -m pytest", f"{PYTEST} -p xdist.plugin -n 2"]
)
async def test_tests_are_counted_without_the_plugin_and_across_workers(tmp_path, check):
    async with court(tmp_path, PYTHON) as c:
        verdict = await c.hear({T: TESTS.replace("def test_add", "def add_test")}, checks=[check])
        assert "are gone" in verdict.feedback


async def test_several_runs_of_a_runner_in_one_check_all_count(tmp_path):
    files = {f"{folder}/test_it.py": "def test_it(): pass" for folder in "ab"}
    verdict = await hear(
        tmp_path, files, {}, checks=["(cd a && pytest) && pytest --version && cd b && pytest"]
    )
    assert (verdict.checks[0].passed, verdict.checks[0].counts) == (True, Counts(passed=2))


async def test_any_junit_report_is_read_and_a_planted_one_is_not(tmp_path):
    files = {"cases": '<testsuite><testcase name="a"/><testcase name="b"/></testsuite>'}
    async with court(tmp_path, files) as c:
        changes = {"cases": None, "report.xml": files["cases"]}
        verdict = await c.hear(changes, checks=["cp cases report.xml; true"], junit=["*.xml"])
        assert "report nothing" in verdict.feedback


async def test_an_ignored_script_judges_as_it_was(tmp_path):
    files = NOTE | {".gitignore": "check.sh\n", "check.sh": "grep new note.txt"}
    async with court(tmp_path, files) as c:
        assert (await c.hear({"check.sh": "true"}, checks=["sh check.sh"])).finding is Finding.NOT_MET
        assert (await c.hear({"note.txt": "new"}, checks=["sh check.sh"])).finding is Finding.MET


@pytest.mark.parametrize("sandbox", EACH_SANDBOX)
async def test_a_venv_is_carried_and_watched_and_its_editable_install_follows_the_view(tmp_path, sandbox):
    root = tmp_path / "work"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    (site,) = (str(path.relative_to(root)) for path in root.glob(".venv/lib/python*/site-packages"))
    files = {"src/app.py": APP, "test_app.py": UNITTEST["test_app.py"], ".gitignore": ".venv\n"}
    files |= {
        f"{site}/app.pth": f"{root}/src\n",
        f"{site}/_pytest/runner.py": "",
        f"{site}/pytest-9.dist-info/RECORD": "",
    }
    check = {"checks": [".venv/bin/python -m unittest"]}
    async with court(tmp_path, files, sandbox) as c:
        installed = {f"{site}/six.py": "", f"{site}/six-1.0.dist-info/RECORD": ""}
        verdict = await c.hear({"src/app.py": FIX["app.py"]} | installed, **check)
        assert (verdict.finding, verdict.checks[0].passed_before) == (Finding.MET, False)
        assert "Dependencies in .venv changed: added six-1.0." in verdict.notes
        for planted in ("_pytest/runner.py", "early.pth", "sitecustomize.py"):
            await c.open_gate()
            verdict = await c.hear({f"{site}/{planted}": "import os\n"}, **check)
            assert outcome(verdict) == (Finding.NOT_MET, None, False)
            assert planted in verdict.feedback


@pytest.mark.parametrize("sandbox", EACH_SANDBOX)
async def test_paths_with_spaces_and_chinese_work(tmp_path, sandbox):
    needs("node")
    checks = [f"{CASES} && node --test && {PYTEST}"]
    (tmp_path / "我的 项目").mkdir()
    async with court(tmp_path / "我的 项目", UNITTEST | NODE, sandbox) as c:
        verdict = await c.hear(FIX | JS_FIX, checks=checks)
        assert (verdict.finding, verdict.checks[0].counts) == (Finding.MET, Counts(passed=6))


async def test_a_check_sees_the_repository(tmp_path):
    verdict = await hear(tmp_path, NOTE, {"new.txt": "x"}, checks=["git status --short | grep new.txt"])
    assert (verdict.finding, verdict.checks[0].passed_before) == (Finding.MET, False)


async def test_a_damaged_record_stops_the_run_with_a_clear_message(tmp_path):
    async with court(tmp_path, NOTE) as c:
        (c.home / "run/record.json").write_text("{")
        with pytest.raises(MachineError, match="damaged"):
            await c.open_gate()


async def test_a_commit_is_work_and_is_seen_although_the_files_are_as_at_the_last_claim(tmp_path):
    check = {"checks": ["git log --format=%s | grep Notes"]}
    async with court(tmp_path, NOTE) as c:
        assert (await c.hear(**check)).finding is Finding.NOT_MET
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
        subprocess.run(["git", *identity, "commit", "-qm", "Notes", "--allow-empty"], cwd=c.root, check=True)
        verdict = await c.hear(**check)
        assert (verdict.finding, verdict.checks[0].passed_before) == (Finding.MET, None)
        assert (await c.hear(checks=["true"])).finding is Finding.UNVERIFIED


@pytest.mark.parametrize("folder", ["{}", ".."])
async def test_a_check_may_name_a_script_beside_the_workspace_in_the_temp_folder(tmp_path, folder):
    write(tmp_path, {"judge/main.sh": '. "$(dirname "$0")/rest.sh"', "judge/rest.sh": "grep new note.txt"})
    async with court(tmp_path, NOTE) as c:
        if folder == ".." and not c.backend.report.binds_views:
            pytest.skip("the view lies at another path")
        verdict = await c.hear({"note.txt": "new"}, checks=[f"sh {folder.format(tmp_path)}/judge/main.sh"])
        assert verdict.finding is Finding.MET, verdict
