"""Weighted means and spreads of columns, safe for constant, huge, tiny and far values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnn.data import Data
from jaxnn.runtime.memory import row_chunks, summed
from jaxnn.shapes import Matrix, PerColumn, PerRow

EPSILON = float(np.finfo(np.float64).eps)
_SAMPLE_ROWS = 512


def column_means(table: Matrix, share: PerRow) -> PerColumn:
    """Means under row weights `share` that sum to 1. Exact for a constant column."""
    mean = summed(lambda rows: share[rows] @ table[rows].astype(np.float64, copy=False), table)
    # Beside a large offset, the sum's rounding could pass for a spread. A second pass removes it.
    sample = table[share.argmax()].astype(np.float64)
    narrow = np.flatnonzero((mean != sample) & (abs(mean - sample) <= 1e-4 * abs(mean)))
    if len(narrow):
        parts = (share[rows] @ (table[rows, narrow] - mean[narrow]) for rows in row_chunks(table))
        mean[narrow] += sum(parts)
    return mean


def column_spreads(table: Matrix, shift: PerColumn, share: PerRow) -> PerColumn:
    """The root mean square of each column about `shift`."""

    @np.errstate(over="ignore", invalid="ignore")
    def squares(rows: slice) -> PerColumn:
        centred = np.subtract(table[rows], shift, dtype=np.float64)
        return share[rows] @ np.square(centred, out=centred)

    with np.errstate(over="ignore"):
        spread = np.sqrt(summed(squares, table))
    # Only float64 columns can hold values whose squares overflow or underflow.
    extreme = ~((spread > 1e-140) & (spread < 1e140))
    if table.dtype == np.float64 and extreme.any():
        centred = (table[:, extreme] - shift[extreme]) * np.sqrt(share)[:, None]
        peak = np.abs(centred).max(axis=0)
        spread[extreme] = peak * np.linalg.norm(centred * reciprocal(peak), axis=0)
    return spread


def most_rounding(table: Matrix, shift: PerColumn, spread: PerColumn | float = 0.0) -> PerColumn:
    """A bound on `rounding` that needs no pass over the rows."""
    coarsest: Any = np.float16 if table.dtype == np.float16 else np.float32
    return 2 * float(np.finfo(coarsest).eps) * np.hypot(shift, spread)


def rounding(table: Matrix, shift: PerColumn, spread: PerColumn | float = 0.0) -> PerColumn:
    """How far each column's values may be from the truth, if a few operations made them."""
    size = np.hypot(shift, spread)
    if table.dtype.kind != "f":
        return np.where(size < 2**53, 1, 8) * EPSILON * size
    chunks = [table[rows] for rows in row_chunks(table)]
    is_whole = np.all([(chunk == np.rint(chunk)).all(axis=0) for chunk in chunks], axis=0)
    if table.dtype.itemsize < 8:
        is_coarse = ~is_whole | (size > 2 / float(np.finfo(table.dtype).eps))
    else:
        is_coarse = _were_float32(chunks)
    noise = np.where(is_whole & (size < 2**53), 1, 8) * EPSILON * size
    return np.where(is_coarse, most_rounding(table, shift, spread), noise)


def _were_float32(chunks: list[Matrix]) -> PerColumn:
    """Which columns were rounded to float32, a type that they lose beside a wider one.

    Exact values on a grid, such as quarters, may fit a float32 too. But they fill its last bit only
    within one power of 2, and no grid in use is fine enough to do so below 2¹⁴.
    """
    fits, low, high = np.ones(chunks[0].shape[1], bool), np.inf, -np.inf
    for chunk in chunks:
        with np.errstate(over="ignore"):
            single = chunk.astype(np.float32)
        fits &= (single == chunk).all(axis=0)
        is_full, powers = single.view(np.uint32) % 2 == 1, np.frexp(single)[1]
        low = np.minimum(low, np.where(is_full, powers, np.inf).min(axis=0))
        high = np.maximum(high, np.where(is_full, powers, -np.inf).max(axis=0))
    return fits & ((low < high) | (low <= 14))


def real_spreads(table: Matrix, shift: PerColumn, share: PerRow) -> PerColumn:
    """`column_spreads`, with 0 for a column that is constant but for rounding."""
    spread = column_spreads(table, shift, share)
    if len(
        narrow := np.flatnonzero((spread > 0) & (spread <= most_rounding(table, shift, spread)))
    ):
        spread[narrow] *= spread[narrow] > rounding(table[:, narrow], shift[narrow], spread[narrow])
    return spread


def with_ranges_of_flags(spread: PerColumn, mean: PerColumn, extremes: np.ndarray) -> PerColumn:
    """`spread`, but the range for a column of two values, whose rare one would be blown up."""
    low, high = extremes
    # Only a column of two values has a variance as large as this.
    widest = np.sqrt(np.abs(high - mean)) * np.sqrt(np.abs(mean - low))
    return np.where((spread >= (1 - 1e-6) * widest) & (spread > 0), high - low, spread)


def column_extremes(table: Matrix) -> np.ndarray:
    """`(2, columns)`: the lowest and the highest values."""
    return np.array([table.min(axis=0), table.max(axis=0)], np.float64)


def usual_values(table: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and the median distance of other values from it, in a sample.

    Far values move neither. The distance is infinite where the sample has only one value.
    """
    sample = np.sort(table[:: -(-len(table) // _SAMPLE_ROWS)], axis=0)
    median = sample[len(sample) // 2].astype(np.float64)
    distances = np.abs(sample - median)
    noise = most_rounding(sample, median)
    if ((distances > 0) & (distances <= noise)).any():
        noise = rounding(sample, median)
    distances[distances <= noise] = np.inf
    distances.sort(axis=0)
    middle = np.maximum(np.isfinite(distances).sum(axis=0) - 1, 0) // 2
    return median, distances[middle, np.arange(table.shape[1])]


def far_columns(table: Matrix, spreads_about: Callable[[PerColumn], PerColumn]) -> np.ndarray:
    """Those whose spread is a thousand times their usual distance from the median."""
    median, usual = usual_values(table)
    return np.flatnonzero(spreads_about(median) > 1e3 * usual)


def least_difference(table: Matrix, centred: bool) -> float:
    """How near its standardised columns come to being collinear, where they are not quite."""
    table = table - table.mean(axis=0, dtype=np.float64) * centred
    sizes = np.linalg.svd(table * reciprocal(np.linalg.norm(table, axis=0)), compute_uv=False)
    return float(sizes[sizes > 1e-13].min(initial=1))


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 for a zero, which makes the descent ignore a constant column."""
    return 1 / np.where(values == 0, np.inf, values)


def shares(train: Data) -> tuple[np.ndarray, float]:
    """Each row's share of the total weight, and that total."""
    weight = np.ones(len(train.x)) if train.weight is None else train.weight
    return weight / weight.sum(), weight.sum()
