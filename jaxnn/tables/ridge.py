"""Penalties for a table's regression that do not depend on its columns' units."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn.costs import default_cost
from jaxnn.data import Data
from jaxnn.models import Linear
from jaxnn.population.paths import PenaltyPath, penalty_path
from jaxnn.shapes import Matrix, PerColumn
from jaxnn.training.scaling.column_stats import usual_values

_PENALTIES = (5000, 1000, 200, 40, 8, 1.5, 0.3, 0.02, 0.0001)


def units_of(x: Matrix) -> PerColumn:
    """A number's standard deviation, and 1 for a flag."""
    is_flag = ((x == 0) | (x == 1)).all(axis=0)
    # An outlier would inflate the standard deviation, which is about 1.5 usual distances.
    units = np.minimum(x.std(axis=0), 1.5 * usual_values(x)[1])
    return np.where(is_flag | (units == 0), 1.0, units)


def ridge_path(
    model: Linear,
    rows: Data,
    units: PerColumn | None,
    seed: int,
    penalties: Sequence[float] = _PENALTIES,
    folds: int = 5,
) -> PenaltyPath:
    """A cross-validated path of `l2` on the inputs over their `units`."""
    factors: Any = 0.0 if units is None else tuple(units.tolist())
    return penalty_path(
        model,
        rows,
        replace(default_cost(model), l1=factors),
        l1_ratio=0,
        penalties=penalties,
        folds=min(folds, len(rows.x)),
        seed=seed,
        progress=False,
    )
