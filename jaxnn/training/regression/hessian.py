"""The Hessian of a regression's cost from its rows' `Terms`, and division by it.

`design` is the whitened rows. `penalty` is a matrix R, with R'R the penalty's part for one output.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxnn.shapes import Matrix, PerRow
from jaxnn.training.regression.likelihood import Terms
from jaxnn.training.scaling.column_stats import EPSILON


def full_hessian(design: Matrix, share: PerRow, terms: Terms, penalty: np.ndarray) -> np.ndarray:
    hessian = hessian_of(design, share, terms)
    for output in range(len(hessian)):
        hessian[output, :, output] += penalty.T @ penalty
    size = len(hessian) * design.shape[1]
    return hessian.reshape(size, size)


def cholesky_pivots(matrix: np.ndarray) -> np.ndarray | None:
    """Those of its Cholesky factor; None unless it is positive definite."""
    try:
        pivots = np.linalg.cholesky(matrix).diagonal()
    except np.linalg.LinAlgError:
        return None
    return pivots if np.isfinite(pivots).all() else None


def over_hessian(
    slope: np.ndarray, design: Matrix, share: PerRow, terms: Terms, penalty: np.ndarray
) -> np.ndarray:
    hessian = full_hessian(design, share, terms, penalty)
    pivots = cholesky_pivots(hessian)
    if pivots is None or (pivots < 1e-5 * pivots.max(initial=0)).any():
        return _over_root_twice(slope, design, share, terms, penalty)
    return np.linalg.solve(hessian, slope.ravel()).reshape(slope.shape)


def _over_root_twice(
    slope: np.ndarray, design: Matrix, share: PerRow, terms: Terms, penalty: np.ndarray
) -> np.ndarray:
    """`slope` over the Hessian, leaving out directions in which that has no curvature.

    All classes share the whitening, so a far row that is in doubt between only two of them makes
    one direction far stiffer than the rest. The Hessian's root keeps twice the digits.
    """
    root: Any = np.kron(np.eye(len(slope)), penalty)
    if terms.chances is not None:
        alike = np.tile(np.eye(design.shape[1]), len(slope))
        root = np.concatenate([root, np.sqrt(_curvature_of_all_alike(share, terms)) * alike])
    for rows in _root_rows(design, share, terms):
        root = np.linalg.qr(np.concatenate([root, rows]), mode="r")
    _, spreads, directions = np.linalg.svd(root, full_matrices=False)
    kept = spreads > 64 * EPSILON * spreads.max(initial=0)
    inverse = directions[kept].T / spreads[kept]
    return (inverse @ (slope.ravel() @ inverse)).reshape(slope.shape)


def _root_rows(design: Matrix, share: PerRow, terms: Terms) -> Iterator[np.ndarray]:
    """Pieces of a matrix A with A'A the Hessian of the loss."""
    n_outputs = len(terms.curvature)
    output, row = np.nonzero(terms.curvature)
    size = max(4 * n_outputs * design.shape[1], 2048)
    for start in range(0, len(row), size):
        k, at = output[start : start + size], row[start : start + size]
        own, variance = np.eye(n_outputs)[k], terms.curvature[k, at]
        if terms.chances is not None:
            others = terms.chances[:, at].T * (1 - own)
            own, variance = own * others.sum(axis=1, keepdims=True) - others, terms.chances[k, at]
        own *= np.sqrt(share[at] * variance)[:, None]
        yield (own[:, :, None] * design[at, None, :]).reshape(len(at), -1)


def with_intercept(columns: np.ndarray, intercept: bool) -> np.ndarray:
    return np.column_stack([columns, np.ones(len(columns))]) if intercept else columns


def hessian_of(
    design: Matrix, share: PerRow, terms: Terms, pinned: slice = slice(None)
) -> np.ndarray:
    """`(outputs, columns, outputs, columns)`. A softmax's `pinned` columns cannot drift."""
    n_outputs, width = len(terms.curvature), design.shape[1]
    hessian = np.zeros((n_outputs, width, n_outputs, width))
    for k in range(n_outputs):
        rows = design * np.sqrt(share * terms.curvature[k])[:, None]
        hessian[k, :, k] = rows.T @ rows
        if terms.chances is not None:
            for other in range(k):
                rows = design * np.sqrt(share * terms.chances[k] * terms.chances[other])[:, None]
                hessian[k, :, other] = hessian[other, :, k] = -rows.T @ rows
    if terms.chances is not None:
        alike = np.zeros(width)
        alike[pinned] = _curvature_of_all_alike(share, terms)
        hessian += np.diag(alike)[None, :, None, :]
    return hessian


def _curvature_of_all_alike(share: PerRow, terms: Terms) -> float:
    """A softmax ignores what is added to every class. This keeps rounding from doing so."""
    return float(share @ terms.curvature.mean(axis=0) / len(terms.curvature))
