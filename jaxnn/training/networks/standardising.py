"""The `Scaling` of a network: standard scores."""

from dataclasses import replace

import numpy as np

from jaxnn.costs import CostLike
from jaxnn.data import Data
from jaxnn.models import Model
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.training.scaling.column_stats import (
    column_extremes,
    column_spreads,
    real_spreads,
    reciprocal,
    shares,
    with_ranges_of_flags,
)
from jaxnn.training.scaling.limits import centres, needs_raw_rows, targets_that_count
from jaxnn.training.scaling.outliers import ordinary_bounds
from jaxnn.training.scaling.scaling import Scaling

_FAR_OUT = 10  # In scaled units, as the root mean square of a whole column.


def standard_scaling(
    model: Model, cost: CostLike, train: Data, y_shift: PerColumn, y_spread: PerColumn
) -> Scaling:
    share, _ = shares(train)
    x, bounds, extremes = _without_outliers(model, cost, train.x, share)
    shift = centres(model, x, share)
    spread = with_ranges_of_flags(real_spreads(x, shift, share), shift, extremes)
    y_scale = np.where(y_spread > 0, y_spread, 1.0)
    return Scaling(shift, reciprocal(spread), y_shift, y_scale, bounds=bounds)


def targets_alone(n_inputs: int, y_shift: PerColumn, y_spread: PerColumn) -> Scaling:
    """For integers that the model takes as they are."""
    y_scale = np.where(y_spread > 0, y_spread, 1.0)
    return Scaling(np.zeros(n_inputs), np.ones(n_inputs), y_shift, y_scale, scales_inputs=False)


def widened(scaling: Scaling, model: Model, cost: CostLike, train: Data) -> Scaling:
    """A network's scaling for further rows: as it was, but for columns that fall far outside it.

    The first rows of a stream may hardly vary in a column that later ones do.
    """
    share, _ = shares(train)
    if scaling.scales_inputs:
        x, bounds, _ = _without_outliers(model, cost, train.x, share)
        spread = real_spreads(x, scaling.x_shift, share)
        outgrown = (spread * scaling.x_map > _FAR_OUT) | (scaling.x_map == 0)
        x_map = np.where(outgrown, reciprocal(spread), scaling.x_map)
        scaling = replace(scaling, x_map=x_map, bounds=bounds)
    if scaling.log_link or not scaling.scales_targets:
        return scaling
    spread = column_spreads(targets_that_count(cost, train.y), scaling.y_shift, share)
    return replace(
        scaling, y_scale=np.where(spread > _FAR_OUT * scaling.y_scale, spread, scaling.y_scale)
    )


def _without_outliers(
    model: Model, cost: CostLike, x: Matrix, share: PerRow
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """`x` as the descent will read it, the bounds that make it so, and its extremes."""
    used = x if share.all() else x[share > 0]
    extremes = column_extremes(used)
    if needs_raw_rows(model, cost) or (bounds := ordinary_bounds(used, extremes)) is None:
        return x, None, extremes
    return np.clip(x, *bounds.astype(np.result_type(x, 0.0))), bounds, np.clip(extremes, *bounds)
