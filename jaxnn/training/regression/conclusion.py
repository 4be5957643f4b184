"""Makes a regression's status and cost hold for the user's parameters, on the user's rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.costs import Huber, Poisson, Quantile, as_cost, has_l1
from jaxnn.data import Data
from jaxnn.models import Layer, gives_classes, has_log_link
from jaxnn.runtime.precision import precision
from jaxnn.shapes import PerColumn
from jaxnn.training.loop.state import Outcome
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import BY_CODE, Status
from jaxnn.training.recipe.stopping import GradientNorm
from jaxnn.training.regression import likelihood as likelihoods
from jaxnn.training.regression.corners import lasso_optimum, piecewise_optimum
from jaxnn.training.regression.defaults import MOST_KINKED, promises_optimum, steps_before_host
from jaxnn.training.regression.family import are_curved
from jaxnn.training.regression.newton import DENSE_LIMIT, ample_steps
from jaxnn.training.regression.refinement import polished, refined, unsettled
from jaxnn.training.regression.separation import is_split, one_sided_columns, separating_direction
from jaxnn.training.regression.surface import Surface, even_whitening, row_sizes
from jaxnn.training.scaling.column_stats import (
    EPSILON,
    column_spreads,
    far_columns,
    shares,
    usual_values,
)
from jaxnn.training.scaling.scaling import Scaling
from jaxnn.training.scaling.sparse import has_far_values

MOST_EXAMINED = 8192
"""The most parameters for which a Hessian is formed to examine a result."""
_CHEAP = 1e9  # Rows times squared parameters, for a Hessian.


class Verdict(NamedTuple):
    status: Status
    layer: Layer
    direction: np.ndarray | None = None  # Along which a separable fit's weights would grow.


def concluded(problems: Sequence[Problem], outcome: Outcome) -> Outcome:
    """`outcome`, with each member `examined`. Its parameters, in the user's units, are updated.

    There is a problem for each member, and all are of one family.
    """
    params, ends = outcome.params, (outcome.status, outcome.cost, outcome.validation_cost)
    status, cost, held_out = (each.copy() for each in ends)
    blurred, verdicts = _blurs(problems[0], params, cost), {}
    is_in_doubt = status != Status.diverged.code
    if head := problems[-1].family:
        is_in_doubt &= (
            blurred
            | (status != Status.converged.code)
            | ~are_curved(problems, params, _gradient_bound(head, Status.converged))
        )
    for at in np.flatnonzero(is_in_doubt).tolist():
        problem = problems[at]
        layer = Layer(params.weight[at], params.bias[at])
        # On a full batch every seed ends alike.
        if (
            key := (id(problem), layer.weight.tobytes(), layer.bias.tobytes(), status[at])
        ) not in verdicts:
            verdict = examined(problem, layer, BY_CODE[status[at]], outcome.steps[at])
            is_stale = problem.folded and (verdict.layer is not layer or blurred[at])
            verdicts[key] = verdict, _costs_of(problem, verdict.layer) if is_stale else None
        verdict, costs = verdicts[key]
        status[at], (params.weight[at], params.bias[at]) = verdict.status.code, verdict.layer
        if costs:
            cost[at], held_out[at] = costs
    return outcome._replace(params=params, status=status, cost=cost, validation_cost=held_out)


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
            return _of_pieces(problem, layer) if is_ours else Verdict(status, layer)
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
        if type(cost) is Poisson and likelihood and (endless := _of_zeros(problem, layer)):
            return endless
        is_cut_short = status == Status.max_steps and steps_before_host(problem)
        if not promised or not (is_cut_short or len(_far_columns(problem))):
            return Verdict(status, layer)
        if likelihood is None or layer.weight.size > MOST_EXAMINED:
            return Verdict(Status.stalled if _can_gain(problem, layer) else status, layer)
        return _searched(
            problem, _surface(problem, problem.rows.train), layer, status, promised, False
        )


def _of_pieces(problem: Problem, layer: Layer) -> Verdict:
    surface, cost = _surface(problem, problem.rows.train), problem.cost
    found, is_lowest = piecewise_optimum(surface, cost, has_log_link(problem.model), layer)  # type: ignore[arg-type]
    return Verdict(Status.converged if is_lowest else Status.stalled, found)


def _of_lasso(problem: Problem, layer: Layer, status: Status, promised: bool) -> Verdict:
    surface = _surface(problem, problem.rows.train)
    if gives_classes(problem.model):
        if _lacks_class(surface):
            return Verdict(Status.separable, layer, np.zeros(layer.weight.shape))
        if not (surface.ridge + surface.l1).all():
            direction = separating_direction(surface, layer, np.zeros(surface.targets.shape, bool))
            if direction is not None:
                return Verdict(Status.separable, layer, direction)
    elif type(problem.cost) is Poisson and (endless := _of_zeros(problem, layer)):
        return endless
    # With many parameters the default tolerance is looser, so a few in use are worth polishing.
    work = len(surface.share) * (np.count_nonzero(layer.weight.any(axis=0)) * len(layer.bias)) ** 2
    is_rough = problem.n_params > DENSE_LIMIT and work < _CHEAP
    if not promised or not (status == Status.max_steps or is_rough or len(_far_columns(problem))):
        return Verdict(status, layer)
    surface = replace(surface, centre=usual_values(surface.x)[0] * surface.intercept)
    start = Layer(layer.weight, layer.bias + layer.weight @ surface.centre)
    found, is_lowest = lasso_optimum(surface, start, 2 * MOST_KINKED)
    layer = Layer(found.weight, found.bias - found.weight @ surface.centre)
    if is_lowest:
        return Verdict(Status.converged, layer)
    return Verdict(Status.stalled if len(_far_columns(problem)) else status, layer)


def _of_sparse(problem: Problem, layer: Layer, status: Status, promised: bool) -> Verdict:
    """What can be told without a Hessian, or with that of a few columns."""
    if (likelihood := likelihoods.likelihood_of(problem)) is None:
        return Verdict(status, layer)
    surface = _surface(problem, problem.rows.train)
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
    if promised and likelihood is not likelihoods.gaussian and has_far_values(surface.x):
        return Verdict(Status.stalled, layer)
    return Verdict(status, layer)


def _of_zeros(problem: Problem, layer: Layer) -> Verdict | None:
    """Counts have no optimum either, if some direction lowers only the means of zeros."""
    surface = _surface(problem, problem.rows.train)
    logits, is_counted = surface.logits(layer), surface.targets > 0
    if surface.intercept and not is_counted.any(axis=1).all():
        return Verdict(Status.separable, layer, np.zeros(layer.weight.shape))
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


def _blurs(problem: Problem, layer: Layer, cost: np.ndarray) -> np.ndarray:
    """Whether rounding a shift into the bias may show in the cost. Leading axes are kept."""
    scaling = problem.scaling
    if scaling is None or scaling.x_spread is None:
        return np.zeros(cost.shape, bool)
    with np.errstate(all="ignore"):
        sizes = np.abs(layer.weight) @ (np.abs(scaling.x_shift) + scaling.x_spread)
        return EPSILON * (sizes + np.abs(layer.bias)).max(axis=-1) > 1e-11 * np.sqrt(np.abs(cost))


def held_out_cost(problem: Problem, layer: Layer, rows: Data) -> float:
    """Without the penalty."""
    return _cost(problem, layer, rows, penalised=False)


def _costs_of(problem: Problem, layer: Layer) -> tuple[float, float]:
    """The training and validation costs of `layer`, as the user would work them out."""
    held = problem.rows.held
    held_out = np.nan if held is None else held_out_cost(problem, layer, held)
    return _cost(problem, layer, problem.rows.train), held_out


def _of_classes(problem: Problem, layer: Layer, status: Status, promised: bool) -> Verdict:
    """The cheapest proof that will do."""
    surface, scaling = _surface(problem, problem.rows.train), problem.scaling
    may_separate = not surface.ridge.all()
    if _lacks_class(surface):
        return Verdict(Status.separable, layer, np.zeros(layer.weight.shape))
    as_it_ended, size = Verdict(status, layer), layer.weight.size
    if not (may_separate or promised):
        return as_it_ended

    # A penalty leaves only far values to fear, and then a large Hessian is not worth its time.
    is_affordable = size <= (MOST_EXAMINED if may_separate else MOST_EXAMINED // 4)
    if scaling is not None and (tolerance := _gradient_bound(problem, status)) is not None:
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
    if surface.intercept:
        surface = replace(surface, centre=usual_values(surface.x)[0])
    start = Layer(layer.weight, layer.bias + layer.weight @ surface.centre)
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
        layer = Layer(found.weight, found.bias - found.weight @ surface.centre)
    return Verdict(status, layer, direction)


def _surface(problem: Problem, rows: Data) -> Surface:
    likelihood: Any = likelihoods.likelihood_of(problem)
    if rows.weight is not None and not rows.weight.all():
        rows = rows.take(rows.weight > 0)
    share, total = shares(rows)
    zeros = np.zeros(problem.n_inputs)
    ridge, l1 = (zeros + np.asarray(getattr(problem.cost, name)) / total for name in ("l2", "l1"))
    targets = likelihoods.per_output(rows.y, problem.n_outputs)
    x = rows.x if rows.x.dtype.kind == "f" else rows.x.astype(np.float64)
    return Surface(likelihood, x, targets, share, ridge, l1, problem.model.intercept, zeros)  # type: ignore[attr-defined]


def _cost(problem: Problem, layer: Layer, rows: Data, penalised: bool = True) -> float:
    if likelihoods.likelihood_of(problem) is not None:
        surface = _surface(problem, rows)
        with np.errstate(all="ignore"):
            bare = replace(surface, ridge=0 * surface.ridge, l1=0 * surface.l1)
            return (surface if penalised else bare).cost(layer)
    cost: Any = as_cost(problem.cost)
    with precision("float64"):
        params, data = jax.device_put(jax.tree.map(lambda a: a.astype(float), (layer, rows)))
        return float((cost if penalised else cost.mean_loss)(params, problem.model, data))


def _gradient_bound(problem: Problem, status: Status) -> float | None:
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
    far, cost = _far_columns(problem), _cost(problem, layer, train)
    for output, column in np.ndindex(len(layer.bias), len(far)):
        for size in (1e-3, -1e-3):
            weight, bias, change = layer.weight.copy(), layer.bias.copy(), size / usual[far[column]]
            weight[output, far[column]] += change
            bias[output] -= change * median[far[column]]
            if _cost(problem, Layer(weight, bias), train) < cost - 1e-9 * abs(cost):
                return True
    return False
