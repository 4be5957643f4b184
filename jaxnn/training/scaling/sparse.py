"""Standard scores for sparse rows, which keep their zeros."""

from typing import Any

import numpy as np

from jaxnn.shapes import PerColumn, PerRow
from jaxnn.sparse import SparseRows
from jaxnn.training.scaling.column_stats import EPSILON, least_difference
from jaxnn.training.scaling.scaling import Scaling

_MOST_COMPARED = 256


def sparse_moments(table: Any, share: PerRow, centred: bool) -> tuple[PerColumn, PerColumn]:
    """Each column's mean, or zero, and its spread about that; 0 if it varies only by rounding."""
    shape, entries = table.shape, (table.indices, table.indptr)
    mean = share @ table if centred else np.zeros(shape[1])
    squares = np.square(table.data - mean[table.indices])
    of_entries, filled = (
        share @ type(table)((own, *entries), shape) for own in (squares, np.ones(table.nnz))
    )
    of_zeros = np.where(filled < 1 - len(share) * EPSILON, 1 - filled, 0) * mean**2
    spread = np.sqrt(of_entries + of_zeros)
    return mean, np.where(spread > 256 * EPSILON * np.abs(mean), spread, 0)


def stored_sparse(table: Any, dtype: np.dtype, scaling: Scaling | None) -> SparseRows:
    if scaling is None:
        return SparseRows.of(table, dtype=dtype)
    kept: Any = scaling.columns
    # A full column is centred outright: beside a large shift, its spread would be rounded away.
    outright = scaling.x_shift * (
        np.bincount(table.indices, minlength=table.shape[1]) == len(table)
    )
    values = table.data - outright[table.indices] if outright.any() else table.data
    places = np.zeros(table.shape[1], np.int32)  # The other columns' factors are 0.
    places[kept] = np.arange(len(kept))
    entries = (values * scaling.x_map[table.indices], places[table.indices], table.indptr)
    shift = ((scaling.x_shift - outright) * scaling.x_map)[kept]
    return SparseRows.of(type(table)(entries, (len(table), len(kept))), shift, dtype)


def has_far_values(table: Any) -> bool:
    """Whether any entry is 100,000 times the geometric mean of its column's."""
    sizes = np.abs(table.data, dtype=float)
    is_entry = sizes > 0
    if not is_entry.any() or sizes.max() < 1e5 * sizes.min(where=is_entry, initial=np.inf):
        return False
    columns, logs = table.indices[is_entry], np.log(sizes[is_entry])
    means = np.bincount(columns, logs) / np.maximum(np.bincount(columns), 1)
    return bool((logs - means[columns] > np.log(1e5)).any())


def has_near_copies(table: Any, centred: bool, within: float) -> bool:
    """Whether its well-filled columns are nearly collinear, as start and end times are.

    Only whitening lets a descent tell such columns apart.
    """
    sample = table[:: -(-table.shape[0] // (8 * _MOST_COMPARED))]
    filled = np.flatnonzero(2 * np.bincount(sample.indices) > sample.shape[0])[:_MOST_COMPARED]
    return len(filled) > 1 and least_difference(sample[:, filled].toarray(), centred) < within
