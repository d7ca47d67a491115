"""Loaded into every Python that a check starts, so that its tests report to the gate.

It runs in the project's interpreter, which may be old: it keeps to the standard library and to Python 3.7.
"""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
REPORTS = os.path.join(os.path.dirname(HERE), "reports")
VIEW = os.environ.get("TERRET_VIEW", "")
# Tests may start runners of their own, and expect those to fail.
NESTED = "TERRET_IN_RUNNER" in os.environ
PID = os.getpid()
_REPORT = os.path.join(REPORTS, f"{PID}-{os.urandom(4).hex()}.events")
_open, _write, _close, _exit = os.open, os.write, os.close, os._exit
_realpath = os.path.realpath
_files: dict[str, str] = {}  # of each unittest case
_quote: Callable[[str], str] = __import__("_json").encode_basestring_ascii


def emit(kind: str, test: str = "", file: str = "", text: str = "") -> None:
    """Uses nothing that a test is likely to have mocked."""
    text = text if len(text) < 8000 else text[:4000] + "\n...\n" + text[-4000:]
    fields = (field.encode("utf-8", "replace").decode() for field in (kind, test, file, text))
    descriptor = _open(_REPORT, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    _write(descriptor, ("[" + ",".join(map(_quote, fields)) + "]\n").encode())
    _close(descriptor)


def relative(path: str) -> str:
    for form in (path, _realpath(path)):
        if form.startswith(VIEW + os.sep):
            return form[len(VIEW) + 1 :]
    return path


def report_patches(*owners: Any) -> None:
    """Name the project's files whose code stands in for a part of the runner."""
    import types

    for owner in owners:
        for name, value in list(vars(owner).items()):
            if isinstance(value, (classmethod, staticmethod)):
                value = value.__func__
            elif isinstance(value, property):
                value = value.fget
            if isinstance(value, types.FunctionType):
                file = relative(value.__code__.co_filename)
                if not os.path.isabs(file) and "site-packages" not in file and not file.startswith("<"):
                    emit("meddled", file=file, text=f"replaces {owner.__name__}.{name}")


def report_unittest_patches() -> None:
    unittest = sys.modules.get("unittest")
    if unittest:
        report_patches(unittest, unittest.TestCase, unittest.TestResult, unittest.TestSuite)
        report_patches(unittest.TextTestResult, unittest.TestLoader, unittest.case._Outcome)


def _each(suite: Any) -> Iterator[Any]:
    for test in suite if hasattr(suite, "__iter__") else ():
        yield from _each(test)
    if hasattr(suite, "id"):
        yield suite


def _report_case(kind: str, test: Any, text: str = "") -> None:
    test = getattr(test, "test_case", test)  # a subtest stands for its test
    if type(test).__module__ == "unittest.loader":  # the stand-in for a module that did not load
        file = test._testMethodName.replace(".", "/") + ".py"
        if kind != "planned":
            emit("broken" if kind == "failed" else kind, file, file, text)
    elif type(test).__name__ == "_ErrorHolder":  # such as "setUpClass (module.Class)", for all its tests
        owner = test.id().partition("(")[2].rstrip(")") + "."
        for name, file in _files.items():
            if name.startswith(owner):
                emit(kind, name, file, text)
    else:
        module = sys.modules.get(type(test).__module__)
        file = _files.setdefault(test.id(), relative(getattr(module, "__file__", None) or ""))
        emit(kind, test.id(), file, text)


def _listen(result: Any, method: str, kind: str) -> None:
    original = getattr(result, method)

    def listener(test: Any, *rest: Any) -> Any:
        if kind != "failed":
            _report_case(kind, test)
        elif not rest:
            _report_case(kind, test, "unexpected success")
        elif rest[-1] is not None:  # None is a subtest that passed
            _report_case(kind, test, result._exc_info_to_string(rest[-1], test))
        return original(test, *rest)

    setattr(result, method, listener)


def _watch_unittest(unittest: Any) -> None:
    run = unittest.TextTestRunner.run

    def watched_run(self: Any, suite: Any) -> Any:
        if "TERRET_IN_RUNNER" in os.environ:
            return run(self, suite)
        make_result = self._makeResult

        def watched_result() -> Any:
            result = make_result()
            _listen(result, "addSuccess", "passed")
            for method in ("addSkip", "addExpectedFailure"):
                _listen(result, method, "skipped")
            for method in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
                _listen(result, method, "failed")
            return result

        self._makeResult = watched_result
        os.environ["TERRET_IN_RUNNER"] = "1"
        emit("begin")
        for test in _each(suite):
            _report_case("planned", test)
        try:
            result = run(self, suite)
        finally:
            os.environ.pop("TERRET_IN_RUNNER", None)
            del self._makeResult
        report_unittest_patches()
        emit("end")
        return result

    unittest.TextTestRunner.run = watched_run


def _watch_pytest(_: Any) -> None:
    """The plugin takes over from the JUnit option, which serves where this file is not loaded."""
    options = os.environ.get("PYTEST_ADDOPTS", "")
    junit = os.environ.get("TERRET_JUNIT_OPTION")
    if junit:
        os.environ["PYTEST_ADDOPTS"] = options.replace(junit, "-p terret_pytest")


class _AfterImport:
    """Calls back once a module has loaded, so that other programs pay nothing for it."""

    def __init__(self, callbacks: dict[str, Callable[[Any], None]]) -> None:
        self.callbacks = callbacks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in self.callbacks else None
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_and_call_back(module: Any) -> None:
                execute(module)
                if name == "_pytest" or hasattr(module, "TextTestRunner"):
                    self.callbacks[name](module)

            vars(spec.loader)["exec_module"] = execute_and_call_back
        return spec


def _report_exit(frame: Any) -> None:
    if os.getpid() == PID:
        emit("meddled", file=relative(frame.f_code.co_filename), text="ends the process before the checks do")


def _watch_exits() -> None:
    """A script of plain assertions has no report, so a clean exit from the code under test must show."""
    plain_import = builtins.__import__

    def watched_import(*arguments: Any, **options: Any) -> Any:
        try:
            return plain_import(*arguments, **options)
        except SystemExit as stop:
            trace = stop.__traceback__
            while trace and not stop.code:
                _report_exit(trace.tb_frame)
                trace = trace.tb_next
            raise

    def watched_exit(status: int) -> None:
        if not status:
            _report_exit(sys._getframe(1))
        _exit(status)

    builtins.__import__ = watched_import
    vars(os)["_exit"] = watched_exit


def _start() -> None:
    sys.meta_path.insert(0, _AfterImport({"unittest": _watch_unittest, "_pytest": _watch_pytest}))
    script = getattr(sys, "argv", [""])[0]
    judges = os.environ.get("TERRET_JUDGES", "").split("\n")
    judging = script == "-c" or (script == "-m" and "unittest" in getattr(sys, "orig_argv", ()))
    if not NESTED and (judging or (script and relative(os.path.abspath(script)) in judges)):
        _watch_exits()
    # This file hides any other of its name, and that one must still run.
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [p for p in sys.path if p != HERE])
    if spec and spec.loader and os.path.basename(os.path.dirname(spec.origin or "")) != "probes":
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if VIEW and os.path.isdir(REPORTS):
    _start()
