"""Checks for any model or cost, a user's own included. Each raises `AssertionError` on failure.

With `pytest --jaxnn-gate=PACKAGE`, every model and cost in the package must pass a table, a
verification and a derivative check somewhere in the suite.
"""

from jaxnn.testing.conformance import check_conformance
from jaxnn.testing.definitions import Case, check_table, verify_cost, verify_model
from jaxnn.testing.derivatives import check_derivatives
from jaxnn.testing.differences import assert_close

__all__ = [
    "Case",
    "assert_close",
    "check_conformance",
    "check_derivatives",
    "check_table",
    "verify_cost",
    "verify_model",
]
