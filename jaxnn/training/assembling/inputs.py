"""One problem's `Inputs`: its settings as numbers, and its rows as the loop reads them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike, as_cost, has_l1, is_least_squares
from jaxnn.data import Data
from jaxnn.ownership import is_stock, overrides
from jaxnn.runtime.meaning import Keyed
from jaxnn.runtime.memory import aligned_empty, for_each_chunk, padded
from jaxnn.shapes import Matrix, PerColumn, RowNumbers
from jaxnn.sparse import is_sparse
from jaxnn.training.assembling.units import units_of
from jaxnn.training.loop.order import cycle_of
from jaxnn.training.loop.spec import Inputs, Watching
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import OptimizerLike, setting_of
from jaxnn.training.recipe.setting import Setting
from jaxnn.training.recipe.stopping import StopRule
from jaxnn.training.recipe.watch import READY_MADE, Watch
from jaxnn.training.regression.defaults import optimizer_of
from jaxnn.training.scaling.scaling import Scaling
from jaxnn.training.scaling.sparse import stored_sparse
from jaxnn.training.scaling.units import Units


def numbers_of(problem: Problem) -> Inputs:
    """All but the rows."""
    recipe, rows, booked_share = problem.recipe, problem.rows, None
    if recipe.conventions == "sklearn":
        booked_share = 1 / problem.n_outputs if is_least_squares(as_cost(problem.cost)) else 1.0
    weight = _picked(rows.data.weight, rows.train_at)
    has_zero = is_stock(type(problem.cost)) and getattr(problem.cost, "deviance", True)
    return Inputs(
        np.zeros((), np.uint32),
        *_settings_of(problem),
        *units_of(problem),
        total_weight=float(rows.n_train if weight is None else weight.sum()),
        margin=recipe.holdout.margin if recipe.holdout and has_zero else None,
        booked_share=booked_share,
        n_rows=np.int32(rows.n_train) if problem.spec.padded else None,
        n_held=np.int32(rows.n_held) if problem.spec.padded and recipe.holdout else None,
        watches=tuple(_watching(problem, watch) for watch in problem.watches.values()),
    )


def _settings_of(problem: Problem) -> tuple[Setting, Setting, tuple[Setting, ...]]:
    settings = _stock_settings if problem.is_stock else _settings
    rules = problem.recipe.rules
    return settings(_seen_cost(problem), optimizer_of(problem), rules, problem.padded_inputs)


def _seen_cost(problem: Problem) -> CostLike:
    """With any penalty per input cut to the inputs that the descent sees."""
    if problem.scaling is None or (columns := problem.scaling.columns) is None:
        return problem.cost
    rates = {name: getattr(problem.cost, name) for name in ("l2", "l1")}
    cut = {k: tuple(np.take(v, columns).tolist()) for k, v in rates.items() if isinstance(v, tuple)}
    return require.with_fields(problem.cost, **cut)


def _watching(problem: Problem, watch: Watch) -> Watching:
    scaling = problem.scaling and replace(
        problem.scaling, bounds=None, x_spread=None, deferred=False
    )
    if scaling and problem.small_width is not None:
        x_map = padded(scaling.x_map, problem.n_inputs, problem.small_width)
        scaling = replace(scaling, x_map=x_map)
    function = Keyed(watch.function, None)
    if isinstance(watch.function, str):
        function = Keyed(READY_MADE[watch.function], watch.function)
    return Watching(np.int32(problem.period_of(watch)), scaling, None, function)


def _settings(
    cost: CostLike, optimizer: OptimizerLike, rules: tuple[StopRule, ...], n_inputs: int
) -> tuple[Setting, Setting, tuple[Setting, ...]]:
    own = as_cost(cost)
    numbers = {name: getattr(own, name) for name in own.traced}
    for name in ("l2", "l1") if has_l1(own) else ("l2",):
        rate = getattr(own, name)
        numbers[name] = padded(np.array(rate), n_inputs) if isinstance(rate, tuple) else rate
    if "l1" not in numbers and not overrides(own, "penalty"):
        own = require.with_fields(own, l1=0.0)
    stop = (
        Setting.of(r, {name: getattr(r, name) for name in r.traced}, is_stock(type(r)))
        for r in rules
    )
    return (
        Setting.of(own, numbers, is_stock(type(cost))),
        setting_of(optimizer),
        tuple(stop),
    )


_stock_settings = lru_cache(maxsize=256)(_settings)


def inputs_of(problem: Problem, make: Callable[..., Matrix]) -> Inputs:
    """`make(function, x, *rest)` calls the `function` that stores `x`, or stands in for it."""
    numbers, rows, spec = numbers_of(problem), problem.rows, problem.spec
    store = partial(_stored, problem, numbers.units, make)
    train = problem.condensed or store(rows.data, rows.train_at, spec.n_rows)
    is_squared = is_least_squares(as_cost(problem.cost)) and numbers.units.outputs is None
    return numbers._replace(
        train=train,
        validation=rows.held_from and store(rows.held_from, rows.held_at, spec.n_held),
        cycle=cycle_of(train.h) if spec.shuffle == "alternate" and train.h is not None else None,
        least_start=_cost_of_zeros(train.y[: rows.n_train]) if is_squared else 1.0,
        watches=tuple(
            replace(watching, rows=_watched_rows(problem, make, name))
            for name, watching in zip(problem.watches, numbers.watches, strict=True)
        ),
    )


def _watched_rows(problem: Problem, make: Callable[..., Matrix], name: str) -> Data | None:
    watch, rows = problem.watches[name], problem.rows
    if watch.function == "params":
        return None
    data: Any = rows.held_from if isinstance(watch.data, str) else rows.watched.get(name, rows.data)
    at = rows.train_at if watch.data is None else None
    at = rows.held_at if isinstance(watch.data, str) else at
    shape = (len(data.x if at is None else at), *problem.signature(problem.n_inputs).row)
    x_type = np.dtype(problem.integers or problem.dtype)
    rest = tuple(_picked(field, at) for field in (data.y, data.h, data.weight))
    rest = jax.tree.map(lambda field: field.astype(problem.dtype), rest)
    return Data(make(_stored_inputs, data.x, shape, x_type, at, None, None), *rest)


def _cost_of_zeros(y: Matrix) -> float:
    """The squared error of a model that gives nothing, or 1 if that is no measure."""
    cost = np.einsum("ij,ij->", y, y) / (2 * len(y))
    return float(cost) if 0 < cost < np.inf else 1.0


def _stored(
    problem: Problem,
    units: Units,
    make: Callable[..., Matrix],
    data: Data,
    rows: RowNumbers | None,
    size: int,
) -> Data:
    """The rows as the loop reads them: scaled, cast, of mean weight 1, and padded to `size`."""
    scaling, dtype = problem.scaling if units.scaling is None else None, np.dtype(problem.dtype)
    y, h, weight = (_picked(field, rows) for field in (data.y, data.h, data.weight))
    if scaling is not None and not scaling.log_link and y.shape[1] == len(scaling.y_scale):
        y = (y - scaling.y_shift) / (scaling.y_scale if units.outputs is None else 1)
    is_narrowed = scaling is not None and not units.deferred
    signature = problem.spec.signature if is_narrowed else problem.signature(problem.n_inputs)
    shape, x_type = (size, *signature.row), np.dtype(problem.integers or dtype)
    try:
        with np.errstate(over="raise"):
            how = (None, scaling.x_shift) if scaling and units.deferred else (scaling, None)
            x = make(_stored_inputs, data.x, shape, x_type, rows, *how)
            y = y.astype(dtype)
    except FloatingPointError:
        name, table = max(("x", data.x), ("y", data.y), key=lambda pair: np.abs(pair[1]).max())
        raise ValueError(
            f"{name} holds {np.abs(table).max():g}, too large for {dtype}; scale it or use float64"
        ) from None
    rest = [y, h, None if weight is None else weight / weight.mean()]
    if size > len(y):  # Copies of the last row, whose loss is finite if any is.
        rest = [own if own is None else own.take(np.arange(size), 0, mode="clip") for own in rest]
    return Data(x, *rest)


def _stored_inputs(
    x: Matrix,
    shape: tuple[int, ...],
    dtype: np.dtype,
    rows: RowNumbers | None,
    scaling: Scaling | None,
    shift: PerColumn | None,
) -> Any:
    """One pass and one copy: scaled, or only less a `shift`, or as it is."""
    if is_sparse(x):
        return stored_sparse(x if rows is None else x[rows], dtype, scaling)
    width = x.shape[1] if scaling is None else scaling.n_scaled
    stored = aligned_empty((shape[0], math.prod(shape[1:])), dtype)
    real = stored[: len(x if rows is None else rows), :width]

    def fill(part: slice) -> None:
        chunk = x[part if rows is None else rows[part]]
        with np.errstate(over="raise"):
            if shift is not None:
                np.subtract(chunk, shift, out=real[part])
            else:
                real[part] = chunk if scaling is None else scaling.inputs(chunk)

    for_each_chunk(fill, real)
    stored[:, width:], stored[len(real) :, :width] = 0, real[-1]
    return stored.reshape(shape)


def for_sibling(inputs: Inputs, problem: Problem) -> Inputs:
    """For a problem whose `family` has these `inputs`."""

    def with_weights(stored: Data, rows: Any) -> Data:
        weight, n_rows = np.zeros(len(stored.y)), len(rows.weight)
        np.multiply(rows.weight, n_rows / rows.weight.sum(), out=weight[:n_rows])
        return Data(stored.x, stored.y, None, weight)

    rows, held, head = problem.rows, inputs.validation, problem.family or problem
    return inputs._replace(
        total_weight=float(rows.data.weight.sum()),
        cost=inputs.cost if problem.cost is head.cost else _settings_of(problem)[0],
        train=problem.condensed or with_weights(inputs.train, rows.data),
        validation=held and with_weights(held, rows.held_from),
    )


def _picked(field: np.ndarray | None, rows: RowNumbers | None) -> Any:
    return field if field is None or rows is None else field[rows]
