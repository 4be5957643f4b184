"""The gate: fails a whole test run if a model or cost of the package went unchecked.

`pytest_jaxnn` registers it, and only when a project names its package.
"""

import os
from collections.abc import Generator, Iterator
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

    def pytest_deselected(self, items: Any) -> None:
        self._filtered = self._filtered or bool(items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        # The report is what travels from an xdist worker to the process that judges.
        report.jaxnn_checks, self._pending = self._pending, []
        return report

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.passed:
            self._passed.update(map(tuple, getattr(report, "jaxnn_checks", ())))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if hasattr(session.config, "workerinput"):
            return
        cut_short = (
            session.shouldfail or session.shouldstop or exitstatus == pytest.ExitCode.INTERRUPTED
        )
        if self._filtered or cut_short:
            self._lines = ["skipped: only a whole, unfiltered run can show what is unchecked"]
            return
        try:
            found = discover(self._package)
        except ImportError as error:
            found, self._lines = {}, [f"cannot import all of {self._package}: {error}"]
        for name, place in found.items():
            if missing := [check for check in REQUIRED if (name, check) not in self._passed]:
                self._lines.append(f"{os.path.relpath(place)}: {name} lacks: {', '.join(missing)}")
        if not found and not self._lines:
            self._lines = [f"found no model or cost in {self._package}"]
        self._failed = bool(self._lines)
        if not self._failed:
            self._lines = [
                f"passed: all {len(found)} models and costs of {self._package} are checked"
            ]
        elif exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("jaxnn gate" + " FAILED" * self._failed, red=self._failed)
        for line in self._lines:
            terminalreporter.line(line)


def _is_filtered(config: pytest.Config) -> bool:
    """Whether options or paths leave any test out. Naming the whole test folder does not."""
    if any(config.getoption(name, None) for name in _FILTERS) or any(
        "::" in a for a in config.args
    ):
        return True
    given = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    return not all(any(map(file.is_relative_to, given)) for file in _test_files(config))


def _test_files(config: pytest.Config) -> Iterator[Path]:
    def matches(name: str, setting: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in config.getini(setting))

    root = config.rootpath
    for top in [path for pattern in config.getini("testpaths") for path in root.glob(pattern)] or [
        root
    ]:
        for folder, inner, files in os.walk(top):
            is_environment = "pyvenv.cfg" in files
            inner[:] = [
                name for name in inner if not (is_environment or matches(name, "norecursedirs"))
            ]
            yield from (
                Path(folder, name).resolve() for name in files if matches(name, "python_files")
            )
