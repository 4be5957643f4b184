"""Coordinates in which least squares has the identity for its Hessian.

In them one unit step solves a linear regression, and a gradient test means the same whatever
the units and correlations of the columns.
"""

import numpy as np

from jaxnn.training.chunks import row_chunks
from jaxnn.training.column_stats import column_spreads, reciprocal

SMALL_TABLE = 50_000
"""Below this many values, the last digits of a fit are worth more than its time."""
_RANK_TOLERANCE = 1e-13


def whitening_map(
    x: np.ndarray, shift: np.ndarray, share: np.ndarray, ridge: float
) -> tuple[np.ndarray, bool]:
    """A matrix M with M' (C + ridge I) M = I, and whether it is well conditioned.

    C is the second moment of `x - shift` under row weights `share`. Directions in which the
    rows do not vary are left out, so M is `(inputs, rank)` and the coefficients stay finite.
    """
    n_rows, n_inputs = x.shape
    if n_inputs < n_rows and (matrix := _by_cholesky(x, shift, share, ridge)) is not None:
        return matrix, True
    rows = np.subtract(x, shift, dtype=np.float64)
    rows *= np.sqrt(share)[:, None]
    if n_inputs <= n_rows:
        return _by_svd(rows, ridge), False
    # The smallest solution lies in the span of the rows, so a wide table shrinks to a square.
    _, spreads, directions = np.linalg.svd(rows, full_matrices=False)
    kept = spreads > _RANK_TOLERANCE * spreads[0]
    return directions[kept].T / np.hypot(spreads[kept], np.sqrt(ridge)), False


def _by_cholesky(
    x: np.ndarray, shift: np.ndarray, share: np.ndarray, ridge: float
) -> np.ndarray | None:
    """The fast way, from X'X; None if that would lose accuracy."""
    n_inputs = x.shape[1]
    equal_weights = share.min() == share.max()
    moment = np.zeros((n_inputs, n_inputs))
    # On a small product, waking the BLAS threads costs more than they save.
    size = 512 if x.size * n_inputs < 1 << 24 else 4096
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in row_chunks(x, size):
            centred = np.subtract(x[rows], shift, dtype=np.float64)
            if not equal_weights:
                centred *= np.sqrt(share[rows] / share.max())[:, None]
            moment += centred.T @ centred
    moment *= share.max()
    varies = moment.diagonal() > 1e-280
    if not np.isfinite(moment).all():
        return None
    if not varies.all() and (x[:, ~varies] != shift[~varies])[share > 0].any():
        return None  # A column so tiny that its squares underflow.
    moment = moment if varies.all() else moment[np.ix_(varies, varies)]
    moment[np.diag_indices_from(moment)] += ridge
    factor = 1 / np.sqrt(moment.diagonal())
    moment *= factor
    moment *= factor[:, None]
    try:
        inverse = _inverse_of_lower(np.linalg.cholesky(moment))
    except np.linalg.LinAlgError:
        return None
    # X'X squares the condition number. Up to 1e4 a second step mends most of that; a small table
    # can afford the accurate way sooner.
    if np.abs(inverse).max(initial=0) > (1e2 if x.size < SMALL_TABLE else 1e4):
        return None
    matrix = np.zeros((n_inputs, len(factor)))
    matrix[varies] = inverse.T * factor[:, None]
    return matrix


def _inverse_of_lower(lower: np.ndarray) -> np.ndarray:
    if len(lower) < 512:  # SciPy's BLAS has its own threads, which slow NumPy's while they spin.
        return np.linalg.inv(lower)
    from scipy.linalg.lapack import dtrtri

    return dtrtri(lower.T, overwrite_c=True)[0].T


def _by_svd(rows: np.ndarray, ridge: float) -> np.ndarray:
    """The accurate way, from the rows themselves."""
    n_rows, n_inputs = rows.shape
    spread = column_spreads(rows, np.zeros(n_inputs), np.ones(n_rows))
    factor = reciprocal(np.hypot(spread, np.sqrt(ridge))) * (spread > 0)
    rows *= factor
    # The triangles of the chunks have the same triangle as the whole, and factorise faster.
    triangles = [
        np.linalg.qr(rows[part], mode="r") for part in row_chunks(rows, max(8 * n_inputs, 2048))
    ]
    stacked = np.concatenate([*triangles, np.diag(np.sqrt(ridge) * factor)])
    _, spreads, directions = np.linalg.svd(np.linalg.qr(stacked, mode="r"))
    kept = spreads > _RANK_TOLERANCE * spreads.max(initial=0)
    matrix = directions[kept].T / spreads[kept] * factor[:, None]
    # Collinear columns leave a choice. Take the smallest coefficients in the user's units, as
    # scikit-learn does, unless the units are so far apart that doing so would lose the fit.
    free = directions[~kept].T
    free = np.where(np.abs(free) > 1e-9, free, 0) * np.where(spread > 0, factor, 1)[:, None]
    involved = spread[free.any(axis=1) & (spread > 0)]
    if len(involved) and involved.max() < 1e4 * involved.min():
        free = np.linalg.qr(free)[0]
        matrix -= free @ (free.T @ matrix)
    return matrix
