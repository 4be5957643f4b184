"""Where the work runs."""

import os
from functools import cache
from typing import Any

import jax


def default_device() -> Any:
    chosen = jax.config.jax_default_device
    return _first_device(chosen) if chosen is None or isinstance(chosen, str) else chosen


@cache
def _first_device(backend: str | None) -> Any:
    return jax.local_devices(backend=backend)[0]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
