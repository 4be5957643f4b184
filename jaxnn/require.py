"""What settings must be. Each error names the argument, what it may be and what it was."""

import copy
import math
import numbers
from collections.abc import Collection
from typing import Any

INT32_MAX = 2**31 - 1


def number(name: str, value: Any, *, positive: bool = False) -> float:
    """A finite float that is at least zero, or above zero if `positive`."""
    if not _is_real(value) or not math.isfinite(value) or value < 0 or (positive and value == 0):
        bound = "above 0" if positive else "of at least 0"
        raise ValueError(f"{name} must be a finite number {bound}, got {value!r}")
    return float(value)


def count(name: str, value: Any, *, least: int = 1, most: int = INT32_MAX) -> int:
    """A whole number from `least` to `most`. Whole floats such as 1e6 pass."""
    if not _is_real(value) or not least <= value <= most or value != int(value):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, got {value!r}")
    return int(value)


def share(name: str, value: Any) -> float:
    """A float strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, got {value!r}")
    return float(value)


def seed(name: str, value: Any) -> int:
    return count(name, value, least=0, most=2**32 - 1)


def choice(name: str, value: Any, options: Collection[Any]) -> None:
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")


def instance(name: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be a jaxnn.{kind.__name__}, got {type(value).__name__}")


def settle(frozen: object, **fields: Any) -> None:
    """Store checked values on a frozen dataclass, from its `__post_init__`."""
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


def with_fields(frozen: Any, **fields: Any) -> Any:
    """Like `dataclasses.replace`, without `__init__`, which may be a user's or read a tracer."""
    changed = copy.copy(frozen)
    settle(changed, **fields)
    return changed


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
