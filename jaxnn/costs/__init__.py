"""Costs: pure functions of `(params, model, data)`.

A cost is the weighted mean of a loss per row, plus (l2 / 2m) Σw² and (l1 / m) Σ|w| over the
weights, where m is the number of rows or their total weight.
"""

from jaxnn.costs.base import (
    Cost,
    mixed,
    sees_parameters,
    takes_spare_outputs,
    takes_whole_batches,
    targets_like,
    weighted_mean,
)
from jaxnn.costs.classes import CrossEntropy
from jaxnn.costs.errors import Huber, Quantile, SquaredError
from jaxnn.costs.kinds import CostLike, as_cost, default_cost, has_l1, is_least_squares, row_by_row
from jaxnn.costs.positive import Gamma, Poisson
