"""Keeps BLAS to one thread while jaxnn's own threads share out a table.

BLAS's threads spin for a while after each call, and would take a core from the next descent.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_LONG = 10_000
_lock = threading.Lock()
_limits: list[Any] = []  # One for each caller that is inside. Only the first knows the old count.


@contextmanager
def one_blas_thread(rows: float = math.inf) -> Iterator[None]:
    """For work on so many rows. With few, setting the limit would cost more than it saves."""
    if rows <= _LONG:
        yield
        return
    with _lock:
        _limits.append(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController  # Late: only large tables need it.

    return ThreadpoolController()
