"""`jaxnn nn` and `jaxnn nnoneof`."""

import sys

from jaxnn import assignment


def nn() -> None:
    """Train on a problem from standard input, with 0 or 1 for each output."""
    _run(one_of=False)


def nnoneof() -> None:
    """Train on a problem from standard input, with one class out of several."""
    _run(one_of=True)


def _run(one_of: bool) -> None:
    problem = assignment.parse(sys.stdin.buffer.read().decode("utf-8-sig"), one_of)
    sys.stdout.write(assignment.solve(problem, one_of))
