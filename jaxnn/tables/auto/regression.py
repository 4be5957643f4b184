"""auto's ridge regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jaxnn import datasets
from jaxnn.costs import default_cost
from jaxnn.data import Data, as_columns
from jaxnn.models import Linear
from jaxnn.shapes import Matrix, PerRow, RowNumbers
from jaxnn.tables.ridge import ridge_path
from jaxnn.training.fit import solve
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.recipe.validation import split_rows
from jaxnn.training.results.fit import Fit

_AMPLE_VALUES, _AMPLE_ROWS_PER_INPUT = 2_000_000, 50  # More would hardly change a regression.
_FOR_CLASSES, _FOR_NUMBERS = (30, 1), (100, 3, 1e-3)  # Its l2. The last keeps an exact fit close.
_FOLDS, _PIECE = 4, 4096


@dataclass(frozen=True)
class Regression:
    """A large table's is fitted to a sample. Each way gives logits for all of the rows."""

    model: Linear
    inputs: Callable[[RowNumbers], Matrix]
    y: PerRow
    classes: PerRow | None
    seed: int

    def roughly(self) -> Matrix:
        """Under a mild penalty."""
        rows = self._rows(self._sample())
        cost = replace(default_cost(self.model), l2=1.0)
        return self._logits(solve(prepare(self.model, rows, cost), progress=False))

    def cross_validated(self) -> tuple[Fit, Matrix]:
        """At its best penalty. A row's logits are from a fit that has not seen it."""
        rows = self._rows(used := self._sample())
        penalties = _FOR_NUMBERS if self.classes is None else _FOR_CLASSES
        path = ridge_path(self.model, rows, None, self.seed, penalties, _FOLDS)
        logits, fits = self._logits(path.best), path.runs[1:, path.best_index]
        for fit, fold in zip(fits, datasets.folds(rows, len(fits), self.seed), strict=True):
            logits[used[fold.weight == 0]] = as_columns(fit.logits(rows.x[fold.weight == 0]))
        return path.best, logits

    def _sample(self) -> RowNumbers:
        count, width = len(self.y), self.inputs(np.arange(1)).size
        if (most := max(_AMPLE_VALUES / width, _AMPLE_ROWS_PER_INPUT * width)) >= count:
            return np.arange(count)
        return split_rows(count, 1 - most / count, classes=self.classes, seed=self.seed)[0]

    def _rows(self, used: RowNumbers) -> Data:
        return Data(self.inputs(used), self.y[used])

    def _logits(self, fit: Fit) -> Matrix:
        pieces = np.array_split(np.arange(len(self.y)), -(-len(self.y) // _PIECE))
        return as_columns(np.concatenate([fit.logits(self.inputs(rows)) for rows in pieces]))
