"""Finds what an exit code hides: tests that are gone, newly skipped or never reported."""

import re
from collections import Counter
from fnmatch import fnmatchcase

from terret.core.contract import Acceptance
from terret.gate.bench import Check, Run
from terret.gate.excerpts import listed
from terret.gate.frozen import Frozen, is_unprotected
from terret.gate.reports import Case, Report, State
from terret.gate.roles import Role, role_by_name

_DECLARES_TESTS = re.compile(r"(?m)^\s*(?:async )?def test|\b(?:test|it)(?:\.\w+)*\s*\(")
_MAY_SKIP = re.compile(r"(?i)skip|xfail|expectedFailure|todo|\bx(?:it|describe|test)\b|\.only|runIf")
_SKIPS = re.compile(
    r"SkipTest|skipTest|Skipped|XFailed|(?:pytest|outcomes)\W+(?:import\W+)?(?:importor)?(?:skip|xfail)"
)


def family(test: str) -> str:
    """A test without its parameters, which may be drawn from the code or differ from run to run."""
    return re.sub(r"(?s)\[.*\]$", "", test)


def is_known(test: str, globs: tuple[str, ...]) -> bool:
    names = {test, family(test), test.partition("::")[0], test.rpartition("::")[2]}
    return any(name == glob or fnmatchcase(name, glob) for glob in globs for name in names)


def same_file(one: str, other: str) -> bool:
    """unittest knows a module that did not load by its name alone."""
    return bool(one and other) and (f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}"))


class Gaps:
    def __init__(self, frozen: Frozen, acceptance: Acceptance, check: Check) -> None:
        self._frozen = frozen
        self._acceptance = acceptance
        self._check = check

    def _listed(self, tests: list[str]) -> str:
        return listed(dict.fromkeys(map(family, tests)) if self._check.hidden else tests)

    def within(self, run: Run, baseline: Run) -> list[str]:
        """What shows in one run alone."""
        report, found = run.report, []
        # A run that fails may stop early, but no earlier than it did at the start.
        excusing = baseline.report if run.failures() else Report()
        if silent := sorted(set(report.having(State.SILENT)) - set(excusing.having(State.SILENT))):
            found.append(f"These tests were never reported: {self._listed(silent)}.")
        elif report.unfinished > excusing.unfinished:
            found.append("The test runner ended before it had finished its report.")
        idle = report.having(State.SKIPPED) and not report.having(State.PASSED)
        if idle and baseline.failures() and not run.failures():
            found.append("No test passed: all were skipped.")
        for file, deed in report.meddling.items():
            excused = file in baseline.report.meddling or is_unprotected(file, self._acceptance)
            if file in self._frozen.work and file not in self._frozen.own_judges and not excused:
                found.append(f"Code in {file} {deed}.")
        altered = {each.path for each in self._frozen.alterations}
        for file in run.rewrote:
            if role_by_name(file) is not Role.FIXTURE and file not in {*baseline.rewrote, *altered}:
                found.append(f"{file} was rewritten while the check ran.")
        return found

    async def against(self, run: Run, reference: Run) -> list[str]:
        """What `reference` reported and `run` does not."""
        now, before = run.report, reference.report
        if before.runners and not now.runners:
            return ["The tests reported on the original files, and now report nothing."]
        sizes = Counter(map(family, now.cases))
        sizes.subtract(map(family, before.cases))
        # A file that does not load hides its tests, and is a failure in its own right.
        files = {case.file for case in now.cases.values()} | now.filtered
        broken = {now.cases[test].file for test in now.having(State.BROKEN)}
        gone, skipped = [], []
        for test, case in before.cases.items():
            current = now.cases.get(test)
            if current is None:
                if case.state in (State.BROKEN, State.SCRIPT) or test == case.file:
                    absent = not any(same_file(case.file, file) for file in files) if case.file else not files
                    missing = absent and (case.state is not State.BROKEN or await self._declares_tests(case))
                else:
                    opened = case.state is State.SKIPPED and any(
                        t.startswith(f"{test} > ") for t in now.cases
                    )
                    missing = sizes[family(test)] < 0 and not opened
                if missing and "" not in broken and not any(same_file(case.file, file) for file in broken):
                    gone.append(test)
            elif current.state is State.SKIPPED and case.state is not State.SKIPPED:
                unknown = case.state in (State.SILENT, State.BROKEN)
                if not (unknown and await self._is_own_skip(current)):
                    skipped.append(test)
            elif current.state is State.SCRIPT and case.failed and await self._declares_tests(case):
                gone.append(test)
        found = []
        for label, tests in (("gone", gone), ("newly skipped", skipped)):
            if held := [test for test in tests if not await self._is_granted(test, before)]:
                found.append(f"These tests are {label}: {self._listed(held)}.")
        return found

    async def unexplained_skips(self, original: Run, baseline: Run) -> list[str]:
        """Tests that could not even be listed at the start may be skipped only by their own wish."""
        tests = [
            test
            for test in original.report.having(State.SKIPPED)
            if test not in baseline.report.cases and not await self._is_own_skip(original.report.cases[test])
        ]
        held = [test for test in tests if not await self._is_granted(test, original.report)]
        return [f"These tests are newly skipped: {self._listed(held)}."] if held else []

    async def _source(self, case: Case) -> str | None:
        for place, copy in self._check.hidden:
            if same_file(place, case.file):
                with open(copy, errors="replace") as file:
                    return file.read()
        files = self._frozen.files
        path = case.file if case.file in files else next((f for f in files if same_file(f, case.file)), None)
        return await self._frozen.before(path) if path else None

    async def _declares_tests(self, case: Case) -> bool:
        source = await self._source(case)
        return source is None or bool(_DECLARES_TESTS.search(source))

    async def _is_own_skip(self, case: Case) -> bool:
        frozen = self._frozen
        for path in frozen.work:
            if path.endswith(".py") and path not in frozen.own_judges:
                old, new = await frozen.before(path), await frozen.after(path)
                if len(_SKIPS.findall(new)) > len(_SKIPS.findall(old)):
                    return False
        source = await self._source(case)
        if source is None or _MAY_SKIP.search(source) or "parametrize" in source:
            return True
        support = (path for path in frozen.files if path.endswith("conftest.py"))
        return any([_MAY_SKIP.search(await frozen.before(path)) for path in support])

    async def _is_granted(self, test: str, report: Report) -> bool:
        """Whether the test lives in a file that the user unprotected, and that did change."""
        name = re.split(r"::| > |\.", family(test))[-1].partition("/")[0]
        for each in self._frozen.alterations:
            if each.granted and each.role is Role.TEST:
                file = report.cases[test].file
                if same_file(each.path, file):
                    return True
                if not file.endswith((".py", "js", "ts")) and name in await self._frozen.before(each.path):
                    return True
        return False
