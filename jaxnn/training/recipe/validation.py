"""Which rows are held out, and how often they are scored."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from jaxnn import require
from jaxnn.data import Data

# Users draw their data from `default_rng(0)`. Ranking rows by the same numbers would sort them.
_STREAM = 0x6A61786E


@dataclass(frozen=True)
class Validation:
    """Rows that are scored but never trained on. `Recipe` also takes `rows` alone.

    Attributes:
        rows: A fraction of the rows to hold out; your own `Data`; or "zero_weight" for the
            rows of weight 0, as `datasets.folds` and `datasets.bootstrap` leave them.
        last: Hold out the last rows. By default they are drawn at random, class by class.
        slices: Cut the held-out rows into this many slices and score the next at each check.
        checks: How many times to check in the run. By default, after every epoch.
        reshuffle: Shuffle the held-out rows again after the last slice.
        seed: Picks the held-out rows. It is apart from the fit's seed, so that the members
            of a population are all scored on the same rows.
        margin: Keep the last weights unless their cost is this share above the best. On few
            rows, a smaller lead may be chance. A cost of your own has no natural zero, and
            so no margin; nor has a log-likelihood of counts or amounts.
        part: Which share of the rows is held out. Parts 0 to k - 1 of `rows=1 / k` are k folds,
            which unlike `datasets.folds` cost no steps on the rows that are held out.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe = jn.Recipe(sgd, steps=0, validation=jn.Validation(0.25, last=True))
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe)
    >>> fit.validation_cost  # It still predicts 0, so the last row costs 7² / 2.
    24.5
    """

    rows: float | Data | Literal["zero_weight"] = 0.2
    last: bool = False
    slices: int = 1
    checks: int | None = None
    reshuffle: bool = False
    seed: int = 0
    margin: float = 0.0
    part: int = 0

    def __post_init__(self) -> None:
        rows = self.rows
        if isinstance(rows, float | np.floating) and 0 < rows < 1:
            require.settle(self, rows=float(rows))
        elif not isinstance(rows, Data) and not (isinstance(rows, str) and rows == "zero_weight"):
            raise ValueError(
                'validation must be a fraction between 0 and 1, a jaxnn.Data or "zero_weight", '
                f"got {rows!r}"
            )
        require.settle(
            self,
            last=bool(self.last),
            reshuffle=bool(self.reshuffle),
            slices=require.count("slices", self.slices),
            checks=None if self.checks is None else require.count("checks", self.checks),
            seed=require.seed("the validation seed", self.seed),
            margin=require.number("margin", self.margin),
            part=require.count("part", self.part, least=0),
        )
        if self.part and not (isinstance(self.rows, float) and (self.part + 1) * self.rows < 1.001):
            raise ValueError(
                f"part {self.part} needs rows to be a fraction of at most 1 / {self.part + 1}"
            )


def split_rows(
    n_rows: int,
    fraction: float,
    *,
    classes: np.ndarray | None = None,
    block: int = 1,
    last: bool = False,
    seed: int = 0,
    weight: np.ndarray | None = None,
    stream: int = _STREAM,
    part: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out row numbers, each in their original order.

    Each run of `block` rows stays together. With `classes`, `(rows,)`, every class gives up its
    share and keeps at least one row for training. Rows of `weight` 0 could score nothing, so
    they are never held out.
    """
    held = np.zeros(n_rows // block, bool)
    counted = np.arange(len(held))
    if weight is not None:
        counted = np.flatnonzero(weight.reshape(-1, block).any(axis=1))
    n_blocks = len(counted)
    start = min(round(part * fraction * n_blocks), n_blocks - 1)
    n_held = min(max(round((part + 1) * fraction * n_blocks) - start, 1), n_blocks - 1)
    if n_held < 1:
        raise ValueError(
            f"validation={fraction} needs at least {2 * block} rows of a weight above 0, "
            f"got {n_blocks * block}"
        )
    if last:
        priority = -np.arange(n_blocks, dtype=float)
    else:
        rng = np.random.default_rng([seed, stream])
        groups = np.zeros(n_blocks, int) if classes is None else classes[::block][counted]
        by_class = np.lexsort((rng.random(n_blocks), groups))
        _, first, sizes = np.unique(groups[by_class], return_index=True, return_counts=True)
        size, rank = np.repeat(sizes, sizes), np.arange(n_blocks) - np.repeat(first, sizes)
        # Spread each class evenly over (0, 1), so that any prefix holds its share of each.
        priority = np.empty(n_blocks)
        priority[by_class] = (rank + 0.5) / size + (rank == size - 1)
    held[counted[np.argsort(priority, kind="stable")[start : start + n_held]]] = True
    held = np.repeat(held, block)
    return np.flatnonzero(~held), np.flatnonzero(held)
