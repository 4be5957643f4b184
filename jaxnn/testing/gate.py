"""The gate: fails a whole test run if a model or cost of the package went unchecked.

`pytest_jaxnn` registers it, and only when a project names its package.
"""

import os
from collections.abc import Generator, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from jaxnn.testing import subjects
from jaxnn.testing.discovery import discover

REQUIRED = ("table", "verification", "derivatives")
_FILTERS = (
    "keyword",
    "markexpr",
    "deselect",
    "lf",
    "stepwise",
    "ignore",
    "ignore_glob",
    "collectonly",
)


class Gate:
    def __init__(self, config: pytest.Config, package: str) -> None:
        self._package = package
        self._filtered = _is_filtered(config)
        self._pending: list[tuple[str, str]] = []
        self._passed: set[tuple[str, ...]] = set()
        self._lines: list[str] = []
        self._failed = False
        subjects.listeners.append(self._hear)
        config.add_cleanup(lambda: subjects.listeners.remove(self._hear))

    def _hear(self, name: str, check: str) -> None:
        self._pending.append((name, check))

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._filtered = self._filtered or bool(items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        # The report is what travels from an xdist worker to the process that judges.
        report.jaxnn_checks, self._pending = self._pending, []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.passed:
            self._passed.update(map(tuple, getattr(report, "jaxnn_checks", ())))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if hasattr(session.config, "workerinput"):
            return
        interrupted = exitstatus == pytest.ExitCode.INTERRUPTED
        if self._filtered or interrupted or session.shouldfail or session.shouldstop:
            self._lines = ["skipped: only a whole, unfiltered run can show what is unchecked"]
            return
        self._failed, self._lines = self._verdict()
        if self._failed and exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _verdict(self) -> tuple[bool, list[str]]:
        """Whether the gate fails, and the lines that say why."""
        try:
            found = discover(self._package)
        except ImportError as error:
            return True, [f"cannot import all of {self._package}: {error}"]
        if not found:
            return True, [f"found no model or cost in {self._package}"]
        lines = []
        for name, place in found.items():
            if missing := [check for check in REQUIRED if (name, check) not in self._passed]:
                lines.append(f"{os.path.relpath(place)}: {name} lacks: {', '.join(missing)}")
        if lines:
            return True, lines
        return False, [f"passed: all {len(found)} models and costs of {self._package} are checked"]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        title = "jaxnn gate FAILED" if self._failed else "jaxnn gate"
        terminalreporter.section(title, red=self._failed)
        for line in self._lines:
            terminalreporter.line(line)


def _is_filtered(config: pytest.Config) -> bool:
    """Whether options or paths leave any test out. Naming the whole test folder does not."""
    names_tests = any("::" in argument for argument in config.args)
    if names_tests or any(config.getoption(name, None) for name in _FILTERS):
        return True
    given = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    return not all(any(map(file.is_relative_to, given)) for file in _test_files(config))


def _test_files(config: pytest.Config) -> Iterator[Path]:
    def matches(name: str, setting: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in config.getini(setting))

    root = config.rootpath
    tops = [path for pattern in config.getini("testpaths") for path in root.glob(pattern)]
    for top in tops or [root]:
        for folder, inner, files in os.walk(top):
            if "pyvenv.cfg" in files:  # A virtual environment.
                inner.clear()
            inner[:] = [name for name in inner if not matches(name, "norecursedirs")]
            for name in files:
                if matches(name, "python_files"):
                    yield Path(folder, name).resolve()
