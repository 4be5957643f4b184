"""Chooses the `Scaling` for a model and its training rows."""

from dataclasses import replace

import numpy as np

from jaxnn.costs import CostLike, SquaredError, as_cost, sees_parameters
from jaxnn.data import Data
from jaxnn.models import Linear, Model, has_own_equation, output_kind
from jaxnn.training.column_stats import (
    column_extremes,
    column_means,
    column_spreads,
    real_spreads,
    reciprocal,
    with_ranges_of_flags,
)
from jaxnn.training.outliers import ordinary_bounds
from jaxnn.training.recipe import Recipe
from jaxnn.training.scaling import Scaling, absorbs_scaling
from jaxnn.training.targets import starting_curvature
from jaxnn.training.whitening import whitening

_MOST_WHITENED = 1024  # Beyond this rank, whitening costs a logistic fit more than it saves.
_FAR_OUT = 10  # In scaled units, as the root mean square of a whole column.


def choose_scaling(
    model: Model, cost: CostLike, train: Data, n_outputs: int, recipe: Recipe
) -> Scaling:
    """Whitening for a regression, and standard scores for any other model."""
    share, total = shares(train)
    is_linear, centred = isinstance(model, Linear), getattr(model, "intercept", True)
    # An equation of the user's may do anything with the last layer, such as exponentiate it.
    has_units = output_kind(model, n_outputs) == "linear" and not _is_altered(model)
    least_squares = isinstance(cost, SquaredError) and has_units

    y_shift, y_scale = np.zeros(n_outputs), np.ones(n_outputs)
    if least_squares or (recipe.scale == "all" and has_units):
        y_shift = column_means(train.y, share) if centred else y_shift
        spread = column_spreads(train.y, y_shift, share)
        # A regression solves each output apart, so one common scale keeps its cost meaningful.
        if is_linear:
            spread = np.full(n_outputs, spread.max())
        y_scale = np.where(spread > 0, spread, 1.0)

    if not is_linear:
        x_shift, spread, bounds = _standard_scores(model, cost, train.x, share)
        return Scaling(x_shift, reciprocal(spread), y_shift, y_scale, bounds=bounds)

    x = train.x
    x_shift = column_means(x, share) if centred else np.zeros(x.shape[1])
    ridge = np.asarray(as_cost(cost).l2) / total / starting_curvature(model, n_outputs)
    if least_squares or min(x.shape) <= _MOST_WHITENED:
        x_map, spread, deferred = whitening(x, x_shift, share, ridge, needs_raw_rows(model, cost))
    else:
        spread, deferred = real_spreads(x, x_shift, share), False
        x_map = reciprocal(np.hypot(spread, np.sqrt(ridge))) * (spread > 0)
    return Scaling(x_shift, x_map, y_shift, y_scale, deferred, x_spread=spread)


def widened(scaling: Scaling, model: Model, cost: CostLike, train: Data) -> Scaling:
    """A network's scaling for further rows: as it was, but for columns that fall far outside it.

    The first rows of a stream may hardly vary in a column that later ones do.
    """
    share, _ = shares(train)
    x, bounds, _ = _without_outliers(model, cost, train.x, share)
    spread = real_spreads(x, scaling.x_shift, share)
    outgrown = (spread * scaling.x_map > _FAR_OUT) | (scaling.x_map == 0)
    x_map = np.where(outgrown, reciprocal(spread), scaling.x_map)
    scaling = replace(scaling, x_map=x_map, bounds=bounds)
    if not scaling.scales_targets:
        return scaling
    spread = column_spreads(train.y, scaling.y_shift, share)
    return replace(
        scaling, y_scale=np.where(spread > _FAR_OUT * scaling.y_scale, spread, scaling.y_scale)
    )


def needs_raw_rows(model: Model, cost: CostLike) -> bool:
    """Whether code of the user's receives the inputs or the parameters, in spite of scaling."""
    return sees_parameters(as_cost(cost)) or _is_altered(model)


def shares(train: Data) -> tuple[np.ndarray, float]:
    """Each row's share of the total weight, and that total."""
    weight = np.ones(len(train.x)) if train.weight is None else train.weight
    return weight / weight.sum(), weight.sum()


def _is_altered(model: Model) -> bool:
    """Whether it is a subclass of ours with its own equation. Other models ask to be scaled."""
    return absorbs_scaling(model) and has_own_equation(model)


def _standard_scores(
    model: Model, cost: CostLike, x: np.ndarray, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each column's shift and spread, and `Scaling.bounds`."""
    x, bounds, extremes = _without_outliers(model, cost, x, share)
    shift = column_means(x, share) if getattr(model, "intercept", True) else np.zeros(x.shape[1])
    return shift, with_ranges_of_flags(real_spreads(x, shift, share), shift, extremes), bounds


def _without_outliers(
    model: Model, cost: CostLike, x: np.ndarray, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """`x` as the descent will read it, the bounds that make it so, and its extremes."""
    used = x if share.all() else x[share > 0]
    extremes = column_extremes(used)
    if needs_raw_rows(model, cost) or (bounds := ordinary_bounds(used, extremes)) is None:
        return x, None, extremes
    return np.clip(x, *bounds.astype(np.result_type(x, 0.0))), bounds, np.clip(extremes, *bounds)
