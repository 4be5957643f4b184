"""The gate, on a scratch package."""

import pytest

PACKAGE = """
import jaxnn as jn

class Checked(jn.SquaredError):
    pass
"""
NEW_MODEL = """
class Untested:
    def init(self, key, n_inputs, n_outputs): ...
    def apply(self, params, x): ...
"""
TESTS = """
from scipy import stats
from jaxnn import testing
from mine import Checked

def test_table():
    testing.check_table(Checked(), [testing.Case(x=[2], y=[0], expected=2)])

def test_verification():
    testing.verify_cost(Checked(), stats.norm.logpdf)

def test_derivatives():
    testing.check_derivatives(Checked())
"""


@pytest.fixture
def project(pytester):
    pytester.makepyfile(
        **{
            "mine/__init__": PACKAGE,
            "tests/test_mine": TESTS,
            "tests/test_more": "def test(): pass",
        }
    )
    pytester.makeini("[pytest]\npythonpath = .")
    return pytester


def gated(project, *arguments):
    return project.runpytest_inprocess("--jaxnn-gate=mine", *arguments)


@pytest.mark.long
def test_a_checked_package_passes_under_xdist(project):
    result = project.runpytest_subprocess("--jaxnn-gate=mine", "-n", "2")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["passed: all 1 models and costs of mine*"])


@pytest.mark.parametrize("arguments", [(), ("tests",)])
def test_a_new_model_with_no_test_fails_the_run_with_its_place(project, arguments):
    project.makepyfile(**{"mine/deep/__init__": "", "mine/deep/new": "import os\n" + NEW_MODEL})
    result = gated(project, *arguments)
    result.assert_outcomes(passed=4)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["mine/deep/new.py:3: *Untested lacks: table, verification, derivatives"]
    )


def test_a_check_counts_only_in_a_test_that_passes(project):
    project.makepyfile(**{"tests/test_mine": TESTS + "    import pytest; pytest.xfail()"})
    result = gated(project)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*Checked lacks: derivatives"])


@pytest.mark.parametrize(
    "arguments", [("-k", "more"), ("tests/test_more.py",), ("tests/test_mine.py::test_table",)]
)
def test_a_filtered_run_says_that_the_gate_was_skipped(project, arguments):
    result = gated(project, *arguments)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*jaxnn gate*", "skipped:*"])


def test_without_a_package_it_does_nothing_and_imports_no_jax(pytester):
    pytester.makepyfile(
        "import sys\ndef test(): assert 'pytest_jaxnn' in sys.modules and 'jax' not in sys.modules"
    )
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*jaxnn gate*")
