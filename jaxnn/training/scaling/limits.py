"""How far a model and a cost let their rows be scaled."""

import numpy as np

from jaxnn.costs import CostLike, Huber, Quantile, as_cost, is_least_squares, sees_parameters
from jaxnn.data import Data
from jaxnn.models import Model, gives_classes, has_log_link, has_own_equation
from jaxnn.ownership import overrides
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.training.scaling.column_stats import (
    column_extremes,
    column_means,
    column_spreads,
    shares,
)
from jaxnn.training.scaling.outliers import ordinary_bounds
from jaxnn.training.scaling.scaling import Scaling, absorbs_scaling


def target_scaling(
    model: Model, cost: CostLike, scale: bool | str, train: Data, n_outputs: int
) -> tuple[PerColumn, PerColumn]:
    """The targets' shifts and spreads: 0 and 1 if they must stay as they are."""
    # An equation of the user's may do anything with the last layer, such as exponentiate it.
    has_units = not gives_classes(model) and not _is_altered(model)
    has_units &= n_outputs == train.y.shape[1]  # Only the cost knows what further outputs mean.
    if has_units and getattr(model, "output", None) == "exp":
        has_bias = has_log_link(model) and getattr(model, "intercept", True)
        return log_means(train) * has_bias, np.ones(n_outputs)
    if not has_units or not (scale == "all" or getattr(cost, "reads_only_errors", False)):
        return np.zeros(n_outputs), np.ones(n_outputs)
    share, y = shares(train)[0], targets_that_count(cost, train.y)
    shift = centres(model, y, share)
    return shift, column_spreads(y, shift, share)


def targets_that_count(cost: CostLike, y: Matrix) -> Matrix:
    """A cost that gives an outlier no more pull than any large error is not scaled to suit it."""
    bounds = ordinary_bounds(y, column_extremes(y)) if isinstance(cost, Huber | Quantile) else None
    return y if bounds is None else np.clip(y, *bounds)


def log_means(train: Data) -> PerColumn:
    """Of the targets; 0 where a mean has none."""
    means = column_means(train.y, shares(train)[0])
    return np.log(np.where(means > 0, means, 1))


def centres(model: Model, table: Matrix, share: PerRow) -> PerColumn:
    """The columns' means, if the model has a bias to take them up."""
    if getattr(model, "intercept", True):
        return column_means(table, share)
    return np.zeros(table.shape[1])


def needs_raw_rows(model: Model, cost: CostLike) -> bool:
    """Whether code of the user's receives the inputs or the parameters, in spite of scaling."""
    return sees_parameters(as_cost(cost)) or _is_altered(model)


def leaves_rows_raw(model: Model, cost: CostLike, scaling: Scaling | None) -> bool:
    """Scaling must change no cost. Where it could, the loop converts the parameters instead."""
    if scaling is None:
        return False
    return needs_raw_rows(model, cost) or (
        scaling.scales_targets and not scaling.log_link and overrides(as_cost(cost), "loss")
    )


def converts_outputs(model: Model, cost: CostLike, scaling: Scaling) -> bool:
    """Whether the cost needs outputs in the user's units, though the inputs may be scaled."""
    if leaves_rows_raw(model, cost, scaling):
        return False
    return scaling.log_link or (scaling.scales_targets and not is_least_squares(as_cost(cost)))


def _is_altered(model: Model) -> bool:
    """Whether it is a subclass of ours with its own equation. Other models ask to be scaled."""
    return absorbs_scaling(model) and has_own_equation(model)
