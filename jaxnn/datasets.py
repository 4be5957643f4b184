"""Small built-in problems, and ways to pair and reweight data. Each gives `Data`, or a list of it.

>>> xor = jn.datasets.boolean("xor")
>>> xor.x.shape, xor.y.shape
((4, 2), (4,))
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.data import Data, as_numbers, as_per_row, column_names, count_rows
from jaxnn.shapes import PerRow

__all__ = [
    "addition",
    "boolean",
    "boolean_pairing",
    "bootstrap",
    "folds",
    "modulated_addition",
    "pair",
    "subsets",
]

BOOLEAN_FUNCTIONS = (
    *("false", "and", "x_and_not_y", "x", "y_and_not_x", "y", "xor", "or"),
    *("nor", "xnor", "not_y", "x_or_not_y", "not_x", "y_or_not_x", "nand", "true"),
)
"""By number: the truth table for (x, y) = 00, 01, 10, 11, most significant bit first."""
MAX_RESAMPLES = 1_000_000
MAX_ROW_WEIGHTS = 250_000_000  # 2 GB.


def boolean(function: str | int) -> Data:
    """The four rows of a two-input Boolean function: x is 00, 01, 10, 11, and y is `(4,)`.

    `function` is a name, or the number that y spells in binary. From 0 to 15 the names are false,
    and, x_and_not_y, x, y_and_not_x, y, xor, or, nor, xnor, not_y, x_or_not_y, not_x, y_or_not_x,
    nand and true.

    >>> jn.datasets.boolean("xor").y, jn.datasets.boolean(1).y
    (array([0., 1., 1., 0.]), array([0., 0., 0., 1.]))
    """
    if isinstance(function, str):
        require.choice("function", function.lower(), BOOLEAN_FUNCTIONS)
        function = BOOLEAN_FUNCTIONS.index(function.lower())
    number = require.count("function", function, least=0, most=15)
    x = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    return Data(x, (number >> np.arange(3, -1, -1) & 1).astype(float))


def boolean_pairing(first: str | int, second: str | int) -> Data:
    """Eight rows: the `boolean` function `first` at h = 0 and `second` at h = 1.

    >>> data = jn.datasets.boolean_pairing("xor", "and")
    >>> data.y[data.h == 0], data.y[data.h == 1]
    (array([0., 1., 1., 0.]), array([0., 0., 0., 1.]))
    """
    at_zero = boolean(first)
    return pair(at_zero.x, at_zero.y, boolean(second).y)


def addition(n_pairs: int = 1000, seed: int = 0) -> Data:
    """Random pairs from [0, 0.5) as x, `(n_pairs, 2)`, and their sums as y, `(n_pairs,)`.

    >>> data = jn.datasets.addition(5)
    >>> data.x.shape, np.allclose(data.y, data.x[:, 0] + data.x[:, 1])
    ((5, 2), True)
    """
    x = np.random.default_rng(seed).uniform(0, 0.5, (require.count("n_pairs", n_pairs), 2))
    return Data(x, x.sum(axis=1))


def modulated_addition(n_pairs: int = 1000, seed: int = 0) -> Data:
    """Each pair of `addition` twice: a + b at h = 0, and 0.3 (a + b) at h = 1.

    >>> data = jn.datasets.modulated_addition(2)
    >>> data.h, (data.y / data.x.sum(axis=1)).round(2)
    (array([0., 1., 0., 1.]), array([1. , 0.3, 1. , 0.3]))
    """
    sums = addition(n_pairs, seed)
    return pair(sums.x, sums.y, 0.3 * sums.y)


def pair(x: ArrayLike, y_at_zero: ArrayLike, y_at_one: ArrayLike) -> Data:
    """Each row of `x` twice running, at h = 0 and h = 1, as `shuffle="stride"` needs them.

    >>> data = jn.datasets.pair([1, 2], y_at_zero=[10, 20], y_at_one=[-10, -20])
    >>> data.x.tolist(), data.h.tolist(), data.y.tolist()
    ([1, 1, 2, 2], [0.0, 1.0, 0.0, 1.0], [10, -10, 20, -20])
    """
    x = as_numbers("x", x)
    y0, y1 = as_numbers("y_at_zero", y_at_zero), as_numbers("y_at_one", y_at_one)
    if y0.shape != y1.shape or y0.shape[:1] != x.shape[:1]:
        raise ValueError(
            "y_at_zero and y_at_one must have one shape, with a row for each row of x, "
            f"got {y0.shape} and {y1.shape} for x of shape {x.shape}"
        )
    y = np.stack([y0, y1], axis=1).reshape(-1, *y0.shape[1:])
    return Data(np.repeat(x, 2, axis=0), y, h=np.tile([0.0, 1.0], len(x)))


def folds(data: Data, k: int = 5, seed: int = 0) -> list[Data]:
    """`k` views of `data`, each with weight 0 on another fold: a random k-th of the rows.

    `x` is not copied. For k-fold validation, give them to `fit_many` with a recipe that has
    `validation="zero_weight"`.

    >>> views = jn.datasets.folds(jn.datasets.addition(6), k=3)
    >>> [int(view.weight.sum()) for view in views]
    [4, 4, 4]
    >>> sum(view.weight == 0 for view in views)  # Each row is left out once.
    array([1, 1, 1, 1, 1, 1])
    """
    rows = count_rows(data.x)
    k = require.count("k", k, least=2, most=rows)
    _require_room("k", k, rows)
    fold = np.random.default_rng(seed).permutation(rows) % k
    return [_reweighted(data, fold != held) for held in range(k)]


def bootstrap(data: Data, n: int = 200, seed: int = 0) -> list[Data]:
    """`n` resamples of `data` with replacement, as row weights. `x` is not copied.

    A row's weight is multiplied by the number of times that it was drawn.

    >>> views = jn.datasets.bootstrap(jn.datasets.addition(6), n=3)
    >>> [int(view.weight.sum()) for view in views]
    [6, 6, 6]
    """
    rng, rows = np.random.default_rng(seed), count_rows(data.x)
    n = require.count("n", n, most=MAX_RESAMPLES)
    _require_room("n", n, rows)
    draws = (rng.integers(rows, size=rows) for _ in range(n))
    return [_reweighted(data, np.bincount(drawn, minlength=rows)) for drawn in draws]


def subsets(data: Data, sizes: Iterable[int], seed: int = 0) -> list[Data]:
    """Random rows of `data`, so many for each of `sizes`, for a learning curve.

    Each subset holds all the smaller ones.

    >>> [part.x.shape for part in jn.datasets.subsets(jn.datasets.addition(100), [10, 50])]
    [(10, 2), (50, 2)]
    """
    order = np.random.default_rng([seed, count_rows(data.x)]).permutation(count_rows(data.x))
    counts = [require.count("each of sizes", size, most=len(order)) for size in sizes]

    def picked(field: Any, rows: np.ndarray) -> Any:
        if column_names(field) is not None:  # A table keeps its names.
            return field.take(rows)
        return Data(field, None).take(rows).x

    fields = (data.x, data.y, data.h, data.weight)
    return [Data(*(picked(field, np.sort(order[:count])) for field in fields)) for count in counts]


def _require_room(name: str, views: int, rows: int) -> None:
    if views * rows > MAX_ROW_WEIGHTS:
        raise ValueError(
            f"{name}={views} on {rows:,} rows makes {views * rows:,} row weights; the limit is "
            f"{MAX_ROW_WEIGHTS:,}, so {name} can be at most {MAX_ROW_WEIGHTS // rows:,}"
        )


def _reweighted(data: Data, factor: PerRow) -> Data:
    weight = as_per_row("weight", data.weight, len(factor))
    return Data(data.x, data.y, data.h, factor * (1.0 if weight is None else weight))
