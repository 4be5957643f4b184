"""A few rows that stand in for a tall table, in the many passes that a lasso takes.

A linear model's squared error depends only on the means and covariances of the columns. So any
rows that have the same ones give the same cost, at any coefficients.
"""

from typing import Any

import numpy as np

from jaxnn.costs import SquaredError, has_l1
from jaxnn.data import Data
from jaxnn.models import output_kind
from jaxnn.runtime.blas import one_blas_thread
from jaxnn.runtime.memory import summed
from jaxnn.shapes import Matrix
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.stopping import CostChange, GradientNorm
from jaxnn.training.regression.defaults import promises_optimum
from jaxnn.training.scaling.column_stats import column_means, reciprocal, shares
from jaxnn.training.scaling.scaling import Scaling

_MOST_COLUMNS = 512  # With more, the covariances take as long as the passes that they save.


def can_condense(problem: Problem) -> bool:
    cost, recipe, y = problem.cost, problem.recipe, problem.rows.data.y
    if not (type(cost) is SquaredError and has_l1(cost) and problem.has_stock_cost):
        return False
    n_columns = problem.n_inputs + problem.n_outputs
    return (
        promises_optimum(problem)
        and output_kind(problem.model, problem.n_outputs) == "linear"
        and y.shape[1] == problem.n_outputs
        and bool(problem.scaling and problem.scaling.deferred)
        and not (problem.sparse or recipe.holdout)
        and all(
            type(rule) in (GradientNorm, CostChange) for rule in recipe.rules
        )  # No row's error.
        and n_columns <= min(_MOST_COLUMNS, problem.rows.n_train // 4)
    )


@one_blas_thread()
def condensed(data: Data, scaling: Scaling) -> Data:
    """Two rows for each column, in the loop's units: x less its shift, and y scaled too."""
    share, _ = shares(data)
    means = [column_means(own, share) for own in (data.x, data.y)]
    spread, n_inputs = np.append(scaling.x_spread, scaling.y_scale), data.x.shape[1]  # type: ignore[arg-type]
    factor, most = reciprocal(spread), share.max()
    is_even = share.min() == most

    def squares(rows: Any) -> Matrix:
        rows = rows if is_even else np.flatnonzero(share[rows]) + rows.start
        scores = np.hstack([data.x[rows] - means[0], data.y[rows] - means[1]])
        scores *= factor  # Or squares could overflow.
        if not is_even:
            scores *= np.sqrt(share[rows] / most)[:, None]
        return scores.T @ scores

    covariance = most * summed(squares, data.x)
    sizes = np.sqrt(covariance.diagonal())  # Correlations keep a small column's digits.
    variances, axes = np.linalg.eigh(covariance * np.outer(*2 * [reciprocal(sizes)]))
    reach = (axes * np.sqrt(len(sizes) * np.maximum(variances, 0))).T * sizes * spread
    x, y = np.hsplit(np.concatenate([reach, -reach]), [n_inputs])
    return Data(
        x + (means[0] - scaling.x_shift), (y + (means[1] - scaling.y_shift)) / scaling.y_scale
    )
