"""The exact optimum of a lasso, where a small gradient does not prove that it has been reached.

An L1 penalty forbids whitening. So between nearly collinear columns the cost falls too gently for
the descent to notice, and a small output is lost beside a large one. With the weights' signs
fixed, though, the cost is least squares, which a singular value decomposition solves exactly.
"""

import numpy as np

from jaxnn.data import Data
from jaxnn.models import Layer
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.training.problem import Problem
from jaxnn.training.regression.evaluation import surface_of
from jaxnn.training.regression.hessian import cholesky_pivots
from jaxnn.training.scaling.column_stats import (
    column_means,
    column_spreads,
    least_difference,
    reciprocal,
    shares,
)

_MOST_IN_USE = 512
_MOST_WORK = 2e10  # Rows times squared columns, over all decompositions: some seconds.
_NEAR, _SAME = 1e-4, 1e-13  # Singular values, of columns of unit length.
_UNEVEN = 100  # Between the spreads of two outputs.


def is_in_doubt(problem: Problem, in_use: PerColumn) -> bool:
    """For least squares. Of condensed rows it tests every column, and so `in_use` is not read."""
    rows, intercept = problem.condensed or problem.rows.train, problem.model.intercept  # type: ignore[attr-defined]
    share = shares(rows)[0]
    if rows.y.shape[1] > 1:
        spreads = column_spreads(rows.y, column_means(rows.y, share) * intercept, share)
        if spreads.max() > _UNEVEN * spreads[spreads > 0].min(initial=np.inf):
            return True
    x = rows.x
    if not problem.condensed:  # Columns that are nearly collinear are so in a sample too.
        used = np.flatnonzero(share)
        x = x[np.ix_(used[:: max(len(used) // (2 * in_use.sum() + 128), 1)], in_use)]
    if not 1 < x.shape[1] <= _MOST_IN_USE:
        return False
    x = x - x.mean(axis=0, dtype=np.float64) * intercept
    x *= reciprocal(np.linalg.norm(x, axis=0))
    is_plain = cholesky_pivots(x.T @ x - _NEAR**2 * np.eye(x.shape[1])) is not None  # Far quicker.
    return not is_plain and least_difference(x, centred=False) < _NEAR


def exact_lasso(problem: Problem, layer: Layer) -> tuple[Layer, bool]:
    """From `layer` on; and whether that is the optimum."""
    surface = surface_of(problem, problem.rows.train)
    rows, share = Data(surface.x, surface.targets.T), surface.share
    x_shift, y_shift = np.zeros(problem.n_inputs), np.zeros(problem.n_outputs)
    if (few := problem.condensed) and (scaling := problem.scaling):
        rows, share = Data(few.x, few.y * scaling.y_scale), shares(few)[0]
        x_shift, y_shift = scaling.x_shift, scaling.y_shift
    x_mean, y_mean = (column_means(own, share) * surface.intercept for own in (rows.x, rows.y))
    x, y = rows.x - x_mean, rows.y - y_mean
    factor = reciprocal(np.hypot(column_spreads(x, 0 * x_mean, share), np.sqrt(surface.ridge)))
    x, y = np.sqrt(share)[:, None] * x * factor, np.sqrt(share)[:, None] * y
    bends, kinks = np.sqrt(surface.ridge) * factor, surface.l1 * factor
    starts = layer.weight * reciprocal(factor)
    found = [_lowest(x, own, bends, kinks, start) for own, start in zip(y.T, starts, strict=True)]
    weight = np.array([point for point, _ in found]) * factor
    bias = y_shift + y_mean - weight @ x_mean - weight @ x_shift
    return Layer(weight, bias), all(is_lowest for _, is_lowest in found)


def _lowest(
    x: Matrix, y: PerRow, bends: PerColumn, kinks: PerColumn, point: PerColumn
) -> tuple[PerColumn, bool]:
    """Of |x w - y|² / 2 + |bends w|² / 2 + kinks · |w|. Each round frees a weight or zeroes one."""
    point, signs, work = point.copy(), np.sign(point), 0
    for _ in range(_MOST_IN_USE):
        count = int((is_free := (signs != 0) | (kinks == 0)).sum())
        if (work := work + (len(x) + count) * count**2) > _MOST_WORK:
            break
        own, pull = point[is_free], (kinks * signs)[is_free]
        change, longest, errors = _step(x[:, is_free], y, bends[is_free], pull, own)
        is_shrinking = change * pull < 0
        room = np.where(is_shrinking, -own / np.where(is_shrinking, change, 1), np.inf)
        point[is_free] += room.min(initial=longest) * change
        if room.min(initial=np.inf) < longest:
            at = np.flatnonzero(is_free)[room.argmin()]
            point[at] = signs[at] = 0
            continue
        slopes = errors @ x
        excess = np.where(is_free, 0, np.abs(slopes) - (1 + _SAME) * kinks)
        if excess.max() <= _SAME * np.linalg.norm(y):
            return point, True
        signs[excess.argmax()] = -np.sign(slopes[excess.argmax()])
    return point, False


def _step(
    x: Matrix, y: PerRow, bends: PerColumn, pull: PerColumn, point: PerColumn
) -> tuple[PerColumn, float, PerRow]:
    """With the signs fixed: a change, how many times to take it, and the errors at its end."""
    left, sizes, right = np.linalg.svd(np.vstack([x, np.diag(bends)]), full_matrices=False)
    left, sizes, right = left[: len(x), sizes > _SAME], sizes[sizes > _SAME], right[sizes > _SAME]
    idle = pull - (right @ pull) @ right  # Along this no output changes, and the penalty falls.
    if np.linalg.norm(idle) > 1e-8 * np.linalg.norm(pull):
        return -idle, np.inf, y
    outputs = y @ left - right @ pull / sizes
    return (outputs / sizes - right @ point) @ right, 1.0, left @ outputs - y
