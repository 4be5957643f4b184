"""How a regression descends by default: by Newton's method, in whitened coordinates."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from jaxnn.costs import (
    CostLike,
    CrossEntropy,
    Gamma,
    Huber,
    Poisson,
    Quantile,
    SquaredError,
    as_cost,
    default_cost,
    has_l1,
)
from jaxnn.data import Data
from jaxnn.models import Layer, Model, Params, has_log_link, has_own_equation, output_kind
from jaxnn.shapes import PerColumn
from jaxnn.sparse import is_sparse
from jaxnn.targets import count_outputs
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import Optimizer, OptimizerLike
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.stopping import GradientNorm
from jaxnn.training.regression.bfgs import bfgs
from jaxnn.training.regression.likelihood import likelihood_of
from jaxnn.training.regression.newton import DENSE_LIMIT, ample_steps, newton
from jaxnn.training.regression.orthants import orthant_lbfgs
from jaxnn.training.regression.whitening import SMALL_TABLE, whitening
from jaxnn.training.scaling.column_stats import real_spreads, reciprocal, shares
from jaxnn.training.scaling.limits import centres, log_means, needs_raw_rows
from jaxnn.training.scaling.scaling import Scaling
from jaxnn.training.scaling.sparse import sparse_moments

_MOST_WHITENED = 1024  # Beyond this rank, whitening costs a logistic fit more than it saves.
MOST_MADE_DENSE = 50_000_000
SPARE_COLUMNS = 16
MOST_KINKED = 2048
"""The most coefficients that the host solves for at once, under a cost with corners."""
_MOST_SMALL_VALUES, _MOST_SMALL_PARAMS = 4096 * 17, 66


def regression_recipe(model: Model, data: Data) -> Recipe:
    n_outputs = count_outputs(model, data.y)
    n_params = (data.x.shape[1] + 1) * n_outputs
    # L-BFGS gains digits slowly, where Newton's method doubles them.
    tolerance = 1e-10 if n_params <= DENSE_LIMIT else 1e-7
    # One step solves least squares. A second refines it to the last digits, where that is cheap.
    after = 2 if data.x.size < SMALL_TABLE else 0
    return _recipe(_starting_curvature(model, n_outputs), tolerance, after)


@lru_cache(maxsize=64)  # Building it takes a twentieth of a small fit.
def _recipe(curvature: float, tolerance: float, after: int) -> Recipe:
    optimizer, stop = Optimizer(newton, curvature=curvature), GradientNorm(tolerance, after)
    # Validation that a user adds then scores the optimum, and does not pick a point on the way.
    return Recipe(optimizer, steps=10_000, stop=stop, keep="last", scale=True)


def whitened_scaling(
    model: Model, cost: CostLike, train: Data, y_shift: PerColumn, y_spread: PerColumn
) -> Scaling:
    x, (share, total), n_outputs = train.x, shares(train), len(y_shift)
    # Each output is solved apart, so one common scale keeps the cost meaningful.
    y_scale = np.full(n_outputs, y_spread.max() or 1.0)
    own = as_cost(cost)
    ridge = np.asarray(own.l2) / total / _starting_curvature(model, n_outputs)
    if has_log_link(model) and isinstance(own, Poisson):
        ridge /= np.exp(log_means(train).mean())  # Its curvature is the mean.
    if is_sparse(x):
        x_shift, spread = sparse_moments(x, share, model.intercept)  # type: ignore[attr-defined]
        varying = np.flatnonzero(spread) if spread.any() else np.zeros(1, int)
        return Scaling(x_shift, _factors(spread, ridge), y_shift, y_scale, columns=varying)
    x_shift = centres(model, x, share)
    takes_one_step = isinstance(cost, SquaredError) and output_kind(model, n_outputs) == "linear"
    # Whitening would mix the coefficients, and so their kinks.
    if (takes_one_step or min(x.shape) <= _MOST_WHITENED) and not has_l1(own):
        x_map, spread, deferred, _ = whitening(
            x, x_shift, share, ridge, needs_raw_rows(model, cost)
        )
    else:
        spread, deferred = real_spreads(x, x_shift, share), has_l1(own)
        x_map = _factors(spread, ridge)
    return Scaling(x_shift, x_map, y_shift, y_scale, deferred, x_spread=spread)


def _factors(spread: PerColumn, ridge: PerColumn) -> PerColumn:
    """Those that give each coefficient the same curvature."""
    return np.where(spread > 0, reciprocal(np.hypot(spread, np.sqrt(ridge))), 0)


def start_without_bias(train: Data, scaling: Scaling) -> Layer:
    """Under a log link, weights that stand in for a bias at the targets' means, as far as any do.

    From zero, targets far from 1 would put the descent where the cost is flat or overflows.
    """
    means, x_map = shares(train)[0] @ train.x, scaling.x_map
    weight = x_map @ (means @ x_map) if x_map.ndim == 2 else x_map * (means * x_map)
    weight *= reciprocal(np.abs(train.x @ weight).max())
    levels = log_means(train)
    return Layer(np.outer(levels, weight)[None], np.zeros((1, len(levels))))


def uses_newton(problem: Problem) -> bool:
    return problem.is_regression and getattr(problem.recipe.optimizer, "factory", None) is newton


def small_width(problem: Problem, earlier: Problem | None, pads: bool) -> int | None:
    """See `Problem.small_width`."""
    kinds = (type(default_cost(problem.model)), Gamma)
    is_convex = (
        problem.has_stock_cost and type(problem.cost) in kinds and not has_l1(as_cost(problem.cost))
    )
    is_whitened = problem.scaling is not None and not problem.sparse and problem.edition > 1
    is_whitened &= problem.folded
    if not (uses_newton(problem) and is_convex and is_whitened and problem.is_stepwise):
        return None
    if earlier and earlier.scaling:  # Its state is of that width.
        return earlier.small_width
    width = -(-max(problem.n_inputs, 1) // SPARE_COLUMNS) * SPARE_COLUMNS
    n_params = (width + 1) * problem.n_outputs
    if n_params > _MOST_SMALL_PARAMS or n_params * problem.rows.n_train > _MOST_SMALL_VALUES:
        return None
    return width if pads else problem.n_scaled_inputs


def optimizer_of(problem: Problem) -> OptimizerLike:
    optimizer: Any = problem.recipe.optimizer
    if problem.small_width is not None:
        return _in_place_of(optimizer, bfgs)
    if uses_newton(problem) and (problem.sparse or has_l1(as_cost(problem.cost))):
        return _in_place_of(optimizer, orthant_lbfgs)
    return optimizer


@lru_cache(maxsize=64)
def _in_place_of(optimizer: Optimizer, factory: Callable[..., Any]) -> Optimizer:
    return Optimizer(factory, **optimizer.arguments)


def promises_optimum(problem: Problem) -> bool:
    """Whether `converged` says more than that a rule was met."""
    recipe, is_full_batch = problem.recipe, problem.steps_per_epoch == 1
    keeps_optimum = problem.dtype == "float64" and not recipe.keeps_best
    return uses_newton(problem) and recipe.seeks_convergence and is_full_batch and keeps_optimum


def steps_before_host(problem: Problem) -> int | None:
    """How long the loop descends before `conclusion` takes over; None if that never does."""
    if not promises_optimum(problem):
        return None
    cost, n_outputs = as_cost(problem.cost), problem.n_outputs
    if type(cost) in (Huber, Quantile):
        is_large = problem.sparse and problem.n_inputs * problem.rows.n_train > MOST_MADE_DENSE
        if problem.n_inputs > MOST_KINKED or is_large or has_own_equation(problem.model):
            return None
        return 20  # No quasi-Newton method crosses the corners of such a cost quickly.
    if problem.sparse:
        return None
    if has_l1(cost):
        most_chosen = min(problem.n_inputs, problem.rows.n_train) * n_outputs
        return 200 if most_chosen <= MOST_KINKED and likelihood_of(problem) else None
    if type(cost) in (CrossEntropy, Poisson, Gamma):
        return ample_steps(problem.n_params)
    return None


def without_drift(problem: Problem, params: Params) -> Params:
    """A softmax ignores what is added to every class, and Newton's method lets rounding do so."""
    if not uses_newton(problem) or output_kind(problem.model, problem.n_outputs) != "softmax":
        return params
    weight, bias = params
    if not has_l1(as_cost(problem.cost)):  # That penalty does not ignore it.
        weight = weight - weight.mean(-2, keepdims=True)
    return Layer(weight, bias - bias.mean(-1, keepdims=True))


def _starting_curvature(model: Model, n_outputs: int) -> float:
    """The second derivative of the default cost with respect to a logit, at zero."""
    return {"sigmoid": 0.25, "softmax": 1 / n_outputs}.get(output_kind(model, n_outputs), 1.0)
