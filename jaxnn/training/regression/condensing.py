"""A few rows that stand in for a tall table, where many passes would be made over it.

A linear model's squared error depends only on the means and covariances of the columns. So any
rows that have the same ones give the same cost, at any coefficients.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnn.costs import SquaredError, has_l1
from jaxnn.data import Data
from jaxnn.models import output_kind
from jaxnn.runtime.blas import one_blas_thread
from jaxnn.runtime.memory import row_chunks, summed
from jaxnn.shapes import Matrix
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.stopping import CostChange, GradientNorm
from jaxnn.training.regression.defaults import promises_optimum
from jaxnn.training.scaling.column_stats import column_means, reciprocal, shares
from jaxnn.training.scaling.scaling import Scaling

_MOST_COLUMNS = 512  # With more, the covariances take as long as the passes that they save.
_WELL_CONDITIONED = 1e-6  # An eigenvalue of the correlations, of which squaring keeps ten digits.


def can_condense(problem: Problem, is_member: bool) -> bool:
    """A lasso takes dozens of steps. So do the folds of a ridge regression, between them."""
    cost, recipe, y = problem.cost, problem.recipe, problem.rows.data.y
    if type(cost) is not SquaredError or not problem.has_stock_cost:
        return False
    is_fold = is_member and problem.rows.data.weight is not None and problem.small_width is None
    if not (has_l1(cost) or (is_fold and np.all(cost.l2))):
        return False
    scaling, n_columns = problem.scaling, problem.n_inputs + problem.n_outputs
    return (
        promises_optimum(problem)
        and output_kind(problem.model, problem.n_outputs) == "linear"
        and y.shape[1] == problem.n_outputs
        and bool(scaling and scaling.deferred and scaling.x_spread is not None)
        and not (problem.sparse or recipe.holdout)
        and all(
            type(rule) in (GradientNorm, CostChange) for rule in recipe.rules
        )  # No row's error.
        and n_columns <= min(_MOST_COLUMNS, problem.rows.n_train // 4)
    )


@one_blas_thread()
def condensed(data: Data, scaling: Scaling) -> Data:
    """Two rows for each column, in the loop's units: x less its shift, and y scaled too."""
    share, n_inputs = shares(data)[0], data.x.shape[1]
    centre = np.hstack([0, *(column_means(own, share) for own in (data.x, data.y))])
    spread = np.hstack([1, scaling.x_spread, scaling.y_scale])  # type: ignore[list-item]
    factor, most = reciprocal(spread), share.max()
    is_even = share.min() == most

    def scores(rows: Any) -> Matrix:
        """Weighted, and after a column of ones, which takes up the rounding of the centre."""
        rows = rows if is_even else np.flatnonzero(share[rows]) + rows.start
        own = np.hstack([np.ones((len(share[rows]), 1)), data.x[rows], data.y[rows]])
        own -= centre
        own *= factor  # Or squares could overflow.
        return own if is_even else own * np.sqrt(share[rows] / most)[:, None]

    triangle = _triangle(scores, data.x)
    mean, reach = np.vsplit(triangle[:, 1:] / triangle[0, 0], [1])
    shift = np.append(scaling.x_shift, scaling.y_shift)
    rows = mean + np.sqrt(len(reach)) * np.concatenate([reach, -reach])
    rows = rows * spread[1:] + (centre[1:] - shift)
    return Data(rows[:, :n_inputs], rows[:, n_inputs:] / scaling.y_scale)


def _triangle(scores: Callable[[slice], Matrix], x: Matrix) -> Matrix:
    """The R of a QR factorisation of all the rows' `scores`."""
    squares = summed(lambda rows: (own := scores(rows)).T @ own, x)
    varies = np.ix_(*2 * [squares.diagonal() > 0])
    sizes, triangle = np.sqrt(squares[varies].diagonal()), np.zeros(squares.shape)
    if np.linalg.eigvalsh(squares[varies] / sizes / sizes[:, None])[0] > _WELL_CONDITIONED:
        triangle[varies] = np.linalg.cholesky(squares[varies], upper=True)
        return triangle
    for rows in row_chunks(x, max(8 * len(squares), 2048)):
        triangle = np.linalg.qr(np.vstack([triangle, scores(rows)]), mode="r")
    return triangle
