"""Weighted means and spreads of columns, safe for constant, huge and tiny values."""

import numpy as np

from jaxnn.training.chunks import row_chunks


def column_means(table: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Means under row weights `share` that sum to 1. Exact for a constant column."""
    if table.dtype == np.float64:
        mean = share @ table
    else:
        mean = sum(share[rows] @ table[rows].astype(np.float64) for rows in row_chunks(table))
    # Rounding would otherwise leave such a column a tiny spread, which scaling would blow up.
    sample = table[share.argmax()].astype(np.float64)
    for column in np.flatnonzero((mean != sample) & (abs(mean - sample) <= 1e-9 * abs(mean))):
        if (table[share > 0, column] == sample[column]).all():
            mean[column] = sample[column]
    return mean


def column_spreads(table: np.ndarray, shift: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The root mean square of each column about `shift`."""
    spread = np.zeros(table.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in row_chunks(table):
            centred = np.subtract(table[rows], shift, dtype=np.float64)
            spread += share[rows] @ np.square(centred, out=centred)
    spread = np.sqrt(spread)
    # Only float64 columns can hold values whose squares overflow or underflow.
    extreme = ~((spread > 1e-140) & (spread < 1e140))
    if table.dtype == np.float64 and extreme.any():
        centred = (table[:, extreme] - shift[extreme]) * np.sqrt(share)[:, None]
        peak = np.abs(centred).max(axis=0)
        spread[extreme] = peak * np.linalg.norm(centred * reciprocal(peak), axis=0)
    return spread


def with_ranges_of_flags(
    spread: np.ndarray, table: np.ndarray, mean: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """`spread`, but the range for a column of two values, whose rare one would be blown up."""
    used = table if share.all() else table[share > 0]
    low, high = (extreme.astype(np.float64) for extreme in (used.min(axis=0), used.max(axis=0)))
    # Only a column of two values has a variance as large as this.
    widest = np.sqrt(np.abs(high - mean)) * np.sqrt(np.abs(mean - low))
    return np.where(spread >= (1 - 1e-6) * widest, high - low, spread)


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 for a zero, which makes the descent ignore a constant column."""
    return 1 / np.where(values == 0, np.inf, values)
