"""auto's ridge regression, with the effects of any columns of many labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxnn import datasets
from jaxnn.costs import default_cost
from jaxnn.data import Data, as_columns
from jaxnn.models import Linear
from jaxnn.models.layers import squash
from jaxnn.shapes import Matrix, RowNumbers
from jaxnn.tables.auto.effects import Effects, slopes_within_labels
from jaxnn.tables.auto.encoding import Encoding, has_many_labels
from jaxnn.tables.auto.networks import plan_for
from jaxnn.tables.ridge import ridge_path
from jaxnn.tables.schema import Schema
from jaxnn.training.fit import solve
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.recipe.validation import split_rows
from jaxnn.training.regression.likelihood import per_output
from jaxnn.training.results.fit import Fit

_AMPLE_VALUES, _AMPLE_ROWS_PER_INPUT = 2_000_000, 50  # More would hardly change a regression.
_FOR_CLASSES, _FOR_NUMBERS = (30, 1), (100, 3, 1e-3)  # Its l2. The last keeps an exact fit close.
_FOLDS, _PIECE = 4, 4096


class Regressed(NamedTuple):
    fit: Fit
    encoding: Encoding  # With the effects.
    effects: Effects
    unaided: Matrix  # The effects on each row, as the other folds' rows give them.
    logits: Matrix  # Each row's, from a fit that has not seen it.


def regress(
    schema: Schema,
    rows: Data,
    folds: list[tuple[RowNumbers, RowNumbers]],
    seed: int,
    is_curved: bool = False,
) -> Regressed:
    """If it `is_curved`, each number's ramps are inputs too."""
    values, effects = rows.x, Effects((), ())
    encoding = Encoding.learn(values, schema.columns, plan_for(schema.output).ramps)
    design = _Design(schema, encoding, rows, values[:, :0], seed, is_curved)
    columns = enumerate(schema.columns)
    if sizes := {at: len(own.categories or ()) for at, own in columns if has_many_labels(own)}:
        residuals = design.left_to_labels(list(sizes))
        effects = Effects.learn(values, sizes, *residuals)
        unaided = effects.cross_fitted(values, folds, *residuals)
        encoding = encoding.with_numbers(unaided, first=len(schema.columns))
        design = replace(design, encoding=encoding, added=unaided)
    fit, logits = design.cross_validated()
    return Regressed(fit, design.encoding, effects, design.added, logits)


@dataclass(frozen=True, eq=False)
class _Design:
    """A large table's regression is fitted to a sample, and its inputs are made in pieces."""

    schema: Schema
    encoding: Encoding
    rows: Data
    added: Matrix  # Columns after the table's own.
    seed: int
    is_curved: bool

    def left_to_labels(self, columns: list[int]) -> tuple[Matrix, Matrix]:
        """A regression's errors, and their variances but for a common factor.

        Where an input goes with the labels, as a price does with the product, its slope would take
        up their effects. So the slopes are those within the labels.
        """
        model, sample, used = self._model, self._sample, self._used
        cost = replace(default_cost(model), l2=1.0)
        layer = solve(prepare(model, sample, cost), progress=False).params
        with np.errstate(over="ignore"):
            outputs = squash(self.schema.output, self._times(layer.weight) + layer.bias)
        variances = outputs * (1 - outputs) + 1e-3 if self.schema.classes else 1 + 0 * outputs
        errors = per_output(self.rows.y[:, None], outputs.shape[1]).T - outputs
        labels = self.rows.x[:, columns][used]
        moves = self._times(slopes_within_labels(sample.x, labels, errors[used], variances[used]))
        moves -= np.average(moves, 0, variances)
        return errors - variances * moves, variances

    def cross_validated(self) -> tuple[Fit, Matrix]:
        sample, penalties = self._sample, _FOR_CLASSES if self.schema.classes else _FOR_NUMBERS
        path = ridge_path(self._model, sample, None, self.seed, penalties, _FOLDS)
        layer, fits = path.best.params, path.runs[1:, path.best_index]
        logits = self._times(layer.weight) + layer.bias
        for fit, fold in zip(fits, datasets.folds(sample, len(fits), self.seed), strict=True):
            is_held = fold.weight == 0
            logits[self._used[is_held]] = as_columns(fit.logits(sample.x[is_held]))
        return path.best, logits

    @property
    def _model(self) -> Linear:
        return self.schema.regression

    @cached_property
    def _used(self) -> RowNumbers:
        y, width = self.rows.y, self._inputs(np.arange(1)).size
        if (most := max(_AMPLE_VALUES / width, _AMPLE_ROWS_PER_INPUT * width)) >= len(y):
            return np.arange(len(y))
        classes = y if self.schema.classes else None
        return split_rows(len(y), 1 - most / len(y), classes=classes, seed=self.seed)[0]

    @cached_property
    def _sample(self) -> Data:
        return Data(self._inputs(self._used), self.rows.y[self._used])

    def _inputs(self, rows: RowNumbers) -> Matrix:
        values = np.hstack([self.rows.x[rows], self.added[rows]])
        ramps = [own.ramps(values) for own in self.encoding.numbers if self.is_curved]
        return np.hstack([self.encoding.for_regression(values), *ramps])

    def _times(self, weight: Matrix) -> Matrix:
        """For all of the rows."""
        count = len(self.rows.y)
        pieces = np.array_split(np.arange(count), -(-count // _PIECE))
        return np.concatenate([self._inputs(rows) @ weight.T for rows in pieces])
