"""Finds and names the entry in which two sets of arrays differ most."""

from typing import Any, NamedTuple

import jax
import numpy as np


class Difference(NamedTuple):
    place: str
    actual: float
    expected: float

    @property
    def size(self) -> float:
        """Infinite if either value is NaN."""
        gap = 0.0 if self.actual == self.expected else abs(self.actual - self.expected)
        return np.inf if np.isnan(gap) else gap


def worst_difference(actual: Any, expected: Any, rtol: float = 0.0) -> Difference:
    """The entry of two pytrees that most exceeds `rtol` times its expected value."""
    ours, theirs = jax.tree.leaves_with_path(actual), jax.tree.leaves(expected)
    shapes = [np.shape(leaf) for _, leaf in ours], [np.shape(leaf) for leaf in theirs]
    if shapes[0] != shapes[1]:
        raise AssertionError(f"the shapes are {shapes[0]}, expected {shapes[1]}")
    worst, most = Difference("the value", 0.0, 0.0), -np.inf
    for (path, leaf), other in zip(ours, theirs, strict=True):
        a, b = np.asarray(leaf, np.float64), np.asarray(other, np.float64)
        with np.errstate(invalid="ignore"):
            excess = np.where(a == b, -np.inf, np.abs(a - b) - rtol * np.abs(b))
        excess = np.where(np.isnan(excess), np.inf, excess)
        if a.size and excess.max() > most:
            at, most = np.unravel_index(excess.argmax(), a.shape), excess.max()
            worst = Difference(_place(path, at), float(a[at]), float(b[at]))
    return worst


def assert_close(
    actual: Any, expected: Any, *, rtol: float = 1e-9, atol: float = 1e-12, what: str = "values"
) -> None:
    """Check that |actual - expected| ≤ atol + rtol |expected| throughout two arrays or pytrees.

    A failure starts with `what`, and names the worst entry, with both values. NaN always fails.

    >>> from jaxnn import testing
    >>> testing.assert_close(np.array([1.0, 2.0]), np.array([1.0, 2.5]))
    Traceback (most recent call last):
    AssertionError: values: entry [1] is 2.0, expected 2.5 (off by 0.5)
    """
    __tracebackhide__ = True
    try:
        worst = worst_difference(actual, expected, rtol)
    except AssertionError as error:
        raise AssertionError(f"{what}: {error}") from None
    if worst.size == np.inf or worst.size > atol + rtol * abs(worst.expected):
        raise AssertionError(
            f"{what}: {worst.place} is {worst.actual!r}, expected {worst.expected!r} "
            f"(off by {worst.size:.3g})"
        )


def _place(path: jax.tree_util.KeyPath, index: tuple[np.intp, ...]) -> str:
    """Such as "layer 1 weight[0, 2]"."""
    words = [jax.tree_util.keystr((key,), simple=True) for key in path]
    if len(words) > 1 and words[-2].isdigit():
        words[-2] = f"layer {words[-2]}"
    if len(words) > 2 and words[-3].isdigit():
        words[-3] = f"network {words[-3]}"
    if not index:
        return " ".join(words) or "the value"
    return f"{' '.join(words) or 'entry '}{[int(i) for i in index]}"
