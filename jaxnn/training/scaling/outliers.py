"""Finds the few values that lie far from the rest of their column, such as a stray 99999."""

import numpy as np

from jaxnn.shapes import Matrix
from jaxnn.training.scaling.column_stats import usual_values

_GAP = 20  # An outlier is this many times further from the median than any ordinary value.
_MOST_SHARE = 0.02  # More rows than this are a group of their own, which a network should learn.
_LEAST_ORDINARY = 10  # Values off the median, by which to know what is ordinary.


def ordinary_bounds(x: Matrix, extremes: np.ndarray) -> np.ndarray | None:
    """`(2, inputs)`: the range of each column that has outliers, without them. None if none has.

    The other columns' bounds are infinite. A heavy tail has no gap, and so no outliers.
    """
    median, usual = usual_values(x)
    bounds = np.full((2, x.shape[1]), [[-np.inf], [np.inf]])
    most = max(int(_MOST_SHARE * len(x)), 1)
    reach = np.abs(extremes - median).max(axis=0)
    for column in np.flatnonzero(reach > _GAP * usual):
        distances = np.abs(x[:, column] - median[column])
        ranked = np.sort(distances[distances > 0])[_LEAST_ORDINARY - 1 :][-most - 1 :]
        if len(gaps := np.flatnonzero(ranked[1:] > _GAP * ranked[:-1])):
            ordinary = x[distances <= ranked[gaps[0]], column]
            bounds[:, column] = ordinary.min(), ordinary.max()
    return bounds if np.isfinite(bounds).any() else None
