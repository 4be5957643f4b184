"""What a regression's descent has really reached, and the rest of the way where it fell short."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxnn.costs import Huber, Poisson, Quantile, SquaredError, as_cost, has_l1, sees_parameters
from jaxnn.data import Data
from jaxnn.models import Layer, gives_classes, has_log_link, has_own_equation
from jaxnn.shapes import PerColumn
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import Status
from jaxnn.training.recipe.stopping import GradientNorm
from jaxnn.training.regression import likelihood as likelihoods
from jaxnn.training.regression.active_set import exact_lasso, is_in_doubt
from jaxnn.training.regression.corners import lasso_optimum, piecewise_optimum
from jaxnn.training.regression.defaults import MOST_KINKED, promises_optimum, steps_before_host
from jaxnn.training.regression.evaluation import cost_of, surface_of
from jaxnn.training.regression.log_link import FAINT
from jaxnn.training.regression.newton import DENSE_LIMIT, ample_steps
from jaxnn.training.regression.refinement import polished, refined, unsettled
from jaxnn.training.regression.separation import is_split, one_sided_columns, separating_direction
from jaxnn.training.regression.surface import Surface, even_whitening, row_sizes
from jaxnn.training.scaling.column_stats import (
    column_spreads,
    far_columns,
    least_difference,
    shares,
    usual_values,
)
from jaxnn.training.scaling.scaling import Scaling
from jaxnn.training.scaling.sparse import has_far_values, has_near_copies

MOST_EXAMINED = 8192
"""The most parameters for which a Hessian is formed to examine a result."""
_CHEAP = 1e9  # Rows times squared parameters, for a Hessian.


class Verdict(NamedTuple):
    status: Status
    layer: Layer
    direction: np.ndarray | None = None  # Along which a separable fit's weights would grow.


def examined(problem: Problem, layer: Layer, status: Status, steps: int) -> Verdict:
    """What a descent that ended so has really reached. `layer` is in the user's units."""
    if not problem.recipe.seeks_convergence or status not in (Status.converged, Status.max_steps):
        return Verdict(status, layer)
    budget = steps_before_host(problem) or ample_steps(problem.n_params)
    promised = promises_optimum(problem) and (status == Status.converged or steps >= budget)
    likelihood, cost = likelihoods.likelihood_of(problem), as_cost(problem.cost)
    with np.errstate(all="ignore"):  # Far rows overflow and underflow by design.
        if type(cost) in (Huber, Quantile):
            is_ours = promised and steps_before_host(problem)
            verdict = _of_pieces(problem, layer) if is_ours else Verdict(status, layer)
            return (not problem.sparse and _of_zeros(problem, verdict.layer)) or verdict
        if problem.sparse:
            return _of_sparse(problem, layer, status, promised)
        if likelihood is not None and has_l1(cost):
            return _of_lasso(problem, layer, status, promised)
        if likelihood in (likelihoods.bernoulli, likelihoods.categorical):
            return _of_classes(problem, layer, status, promised)
        if promised and likelihood is likelihoods.gaussian:
            return Verdict(
                Status.stalled if _loses_directions(problem, problem.rows.train) else status, layer
            )
        if endless := _of_zeros(problem, layer):
            return endless
        if promised and _has_faint_rows(problem, layer):
            if likelihood is None:
                return _of_pieces(problem, layer)
            surface, start = _centred(surface_of(problem, problem.rows.train), layer)
            layer = _uncentred(surface, polished(surface, start))
        is_cut_short = status == Status.max_steps and steps_before_host(problem)
        if not promised or not (is_cut_short or len(_far_columns(problem))):
            return Verdict(status, layer)
        if likelihood is None or layer.weight.size > MOST_EXAMINED:
            return Verdict(Status.stalled if _can_gain(problem, layer) else status, layer)
        return _searched(
            problem, surface_of(problem, problem.rows.train), layer, status, promised, False
        )


def _of_pieces(problem: Problem, layer: Layer) -> Verdict:
    surface, cost = surface_of(problem, problem.rows.train), problem.cost
    found, is_lowest = piecewise_optimum(surface, cost, has_log_link(problem.model), layer)  # type: ignore[arg-type]
    if surface.l1.any() and not problem.sparse and len(far := _far_columns(problem)) > 1:
        # Columns that must stay unmixed look alike if they share far rows.
        is_lowest &= least_difference(surface.x[:, far], surface.intercept) > 1e-6
    return Verdict(Status.converged if is_lowest else Status.stalled, found)


def _of_lasso(problem: Problem, layer: Layer, status: Status, promised: bool) -> Verdict:
    surface = surface_of(problem, problem.rows.train)
    if gives_classes(problem.model):
        if _lacks_class(surface):
            return Verdict(Status.separable, layer, np.zeros(layer.weight.shape))
        if not (surface.ridge + surface.l1).all():
            direction = separating_direction(surface, layer, np.zeros(surface.targets.shape, bool))
            if direction is not None:
                return Verdict(Status.separable, layer, direction)
    elif endless := _of_zeros(problem, layer):
        return endless
    if not promised:
        return Verdict(status, layer)
    # With many parameters the default tolerance is looser, so a few in use are worth polishing.
    work = len(surface.share) * (np.count_nonzero(layer.weight.any(axis=0)) * len(layer.bias)) ** 2
    is_rough, is_far = problem.n_params > DENSE_LIMIT and work < _CHEAP, len(_far_columns(problem))
    if status == Status.max_steps or is_rough or is_far:
        surface, start = _centred(surface, layer)
        found, is_lowest = lasso_optimum(surface, start, 2 * MOST_KINKED)
        layer = _uncentred(surface, found)
        status = Status.converged if is_lowest else Status.stalled if is_far else status
    is_squared = surface.likelihood is likelihoods.gaussian and not is_far
    if is_squared and (
        status != Status.converged or is_in_doubt(problem, layer.weight.any(axis=0))
    ):
        found, is_lowest = exact_lasso(problem, layer)
        if is_lowest:
            return Verdict(Status.converged, found)
    return Verdict(status, layer)


def _of_sparse(problem: Problem, layer: Layer, status: Status, promised: bool) -> Verdict:
    """What can be told without a Hessian, or with that of a few columns."""
    if (likelihood := likelihoods.likelihood_of(problem)) is None:
        return Verdict(status, layer)
    surface = surface_of(problem, problem.rows.train)
    if gives_classes(problem.model) and (_lacks_class(surface) or is_split(surface, layer)):
        return Verdict(Status.separable, layer, layer.weight)
    if gives_classes(problem.model) or type(problem.cost) is Poisson:
        direction = one_sided_columns(surface, counts=not gives_classes(problem.model))
        if direction.any():
            return Verdict(Status.separable, layer, direction)
    work = len(surface.share) * (np.count_nonzero(layer.weight.any(axis=0)) * len(layer.bias)) ** 2
    if promised and surface.l1.all() and work < _CHEAP:
        found, is_lowest = lasso_optimum(surface, layer, MOST_KINKED)
        if is_lowest:
            return Verdict(Status.converged, found)
    is_far = likelihood is not likelihoods.gaussian and promised and has_far_values(surface.x)
    if is_far or (promised and has_near_copies(surface.x, surface.intercept, 1e-6)):
        return Verdict(Status.stalled, layer)
    return Verdict(status, layer)


def _of_zeros(problem: Problem, layer: Layer) -> Verdict | None:
    """A log link has no optimum either, if some direction lowers only the means of zeros."""
    cost, y = as_cost(problem.cost), problem.rows.train.y
    is_plain = not (has_own_equation(problem.model) or sees_parameters(cost))
    if not (
        has_log_link(problem.model)
        and is_plain
        and y.shape[1] == problem.n_outputs
        and y.min() <= 0
    ):
        return None
    surface = surface_of(problem, problem.rows.train)
    logits, is_counted = surface.logits(layer), surface.targets > 0
    if surface.intercept and not is_counted.any(axis=1).all():
        return Verdict(Status.separable, layer, np.zeros(layer.weight.shape))
    in_doubt = is_counted
    if type(cost) is Poisson:  # A row's slope is its mean, so one that runs away is tiny by now.
        weights = surface.share * np.exp(logits)
        in_doubt = is_counted | (weights > 1e-7 * weights.sum(axis=1, keepdims=True))
    direction = np.zeros(layer.weight.shape)
    for output in np.flatnonzero(~in_doubt.all(axis=1) & (problem.n_inputs <= MOST_EXAMINED)):
        # A positive count holds its row from both sides, as a row of both classes would.
        own, both = slice(output, output + 1), replace(surface, targets=is_counted[[output]] / 2)
        found = separating_direction(
            both, Layer(layer.weight[own], layer.bias[own]), is_counted[own]
        )
        direction[own] = 0 if found is None else found
    return Verdict(Status.separable, layer, direction) if direction.any() else None


def _has_faint_rows(problem: Problem, layer: Layer) -> bool:
    """Whether, under a log link, some means may be too small beside the rest to show."""
    is_weighed_by_means = type(problem.cost) in (Poisson, SquaredError)
    if not (is_weighed_by_means and has_log_link(problem.model)) or has_own_equation(problem.model):
        return False
    # The curvature of a squared error goes with the square of the mean.
    span = np.log(1e5) if type(problem.cost) is Poisson else FAINT
    x, y = problem.rows.train.x, problem.rows.train.y
    if layer.weight.size > DENSE_LIMIT or y.max() < np.exp(span) * y[y > 0].min(initial=y.max()):
        return False
    return bool(np.ptp(x @ layer.weight.T) > span)


def _centred(surface: Surface, layer: Layer) -> tuple[Surface, Layer]:
    """Both, about the usual row, which no far value moves."""
    surface = replace(surface, centre=usual_values(surface.x)[0] * surface.intercept)
    return surface, Layer(layer.weight, layer.bias + layer.weight @ surface.centre)


def _uncentred(surface: Surface, layer: Layer) -> Layer:
    return Layer(layer.weight, layer.bias - layer.weight @ surface.centre)


def _lacks_class(surface: Surface) -> bool:
    """No penalty holds a bias back."""
    targets = surface.targets
    lacks = not targets.any(axis=1).all() or (len(targets) == 1 and (targets == 1).all())
    return surface.intercept and bool(lacks)


def separating_inputs(problem: Problem, layer: Layer) -> np.ndarray:
    """A mask of the inputs whose coefficients, in a separable fit, could grow for ever."""
    direction = examined(problem, layer, Status.max_steps, ample_steps(problem.n_params)).direction
    if direction is None:
        return np.zeros(problem.n_inputs, bool)
    x = problem.rows.train.x
    effects = np.abs(direction).max(axis=0) * np.minimum(usual_values(x)[1], np.ptp(x, axis=0))
    return effects > 1e-6 * effects.max()


def _of_classes(problem: Problem, layer: Layer, status: Status, promised: bool) -> Verdict:
    """The cheapest proof that will do."""
    surface, scaling = surface_of(problem, problem.rows.train), problem.scaling
    may_separate = not surface.ridge.all()
    if _lacks_class(surface):
        return Verdict(Status.separable, layer, np.zeros(layer.weight.shape))
    as_it_ended, size = Verdict(status, layer), layer.weight.size
    if not (may_separate or promised):
        return as_it_ended

    # A penalty leaves only far values to fear, and then a large Hessian is not worth its time.
    is_affordable = size <= (MOST_EXAMINED if may_separate else MOST_EXAMINED // 4)
    if scaling is not None and (tolerance := gradient_bound(problem, status)) is not None:
        if not may_separate and _is_held_by_penalty(scaling, surface.ridge, tolerance):
            return as_it_ended
        is_curved = is_affordable and surface.is_curved(layer, scaling, tolerance)
        if is_curved and not _loses_directions(problem, problem.rows.train):
            return as_it_ended
    if is_split(surface, layer):
        return Verdict(Status.separable, layer, layer.weight)
    if not is_affordable and not len(_far_columns(problem)):
        return as_it_ended
    if size > MOST_EXAMINED:
        return Verdict(Status.stalled if promised else status, layer)
    return _searched(problem, surface, layer, status, promised, may_separate)


def _searched(
    problem: Problem,
    surface: Surface,
    layer: Layer,
    status: Status,
    promised: bool,
    may_separate: bool,
) -> Verdict:
    """Go on to the optimum, if only to learn whether there is one."""
    surface, start = _centred(surface, layer)
    found, is_lowest = refined(surface, start)
    curvature = surface.terms(found).curvature
    direction = None
    if may_separate and not (is_lowest and (curvature * surface.share).min() > 1e-11):
        in_doubt = (unsettled(surface, surface.terms(found)).curvature > 0) & is_lowest
        direction = separating_direction(surface, found, in_doubt)
    if direction is not None:
        status = Status.separable
    elif promised:
        found = polished(surface, found) if (curvature * surface.share).min() < 1e-11 else found
        rows = Data(surface.x, None, weight=surface.share * curvature.sum(axis=0))
        is_whole = is_lowest and not _loses_directions(problem, rows)
        status = Status.converged if is_whole else Status.stalled
    if promised:
        layer = _uncentred(surface, found)
    return Verdict(status, layer, direction)


def gradient_bound(problem: Problem, status: Status) -> float | None:
    """What the norm of the scaled gradient is known to be within, at the kept parameters."""
    recipe = problem.recipe
    rules = [rule for rule in recipe.rules if rule.status == Status.converged]
    bounds = [rule.tolerance for rule in rules if type(rule) is GradientNorm]
    is_known = status == Status.converged and not recipe.keeps_best and len(bounds) == len(rules)
    return max(bounds) if is_known else None


def _is_held_by_penalty(scaling: Scaling, ridge: PerColumn, tolerance: float) -> bool:
    """`Surface.is_curved`, by the penalty's curvature alone."""
    if scaling.x_spread is None:
        return False
    ratios = scaling.x_spread**2 / ridge
    condition = ratios.sum() if scaling.x_map.ndim == 2 else ratios.max()
    return bool(condition * max(tolerance, 1e-7) <= 1)


def _far_columns(problem: Problem) -> np.ndarray:
    train = problem.rows.train
    scaling = problem.scaling
    if scaling is None or scaling.x_spread is None or not problem.model.intercept:  # type: ignore[attr-defined]
        return far_columns(train.x, partial(column_spreads, train.x, share=shares(train)[0]))
    spread, mean = scaling.x_spread, scaling.x_shift  # They save a pass over the rows.
    return far_columns(train.x, lambda centre: np.hypot(spread, mean - centre))


def _loses_directions(problem: Problem, rows: Data) -> bool:
    """Whether far rows, at these weights, drown a direction that the other rows have.

    No coefficients in float64 could then fit both.
    """
    if problem.n_scaled_inputs >= min(problem.n_inputs, len(rows.x) - 1) or not len(
        _far_columns(problem)
    ):
        return False
    share, intercept = shares(rows)[0], problem.model.intercept  # type: ignore[attr-defined]
    ranks = [
        even_whitening(rows.x, weight, intercept)[1].shape[1]
        for weight in (share * row_sizes(rows.x) ** 2, share)
    ]
    return ranks[0] < ranks[1]


def _can_gain(problem: Problem, layer: Layer) -> bool:
    """Whether changing one coefficient, by what would matter to the usual rows, lowers the cost."""
    train = problem.rows.train
    median, usual = usual_values(train.x)
    far, cost = _far_columns(problem), cost_of(problem, layer, train)
    for output, column in np.ndindex(len(layer.bias), len(far)):
        for size in (1e-3, -1e-3):
            weight, bias, change = layer.weight.copy(), layer.bias.copy(), size / usual[far[column]]
            weight[output, far[column]] += change
            bias[output] -= change * median[far[column]]
            if cost_of(problem, Layer(weight, bias), train) < cost - 1e-9 * abs(cost):
                return True
    return False
