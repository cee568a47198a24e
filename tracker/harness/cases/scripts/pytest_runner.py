"""Runs one file under pytest, in this process, and tells the script of each test."""

import inspect
import sys
import unittest
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import pytest

from tracker.harness.cases.scripts.after_import import Replacements
from tracker.harness.cases.scripts.program import ScriptError
from tracker.harness.cases.scripts.pytest_names import RunningTest

VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")
_SOUGHT_IN_EACH_FOLDER = (
    *("conftest.py", "__init__.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg", "setup.py"),
)
# The project's settings may ask for other processes, for an early end, or for a debugger.
_FORCED_OPTIONS: dict[str, Any] = {
    "numprocesses": 0,
    "dist": "no",
    "forked": False,
    "maxfail": 0,
    "usepdb": False,
}
# These would end a test while it waits for its turn, run it twice, or give each process another order.
_BLOCKED_PLUGINS = ("timeout", "rerunfailures", "randomly", "random_order")

Hook = Generator[None, Any, None]


class Listener(Protocol):
    replacements: Replacements

    def begin_test(self, test: RunningTest) -> None: ...

    def end_test(self, error: Exception | None) -> None: ...

    def keep_set_up(self) -> None: ...


def settings_files(file: Path, root: Path) -> Iterator[Path]:
    """Those that would change how the file runs, whether or not they exist now."""
    for folder in file.parents:
        if folder.is_relative_to(root):
            yield from (folder / name for name in _SOUGHT_IN_EACH_FOLDER)


def run_tests(file: Path, args: Sequence[str], listener: Listener) -> None:
    """Raises what keeps the file as a whole from running. A test's own failure is its case's."""
    plugin = _Plugin(listener)
    # Captured output would be lost from the log if the process died.
    sys.argv[:] = ["pytest", str(file), "--tb=short", *args, "--capture=no"]
    code = pytest.main(sys.argv[1:], plugins=[plugin])
    if plugin.collection_error:
        raise plugin.collection_error
    if code == pytest.ExitCode.NO_TESTS_COLLECTED:
        if plugin.has_deselected:  # one table's `args` serve many files
            raise unittest.SkipTest("`args` choose none of its tests")
        raise ScriptError("pytest finds no test in it")
    if code == pytest.ExitCode.USAGE_ERROR:
        raise ScriptError("pytest refused its `args`, its settings or a conftest.py")
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or plugin.unfinished:
        raise ScriptError(f"pytest ended early, with code {int(code)}")


class _Plugin:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._error: Exception | None = None  # of the test that is running
        self.collection_error: Exception | None = None
        self.has_deselected = False
        self.unfinished = 0  # tests

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Hook:
        early_config.known_args_namespace.cov_source = []  # coverage would slow every timed call
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Hook:
        vars(config.option).update(_FORCED_OPTIONS)
        for name in _BLOCKED_PLUGINS:
            config.pluginmanager.set_blocked(name)
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
            cause = (errors or report.longreprtext.splitlines())[-1]
            self.collection_error = ScriptError(f"pytest cannot collect it: {cause}")
        elif report.skipped:
            self.collection_error = self.collection_error or _skip_of(report)

    def pytest_deselected(self) -> None:
        self.has_deselected = True

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.unfinished = len(session.items)
        self._listener.replacements.replace_loaded()  # pytest imports tests and conftests its own way

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Hook:
        self._error = None
        self._listener.begin_test(_describe(item))
        outcome = yield
        self._listener.end_test(self._error)
        self.unfinished -= outcome.excinfo is None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Hook:
        yield
        if fixturedef.scope != "function":
            self._listener.keep_set_up()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outermost, to see what `xfail` has made of it
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Hook:
        report = (yield).get_result()
        has_failed = self._error and not isinstance(self._error, unittest.SkipTest)
        if report.failed and not has_failed:
            self._error = _failure_of(report, call)
        elif report.skipped and not self._error:
            self._error = _skip_of(report)


def _describe(item: pytest.Item) -> RunningTest:
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, getattr(item, "originalname", item.name)])
    function = getattr(item, "function", None)
    code = getattr(inspect.unwrap(function), "__code__", None) if function else None
    if spec := getattr(item, "callspec", None):
        return RunningTest(name, code, spec.params, spec.id)
    return RunningTest(name, code, {}, "")


def _failure_of(report: pytest.TestReport, call: pytest.CallInfo[None]) -> Exception:
    """The test's own error where there is one, since its kind tells a lack of memory from a wrong result."""
    if not call.excinfo:
        return ScriptError(report.longreprtext)
    error = call.excinfo.value
    if isinstance(error, Exception):
        return error
    if isinstance(error.__context__, Exception):  # `pytest.fail` in a handler
        return error.__context__
    return ScriptError(f"{type(error).__name__}: {error}")


def _skip_of(report: pytest.TestReport | pytest.CollectReport) -> unittest.SkipTest:
    if isinstance(report.longrepr, tuple):
        return unittest.SkipTest(report.longrepr[2].removeprefix("Skipped: "))
    return unittest.SkipTest(f"it is expected to fail. {getattr(report, 'wasxfail', '')}".strip())
