"""Columns with thousands of labels, as what each label adds to a regression on the other columns.

They are a mixed model's random effects, after one Newton step, and shrink as far as noise warrants.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxnn.shapes import Matrix, PerRow, RowNumbers

_SWEEPS = 10


@dataclass(frozen=True)
class Effects:
    columns: Sequence[int]
    tables: Sequence[Matrix]  # `(labels + 1, outputs)`. The last row, zeros, is an unseen label's.

    @classmethod
    def learn(
        cls, values: Matrix, sizes: dict[int, int], errors: Matrix, variances: Matrix
    ) -> Effects:
        """`sizes` has each column's labels. `variances` are those expected of the `errors`."""
        labels = [values[:, column].astype(np.intp) for column in sizes]
        tables = [np.zeros((size + 1, errors.shape[1])) for size in sizes.values()]
        for output, (left, weight) in enumerate(zip(errors.T.copy(), variances.T, strict=True)):
            for _ in range(_SWEEPS if len(sizes) > 1 else 1):
                for own, table in zip(labels, tables, strict=True):
                    left += weight * table[own, output]
                    table[:, output] = _shrunken(own, left, weight, len(table))
                    left -= weight * table[own, output]
        return cls(list(sizes), tables)

    def cross_fitted(
        self,
        values: Matrix,
        folds: Sequence[tuple[RowNumbers, RowNumbers]],
        errors: Matrix,
        variances: Matrix,
    ) -> Matrix:
        """Like `of`, from the other folds alone, so that no row's target is given away."""
        labels = values[:, list(self.columns)]
        sizes = {at: len(table) - 1 for at, table in enumerate(self.tables)}
        effects = np.empty((len(values), len(sizes) * errors.shape[1]))
        for train, held in folds:
            learned = Effects.learn(labels[train], sizes, errors[train], variances[train])
            effects[held] = learned.of(labels[held])
        return effects

    def of(self, values: Matrix) -> Matrix:
        """`(rows, columns × outputs)`."""
        pairs = zip(self.columns, self.tables, strict=True)
        return np.hstack([values[:, :0], *(own[values[:, at].astype(int)] for at, own in pairs)])


def slopes_within_labels(x: Matrix, labels: Matrix, errors: Matrix, variances: Matrix) -> Matrix:
    """`(outputs, inputs)`: a Newton step on `x`, less its means for each label of each column."""
    from scipy.sparse import csr_array

    weight, rows, x = variances.mean(axis=1), np.arange(len(x)), x.copy()
    codes = [np.unique(column, return_inverse=True)[1] for column in labels.T]
    means = [csr_array((weight / np.bincount(own, weight)[own], (own, rows))) for own in codes]
    for _ in range(_SWEEPS if len(codes) > 1 else 1):
        for own, mean in zip(codes, means, strict=True):
            x -= (mean @ x)[own]
    step = np.linalg.solve((x.T * weight) @ x + np.eye(x.shape[1]), x.T @ errors)
    return step.T * (weight.mean() / variances.mean(axis=0))[:, None]


def _shrunken(labels: PerRow, errors: PerRow, weight: PerRow, size: int) -> np.ndarray:
    """The variances of the noise and of the effects come from a one-way analysis of variance."""
    sums, totals = (np.bincount(labels, own, size) for own in (errors, weight))
    is_seen = totals > 0
    between, count = (sums[is_seen] ** 2 / totals[is_seen]).sum(), int(is_seen.sum())
    # Weighted by each row's variance, a surprise in a confident row would swamp all others.
    noise = max((errors @ errors) / weight.mean() - between, 0) / max(len(labels) - count, 1)
    spread = max(between - count * noise, 0) / totals.sum()
    return spread * sums / np.maximum(spread * totals + noise, 1e-300)
