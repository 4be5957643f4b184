"""One problem's `Inputs`: its settings as numbers, and its rows as the loop reads them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnn.costs import as_cost, is_least_squares
from jaxnn.data import Data
from jaxnn.ownership import is_stock
from jaxnn.runtime.memory import aligned_empty, for_each_chunk
from jaxnn.shapes import Matrix, RowNumbers
from jaxnn.training.assembling.units import units_of
from jaxnn.training.loop.order import cycle_of
from jaxnn.training.loop.spec import Inputs
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import setting_of
from jaxnn.training.recipe.setting import Setting
from jaxnn.training.scaling.scaling import Scaling


def numbers_of(problem: Problem) -> Inputs:
    """All but the rows."""
    recipe, cost, weight = problem.recipe, as_cost(problem.cost), problem.rows.data.weight
    is_stock_cost, booked_share = is_stock(type(problem.cost)), None
    if recipe.conventions == "sklearn":
        booked_share = 1 / problem.n_outputs if is_least_squares(cost) else 1.0
    l2 = np.array(cost.l2) if isinstance(cost.l2, tuple) else cost.l2
    weight = _picked(weight, problem.rows.train_at)
    return Inputs(
        np.zeros((), np.uint32),
        Setting.of(cost, {"l2": l2}, is_stock_cost),
        setting_of(recipe.optimizer),
        tuple(
            Setting.of(
                rule, {name: getattr(rule, name) for name in rule.traced}, is_stock(type(rule))
            )
            for rule in recipe.rules
        ),
        *units_of(problem),
        total_weight=float(problem.spec.n_rows if weight is None else weight.sum()),
        margin=recipe.holdout.margin if recipe.holdout and is_stock_cost else None,
        booked_share=booked_share,
    )


def inputs_of(problem: Problem, make: Callable[..., Matrix]) -> Inputs:
    """`make(function, x, *rest)` calls the `function` that stores `x`, or stands in for it."""
    numbers, rows = numbers_of(problem), problem.rows
    scaling = problem.scaling if numbers.units.scaling is None else None
    train = _stored(rows.data, rows.train_at, scaling, problem.dtype, make)
    return numbers._replace(
        train=train,
        validation=rows.held_from
        and _stored(rows.held_from, rows.held_at, scaling, problem.dtype, make),
        cycle=cycle_of(train.h)
        if problem.spec.shuffle == "alternate" and train.h is not None
        else None,
        least_start=_cost_of_zeros(train.y) if is_least_squares(as_cost(problem.cost)) else 1.0,
    )


def _cost_of_zeros(y: Matrix) -> float:
    """The squared error of a model that gives nothing, or 1 if that is no measure."""
    cost = np.einsum("ij,ij->", y, y) / (2 * len(y))
    return float(cost) if 0 < cost < np.inf else 1.0


def _stored(
    data: Data,
    rows: RowNumbers | None,
    scaling: Scaling | None,
    dtype: str,
    make: Callable[..., Matrix],
) -> Data:
    """The rows as the loop reads them: scaled, in `dtype`, and with a mean weight of 1."""
    y, h, weight = (_picked(field, rows) for field in (data.y, data.h, data.weight))
    if scaling is not None and y.shape[1] == len(scaling.y_scale):
        y = (y - scaling.y_shift) / scaling.y_scale
    try:
        with np.errstate(over="raise"):
            x, y = make(_stored_inputs, data.x, rows, scaling, np.dtype(dtype)), y.astype(dtype)
    except FloatingPointError:
        name, table = max(("x", data.x), ("y", data.y), key=lambda pair: np.abs(pair[1]).max())
        raise ValueError(
            f"{name} holds {np.abs(table).max():g}, too large for {dtype}; scale it or use float64"
        ) from None
    return Data(x, y, h, None if weight is None else weight / weight.mean())


def _stored_inputs(
    x: Matrix, rows: RowNumbers | None, scaling: Scaling | None, dtype: np.dtype
) -> Matrix:
    """One pass and one copy."""
    columns = x.shape[1] if scaling is None or scaling.deferred else scaling.x_map.shape[-1]
    stored = aligned_empty((len(x if rows is None else rows), columns), dtype)

    def fill(part: slice) -> None:
        chunk = x[part if rows is None else rows[part]]
        with np.errstate(over="raise"):
            if scaling is not None and scaling.deferred:
                np.subtract(chunk, scaling.x_shift, out=stored[part])
            else:
                stored[part] = chunk if scaling is None else scaling.inputs(chunk)

    for_each_chunk(fill, stored)
    return stored


def _picked(field: np.ndarray | None, rows: RowNumbers | None) -> Any:
    return field if field is None or rows is None else field[rows]
