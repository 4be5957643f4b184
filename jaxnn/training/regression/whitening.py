"""Coordinates in which least squares has the identity for its Hessian.

In them one unit step solves a linear regression, and a gradient test means the same whatever
the units and correlations of the columns.
"""

import operator
from contextlib import nullcontext
from functools import reduce
from typing import NamedTuple

import numpy as np

from jaxnn.runtime.blas import one_blas_thread
from jaxnn.runtime.memory import row_chunks, summed
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.training.regression.rank import dependencies
from jaxnn.training.scaling.column_stats import (
    EPSILON,
    column_spreads,
    most_rounding,
    reciprocal,
    rounding,
)

_NARROW = 512  # Inputs.
SMALL_TABLE = 50_000
"""Below this many values, the last digits of a fit are worth more than its time."""
_ARITHMETIC = 128 * EPSILON  # What factorising adds to a column's rounding, beside its spread.
_CLEAN = 1e-6  # Rounding up to this share of a direction leaves no mark on the cost.


class Whitening(NamedTuple):
    matrix: np.ndarray  # `(inputs, rank)`.
    spread: PerColumn  # Of each column.
    well_conditioned: bool
    rank: int  # Any further columns of `matrix` are directions in which the rows are flat.


def whitening(
    x: Matrix,
    shift: PerColumn,
    share: PerRow,
    ridge: PerColumn | float = 0.0,
    keep_flat: bool = False,
) -> Whitening:
    """A matrix M with M' (C + diag(ridge)) M = I.

    C is the second moment of `x - shift` under row weights `share`; `shift` is their mean, or
    zero. Directions in which the rows vary only by rounding are left out, in the way that gives
    the smallest coefficients. `keep_flat` appends them, for a cost that may care about them.
    """
    ridge = np.broadcast_to(ridge, x.shape[1:])
    with one_blas_thread(len(x)) if x.shape[1] <= _NARROW else nullcontext():
        found = _by_cholesky(x, shift, share, ridge) if x.shape[1] < len(x) else None
    found = found or _by_qr(x, shift, share, ridge, keep_flat)
    if keep_flat and len(constant := np.flatnonzero(~found.matrix.any(axis=1))):
        own = np.arange(x.shape[1])[:, None] == constant
        return found._replace(matrix=np.concatenate([found.matrix, own], axis=1))
    return found


def _by_cholesky(x: Matrix, shift: PerColumn, share: PerRow, ridge: PerColumn) -> Whitening | None:
    """The fast way, from X'X; None if that would lose accuracy."""
    n_inputs = x.shape[1]
    equal_weights = share.min() == share.max()
    # On a small product, waking the BLAS threads costs more than they save.
    size = 512 if x.size * n_inputs < 1 << 24 else 4096
    most = share.max()

    @np.errstate(over="ignore", invalid="ignore")
    def squares(rows: slice) -> Matrix:
        centred = x[rows] if is_near else np.subtract(x[rows], shift, dtype=np.float64)
        if not equal_weights:
            centred *= np.sqrt(share[rows] / most)[:, None]
        return centred.T @ centred

    with np.errstate(over="ignore", invalid="ignore"):
        # A mean of a few spreads can be taken from the sum, which saves a pass.
        is_near = (
            equal_weights and x.dtype == np.float64 and (abs(shift) <= 4 * np.ptp(x[:16], 0)).all()
        )
        # A wide table's partial sums would be large, and BLAS shares it out well itself.
        if n_inputs <= _NARROW:
            moment = summed(squares, x, size)
        else:
            chunks = row_chunks(x, len(x) if is_near else size)
            moment = reduce(operator.iadd, map(squares, chunks))
        moment *= most
        for rows in row_chunks(moment) if is_near else ():
            moment[rows] -= np.outer(shift[rows], shift)
        spread = np.sqrt(moment.diagonal())
    varies = spread > 1e-140
    if not np.isfinite(moment.diagonal()).all():  # No other entry is larger.
        return None
    if not varies.all() and (x[:, ~varies] != shift[~varies])[share > 0].any():
        return None  # A column so tiny that its squares underflow.
    moment = moment if varies.all() else moment[np.ix_(varies, varies)]
    moment.flat[:: len(moment) + 1] += ridge[varies]
    factor = 1 / np.sqrt(moment.diagonal())
    moment *= factor
    moment *= factor[:, None]
    try:
        inverse = _inverse_of_lower(_cholesky(moment))
    except np.linalg.LinAlgError:
        return None
    # X'X squares the condition number. Up to 1e4 a second step mends most of that; a small table
    # can afford the accurate way sooner.
    largest = np.maximum(inverse.max(axis=0, initial=0), -inverse.min(axis=0, initial=0))
    if largest.max(initial=0) > (1e2 if x.size < SMALL_TABLE else 1e4):
        return None
    allowed = np.full(n_inputs, np.inf)
    allowed[varies] = 1e-2 / (factor * largest)
    at = np.flatnonzero(most_rounding(x, shift, spread) > allowed)
    if len(at) and (rounding(x[:, at], shift[at], spread[at]) > allowed[at]).any():
        return None
    inverse *= factor
    matrix = np.ascontiguousarray(inverse.T)
    if not varies.all():
        matrix = np.zeros((n_inputs, len(factor)))
        matrix[varies] = inverse.T
    return Whitening(matrix, spread, True, len(factor))


def _cholesky(moment: np.ndarray) -> np.ndarray:
    """The lower factor. A large one takes the place of `moment`."""
    if len(moment) < _NARROW:  # SciPy's BLAS has its own threads, which slow NumPy's as they spin.
        return np.linalg.cholesky(moment)
    from scipy.linalg import cholesky

    return cholesky(moment.T, lower=True, overwrite_a=True, check_finite=False)


def _inverse_of_lower(lower: np.ndarray) -> np.ndarray:
    if len(lower) < _NARROW:
        return np.linalg.inv(lower)
    from scipy.linalg.lapack import dtrtri

    return dtrtri(lower, lower=True, overwrite_c=True)[0]


def _by_qr(
    x: Matrix, shift: PerColumn, share: PerRow, ridge: PerColumn, keep_flat: bool
) -> Whitening:
    """The accurate way, from the rows themselves. It works on columns of unit length."""
    rows = np.subtract(x, shift, dtype=np.float64)
    if shift.any():  # The mean is rounded too, and what is left of it would pass for a direction.
        rows -= share @ rows
    rows *= np.sqrt(share)[:, None]
    spread = column_spreads(rows, np.zeros(x.shape[1]), np.ones(len(x)))
    factor = reciprocal(spread)
    rows *= factor
    noise = np.where(spread > 0, rounding(x, shift, spread) * factor + _ARITHMETIC, np.inf)
    # The triangles of the chunks have the same triangle as the whole, and factorise faster.
    parts = row_chunks(rows, max(8 * x.shape[1], 2048))
    rows = np.concatenate([np.linalg.qr(rows[part], mode="r") for part in parts])
    pull = np.sqrt(ridge) * factor

    def whitened(priority: PerColumn) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        priority = np.clip(priority, 1e-70, 1e70)
        chosen, factors = dependencies(rows, noise, priority)
        # Of all coefficients that fit alike, these have the least sum of (v / priority)².
        basis = factors.T * (priority[:, None] / priority[chosen]) ** 2
        stacked = rows @ basis
        if ridge.any():
            stacked = np.concatenate([stacked, pull[:, None] * basis])
        inverse = _inverse_of_lower(np.transpose(np.linalg.qr(stacked, mode="r")))
        return basis @ inverse.T, chosen, factors

    def roughness(matrix: np.ndarray) -> float:
        return np.abs(np.minimum(noise, 1)[:, None] * matrix).max(initial=0)

    # Collinear columns leave a choice. Take the least penalty, or else the smallest coefficients
    # in the user's units, as scikit-learn does; but lean on no copy that rounding has blurred.
    if ridge.any():
        matrix, chosen, factors = whitened(np.where(pull > 0, reciprocal(pull), 1e8))
    else:
        matrix, chosen, factors = whitened(spread / (np.median(spread) or 1))
        if len(chosen) < (noise < 1).sum() and roughness(matrix) > _CLEAN:
            matrix = min(matrix, whitened(1 / noise)[0], key=roughness)
    if keep_flat:
        aliased = np.setdiff1d(np.flatnonzero(noise < 1), chosen)
        flat = np.zeros((x.shape[1], len(aliased)))
        flat[chosen], flat[aliased, np.arange(len(aliased))] = -factors[:, aliased], 1
        matrix = np.concatenate([matrix, flat], axis=1)
    return Whitening(matrix * factor[:, None], np.where(noise < 1, spread, 0.0), False, len(chosen))
