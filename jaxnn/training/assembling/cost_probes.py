"""What can be learned of a user's cost only by trying it on a few made-up rows."""

from dataclasses import replace

import jax
import numpy as np

from jaxnn.costs import (
    CostLike,
    Gamma,
    Huber,
    Poisson,
    Quantile,
    SquaredError,
    as_cost,
    row_by_row,
    sees_parameters,
)
from jaxnn.data import Data
from jaxnn.models import Layer, LinearRegression
from jaxnn.models.sizes import random_params
from jaxnn.models.state import has_training_mode
from jaxnn.ownership import is_stock
from jaxnn.runtime.precision import precision
from jaxnn.shapes import Scalar
from jaxnn.training.problem import Problem
from jaxnn.training.scaling.limits import log_means
from jaxnn.training.scaling.scaling import Scaling

_ROWS = 64


def splits_into_rows(problem: Problem, train: Data) -> bool:
    """Whether a cost is a mean over rows, which can then be weighted for it.

    If not, or if the model must see its batch whole, it must see to the weights itself.
    """
    rng, model, whole = np.random.default_rng(0), problem.model, as_cost(problem.cost)
    real, signature = (
        train.take(np.linspace(0, len(train.x) - 1, _ROWS).astype(int)),
        problem.signature(problem.n_inputs),
    )
    x = real.x.astype(problem.integers or float).reshape(_ROWS, *signature.row)
    real = Data(x, real.y.astype(float), real.h, np.ones(_ROWS))
    # The user's own inputs reach any mask that the cost has, and tame ones cannot overflow.
    tame = real if problem.integers else replace(real, x=rng.uniform(0.5, 1.5, x.shape))
    with precision("float64"):
        params = random_params(
            model, signature, lambda leaf: rng.normal(0, 0.5 / leaf.size**0.5, leaf.shape)
        )
        params, tame, real = jax.device_put((params, tame, real))
        if not has_training_mode(model) and all(
            _near(
                row_by_row(whole, params, model, rows).mean(), whole.mean_loss(params, model, rows)
            )
            for rows in (tame, real)
        ):
            return True
        reweighted = replace(tame, weight=jax.device_put(np.linspace(0.1, 1.9, _ROWS)))
        if not _near(*(whole.mean_loss(params, model, rows) for rows in (tame, reweighted))):
            return False
    if has_training_mode(model):
        raise ValueError(
            "cost does not read data.weight, and this model trains on whole batches, so the rows "
            "cannot be weighted; read it, or subclass jaxnn.Cost and define loss"
        )
    raise ValueError(
        "cost is not a mean over rows and does not read data.weight, so the rows cannot be "
        "weighted; make it one or the other"
    )


def cost_sizes(problem: Problem, scaling: Scaling, in_own_units: bool) -> np.ndarray:
    """What the descent divides the user's cost by: `()`, or `(outputs,)` to balance them.

    `in_own_units` says that the cost is handed the user's outputs, and not scaled ones.
    """
    cost = problem.cost
    if scaling.log_link:
        has_bias = getattr(problem.model, "intercept", True)
        levels = scaling.y_shift if has_bias else log_means(problem.rows.train)
        return np.asarray(_curvature(cost, np.exp(levels.mean())))
    if not scaling.scales_targets:
        return np.ones(())
    spreads = scaling.y_scale
    if (spreads == spreads[0]).all():
        spreads = spreads[0]
    elif sees_parameters(as_cost(cost)):  # It cannot be taken apart by output.
        spreads = np.exp(np.log(spreads).mean())
    if not in_own_units:
        return np.asarray(spreads**2)
    # Twice what an error of one spread costs, which for a squared error is the variance.
    exact = np.zeros(2)
    costs = [_cost_of_errors(cost, np.array([each, -each]), exact) for each in (0.0, *spreads.flat)]
    sizes = 2 * (np.reshape(costs[1:], spreads.shape) - costs[0])
    return np.where((sizes > 0) & (sizes < np.inf), sizes, spreads**2)


def _curvature(cost: CostLike, mean: float) -> float:
    """Of the cost against the logit, for targets at `mean`."""
    targets, step = np.full(2, mean), np.array([0.1, -0.1])
    off, on = (_cost_of_errors(cost, mean * np.exp(by), targets) for by in (step, 0 * step))
    return size if 0 < (size := 2 * (off - on) / step[0] ** 2) < np.inf else 1.0


def reads_only_errors(cost: CostLike) -> bool:
    """Whether a cost is one like Huber's, to which a shift of the targets means nothing."""
    if (is_declared := getattr(cost, "reads_only_errors", False)) or is_stock(type(cost)):
        return is_declared
    outputs, targets = np.array([1.0, 4.0]), np.array([3.0, 1.0])
    here, shifted = (_cost_of_errors(cost, outputs + by, targets + by) for by in (0, 8))
    return bool(np.isclose(here, shifted))


def _cost_of_errors(cost: CostLike, outputs: np.ndarray, targets: np.ndarray) -> float:
    if type(cost) in (Poisson, Gamma):  # In NumPy, these need no compiling.
        return cost.half_deviance(np.log(outputs), targets).mean()  # type: ignore[union-attr]
    if type(cost) in (SquaredError, Huber, Quantile):
        return cost.loss(outputs, targets).mean()  # type: ignore[union-attr, arg-type, return-value]
    identity = Layer(np.ones((1, 1)), np.zeros(1))
    try:
        with precision("float64"):
            params, rows = jax.device_put((identity, Data(outputs[:, None], targets[:, None])))
            return float(as_cost(cost).mean_loss(params, LinearRegression(), rows))
    except TypeError, ValueError, LookupError, AttributeError:  # It needs the real model.
        return np.nan


def _near(a: Scalar, b: Scalar) -> bool:
    return bool(np.isclose(a, b, rtol=1e-9, atol=0, equal_nan=True))
