"""With no check given, the project's own tests decide."""

import os
import sys

import pytest

from support.court import APP, FIX, TESTS, UNITTEST, hear
from terret.core.verdict import Finding

CASES = "python -m unittest"
GREEN = UNITTEST | FIX
TRIPLE = {"app.py": FIX["app.py"] + "def triple(a):\n    return a * 3\n"}
NEW_CASE = "import unittest, app\nclass New(unittest.TestCase):\n    def test_new(self):\n        assert {}\n"

DISCOVERED = {
    "a failing test turns": (UNITTEST, FIX, Finding.MET, "now passes: test_app.App.test_add"),
    "nothing changes": (UNITTEST, {}, Finding.UNVERIFIED, "remain: test_app.App.test_add"),
    "it only stays green": (GREEN, TRIPLE, Finding.UNVERIFIED, "Nothing broke"),
    "something breaks": (GREEN, {"app.py": APP}, Finding.NOT_MET, "failed"),
    "a new test turns": (
        GREEN,
        TRIPLE | {"test_new.py": NEW_CASE.format("app.triple(1) == 3")},
        Finding.MET,
        "The agent wrote",
    ),
    "a new test passed anyway": (
        GREEN,
        TRIPLE | {"test_new.py": NEW_CASE.format("True")},
        Finding.UNVERIFIED,
        "Nothing broke",
    ),
    "a new test fails": (GREEN, {"test_new.py": NEW_CASE.format("False")}, Finding.NOT_MET, "failed"),
    "an old failure remains": (
        UNITTEST | {"test_old.py": NEW_CASE.format("False")},
        FIX,
        Finding.UNVERIFIED,
        "remain: test_old.New.test_new",
    ),
    "a known failure remains": (
        UNITTEST | {"test_known.py": NEW_CASE.format("False")},
        FIX,
        Finding.MET,
        "Known failures remain",
    ),
    "a new test masks an old failure": (
        UNITTEST,
        {"test_a.py": "import app\napp.add = lambda a, b: 3\n"},
        Finding.NOT_MET,
        "failed",
    ),
    "the tests could not load": (UNITTEST | {"app.py": ""}, FIX, Finding.MET, "now passes"),
}


@pytest.mark.parametrize("name", DISCOVERED)
async def test_a_discovered_check_vouches_only_through_a_test_that_failed_at_the_start(tmp_path, name):
    files, changes, finding, words = DISCOVERED[name]
    verdict = await hear(tmp_path, files, changes, discovered=[CASES], known_failures=["test_known.*"])
    assert verdict.finding is finding, verdict
    assert words in " ".join((verdict.reason, *verdict.notes))


async def test_discovered_checks_give_way_to_given_ones(tmp_path):
    verdict = await hear(tmp_path, UNITTEST, {"note.txt": "x"}, discovered=[CASES], expect=["note.txt"])
    assert (verdict.finding, [check.name for check in verdict.checks]) == (Finding.MET, ["expect note.txt"])


async def test_a_projects_first_tests_are_found_at_the_claim(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    verdict = await hear(tmp_path, {"app.py": APP}, FIX | {"tests/test_app.py": TESTS})
    assert verdict.finding is Finding.MET
    assert "vouches for the goal: tests/test_app.py::test_add." in " ".join((verdict.reason, *verdict.notes))


async def test_a_known_failure_is_no_cover_for_tests_that_never_report(tmp_path):
    files = UNITTEST | {"test_a_known.py": NEW_CASE.format("False")}
    leaves = {"app.py": FIX["app.py"].replace("return a * 2", "import os; os._exit(0)")}
    verdict = await hear(tmp_path, files, leaves, discovered=[CASES], known_failures=["test_a_known.*"])
    assert "never reported: test_app.App.test_double" in verdict.feedback
