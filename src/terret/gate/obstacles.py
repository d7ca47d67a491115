"""Tells a check that the machine stops from one that the work fails.

Only what stops the starting files in the same way can be the machine's fault.
"""

import re

from terret.gate.bench import Run

_NOT_INSTALLED = re.compile(
    r"(?m)\d: ([\w.+-]+): (?:command )?not found\s*$|^make.*?: ([\w.+-]+): No such file"
    r"|python[\d.]*: No module named '?(pytest|mypy|ruff|black|flake8|pylint|coverage|tox|nox)'?\s*$"
    r"|: (\S*(?:venv/bin|node_modules/\.bin)/[\w.-]+): (?:No such file|not found)"
)
_REFUSED = re.compile(
    r"(?i)denied|not permitted|refused|read-only|unreachable|forbidden|resol(?:ve|ution)|proxy|connect"
    r"|environ|EACCES|EROFS"
)


def missing_program(run: Run) -> str:
    found = _NOT_INSTALLED.search(run.output) if run.failures() and not run.report.runners else None
    return next(filter(None, found.groups())) if found else ""


def missing_grants(run: Run) -> tuple[str, ...]:
    """The sandbox's hints, unless some test failed for another reason."""
    failures = run.failures().values()
    explained = not run.report.runners or all(_REFUSED.search(case.text) for case in failures)
    return run.hints if failures and explained else ()
