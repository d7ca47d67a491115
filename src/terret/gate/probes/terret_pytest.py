"""The pytest plugin through which a check's tests report to the gate. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
import sys
from typing import Any

import pytest

probe: Any = sys.modules["sitecustomize"]
_rootdirs: list[str] = []


def _emit(kind: str, nodeid: str, text: str = "") -> None:
    """Ids start at the workspace, so they do not depend on which folder pytest takes for its root."""
    path, separator, name = nodeid.partition("::")
    file = probe.relative(os.path.normpath(os.path.join(_rootdirs[0], path)))
    probe.emit(kind, file + separator + name, file, text)


class Listener:
    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            _emit("broken" if report.failed else "skipped", report.nodeid, str(report.longrepr))

    def pytest_deselected(self, items: list[Any]) -> None:
        for nodeid in {item.nodeid.partition("::")[0] for item in items}:
            _emit("filtered", nodeid)

    def pytest_collection_finish(self, session: Any) -> None:
        options = vars(session.config.option)
        listing = options.get("collectonly") or options.get("setuponly")
        for item in session.items:
            _emit("filtered" if listing else "planned", item.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        for nodeid in ids:
            _emit("planned", nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            _emit("failed", report.nodeid, str(report.longrepr))
        elif report.skipped:
            # One skipped subtest leaves its test to speak for itself.
            if not hasattr(report, "context"):
                _emit("skipped", report.nodeid)
        elif report.when == "call" and report.passed:
            _emit("passed", report.nodeid)


def _outermost() -> bool:
    return "TERRET_IN_RUNNER" not in os.environ


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(args: list[str]) -> None:
    if _outermost() and not {"--version", "-V", "--help", "-h"} & set(args):
        probe.emit("begin")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    if not _outermost():
        return
    os.environ["TERRET_IN_RUNNER"] = "1"
    os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "").replace("-p terret_pytest", "")
    _rootdirs[:] = [str(getattr(config, "rootpath", None) or config.rootdir)]
    # One file that cannot be imported must not hide how the others stand.
    config.option.continue_on_collection_errors = True
    if os.environ.get("TERRET_EVERY_TEST"):
        config.option.maxfail = 0
    config.pluginmanager.register(Listener(), "terret-listener")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    only = os.environ.get("TERRET_ONLY")
    if only and (config.pluginmanager.has_plugin("terret-listener") or hasattr(config, "workerinput")):
        files = set(only.split("\n"))
        items[:] = [i for i in items if probe.relative(str(getattr(i, "path", None) or i.fspath)) in files]


def pytest_unconfigure(config: Any) -> None:
    listening = config.pluginmanager.has_plugin("terret-listener")
    if not listening and not hasattr(config, "workerinput"):
        return
    from _pytest import outcomes, python, reports, runner

    probe.report_unittest_patches()
    probe.report_patches(pytest, outcomes, python, python.Function, runner, runner.CallInfo)
    probe.report_patches(reports.BaseReport, reports.TestReport)
    for name in vars(config.hook):
        if name.startswith(("pytest_runtest", "pytest_pyfunc", "pytest_collection", "pytest_report_test")):
            for hook in getattr(config.hook, name).get_hookimpls():
                code = getattr(hook.function, "__code__", None)
                if code:
                    probe.emit("meddled", file=probe.relative(code.co_filename), text=f"hooks {name}")
    if listening:
        probe.emit("end")
        os.environ.pop("TERRET_IN_RUNNER", None)
        os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "") + " -p terret_pytest"
