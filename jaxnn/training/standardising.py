"""Chooses the `Scaling` for a model and its training rows."""

from dataclasses import replace

import numpy as np

from jaxnn.costs import CostLike, SquaredError, as_cost
from jaxnn.data import Data
from jaxnn.models import Linear, Model, output_kind
from jaxnn.training.column_stats import (
    column_means,
    column_spreads,
    reciprocal,
    with_ranges_of_flags,
)
from jaxnn.training.scaling import Scaling
from jaxnn.training.targets import starting_curvature
from jaxnn.training.whitening import whitening_map

_MOST_WHITENED = 1024  # Beyond this rank, whitening costs a logistic fit more than it saves.
_FAR_OUT = 10  # In scaled units, as the root mean square of a whole column.


def choose_scaling(
    model: Model, cost: CostLike, train: Data, n_outputs: int, all_targets: bool
) -> Scaling:
    """Whitening for a regression, and standard scores for any other model."""
    x, linear = train.x, isinstance(model, Linear)
    share, total = _shares(train)
    centred = getattr(model, "intercept", True)
    x_shift = column_means(x, share) if centred else np.zeros(x.shape[1])
    curvature = starting_curvature(model, n_outputs)
    ridge = as_cost(cost).l2 / total / curvature if linear else 0.0
    least_squares = isinstance(cost, SquaredError) and output_kind(model, n_outputs) == "linear"

    if linear and (least_squares or min(x.shape) <= _MOST_WHITENED):
        x_map, deferred = whitening_map(x, x_shift, share, ridge)
    else:
        spread = column_spreads(x, x_shift, share)
        spread = spread if linear else with_ranges_of_flags(spread, x, x_shift, share)
        x_map, deferred = reciprocal(np.hypot(spread, np.sqrt(ridge))) * (spread > 0), False

    y_shift, y_scale = np.zeros(n_outputs), np.ones(n_outputs)
    if least_squares or (all_targets and output_kind(model, n_outputs) == "linear"):
        y_shift = column_means(train.y, share) if centred else y_shift
        spread = column_spreads(train.y, y_shift, share)
        # A regression solves each output apart, so one common scale keeps its cost meaningful.
        spread = np.full(n_outputs, spread.max()) if linear else spread
        y_scale = np.where(spread > 0, spread, 1.0)
    return Scaling(x_shift, x_map, y_shift, y_scale, deferred)


def widened(scaling: Scaling, train: Data) -> Scaling:
    """A network's scaling for further rows: as it was, but for columns that fall far outside it.

    The first rows of a stream may hardly vary in a column that later ones do.
    """
    share, _ = _shares(train)
    spread = column_spreads(train.x, scaling.x_shift, share)
    outgrown = (spread * scaling.x_map > _FAR_OUT) | (scaling.x_map == 0)
    scaling = replace(scaling, x_map=np.where(outgrown, reciprocal(spread), scaling.x_map))
    if not scaling.scales_targets:
        return scaling
    spread = column_spreads(train.y, scaling.y_shift, share)
    return replace(
        scaling, y_scale=np.where(spread > _FAR_OUT * scaling.y_scale, spread, scaling.y_scale)
    )


def _shares(train: Data) -> tuple[np.ndarray, float]:
    """Each row's share of the total weight, and that total."""
    weight = np.ones(len(train.x)) if train.weight is None else train.weight
    return weight / weight.sum(), weight.sum()
