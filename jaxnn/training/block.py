"""Turns tasks into the arrays of one block: the members that run in one compiled program."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.costs import SquaredError, as_cost
from jaxnn.data import Data
from jaxnn.models import Linear, Params
from jaxnn.ownership import is_stock
from jaxnn.runtime.devices import default_device
from jaxnn.runtime.memory import aligned_empty, for_each_chunk
from jaxnn.training.optimizer import is_stock_call, trace_call
from jaxnn.training.order import cycle_of
from jaxnn.training.program import Layout, Problem, Program
from jaxnn.training.scaling import Scaling
from jaxnn.training.task import Task
from jaxnn.training.traced import Traced


class Block(NamedTuple):
    program: Program
    layout: Layout
    problems: Problem
    seeds: np.ndarray
    init: Params | None
    total_steps: int
    interval: int
    origin: int

    def with_seeds(self, seeds: Sequence[int]) -> "Block":
        """The same problems, for one seed per member."""
        used = seeds[:1] if self.layout.shared_seed else seeds
        return self._replace(seeds=np.array(used, np.uint32))


def assemble(tasks: Sequence[Task], *, shared_seed: bool = True) -> Block:
    """A member for each task, still without seeds. What all members share is stored once."""
    program, width, made = tasks[0].program, len(tasks), _Once()
    trees = {id(task): problem_of(task, made) for task in {id(t): t for t in tasks}.values()}
    flat = {key: jax.tree.leaves(tree) for key, tree in trees.items()}
    # A single example's values lie side by side for all members, as vector loads want them.
    axis = -1 if program.batch_size == 1 else 0
    leaves, axes = [], []
    for index, first in enumerate(flat[id(tasks[0])]):
        shared = all(
            own[index] is first or np.array_equal(own[index], first) for own in flat.values()
        )
        axes.append(None if shared else axis)
        leaves.append(first if shared else np.stack([flat[id(t)][index] for t in tasks], axis))
    leaves = [_as_argument(leaf, program.dtype) for leaf in leaves]
    problems = jax.tree.unflatten(jax.tree.structure(trees[id(tasks[0])]), leaves)

    init = tasks[0].init
    if init is not None and width > 1:
        init = jax.tree.map(lambda *own: np.stack(own), *(task.init for task in tasks))
    # Members with one seed share one order, unless each lays out its epochs in its own way.
    axes_tree = jax.tree.unflatten(jax.tree.structure(problems), axes)
    shared_seed = width == 1 or (shared_seed and not jax.tree.leaves(axes_tree.cycle))
    layout = Layout(width, tuple(axes), shared_seed, default_device().platform == "cpu")
    times = (tasks[0].total_steps, tasks[0].setup.interval, tasks[0].setup.origin)
    return Block(program, layout, problems, np.empty(0, np.uint32), init, *times)


def problem_of(task: Task, made: Callable[..., Any]) -> Problem:
    setup, unscaled = task.setup, task.program.unscaled
    scaling, holdout = setup.scaling, setup.recipe.holdout
    applied = None if unscaled else scaling  # To the stored rows.
    train = _stored(task.data, task.train_rows, applied, setup.dtype, made)
    held = task.held and _stored(task.held, task.held_rows, applied, setup.dtype, made)
    weight, h = (_picked(field, task.train_rows) for field in (task.data.weight, task.data.h))
    cycles = task.program.shuffle == "alternate" and h is not None
    bounds = scaling and scaling.bounds
    if applied is not None and bounds is not None:
        bounds = (bounds - applied.x_shift) * np.where(applied.x_map > 0, applied.x_map, 1)
    cost, optimizer, stop = settings_of(task)
    return Problem(
        train=train,
        validation=held,
        cycle=cycle_of(h) if cycles else None,
        total_weight=float(task.program.n_rows if weight is None else weight.sum()),
        x_map=scaling.x_map if scaling and isinstance(setup.model, Linear) else None,
        scaling=scaling if unscaled or (task.program.as_sklearn and task.program.has_l2) else None,
        bounds=bounds,
        margin=holdout.margin if holdout and is_stock(type(setup.cost)) else None,
        least_start=_cost_of_zeros(train.y) if type(setup.cost) is SquaredError else 1.0,
        error_unit=np.ones(setup.n_outputs) if applied is None else applied.y_scale,
        cost_unit=1.0 if task.program.uneven_targets else task.cost_units[0],
        output_units=task.cost_units if task.program.uneven_targets else None,
        cost=cost,
        optimizer=optimizer,
        stop=stop,
    )


def settings_of(task: Task) -> tuple[Any, ...]:
    """The cost, the optimizer and the stop rules, as pytrees of their numbers."""
    recipe, cost, meaning = task.setup.recipe, as_cost(task.setup.cost), task.program.meaning
    stop = tuple(Traced.of(rule, vars(rule)) for rule in recipe.rules)
    l2 = np.array(cost.l2) if isinstance(cost.l2, tuple) else cost.l2
    return (
        Traced.of(cost, {"l2": l2}, None if is_stock(type(task.setup.cost)) else meaning),
        trace_call(recipe.optimizer, None if is_stock_call(recipe.optimizer) else meaning),
        stop,
    )


def _cost_of_zeros(y: np.ndarray) -> float:
    """The squared error of a model that gives nothing, or 1 if that is no measure."""
    cost = np.einsum("ij,ij->", y, y) / (2 * len(y))
    return float(cost) if 0 < cost < np.inf else 1.0


class _Once:
    """Calls a function once for each set of the very same arguments, so members share arrays."""

    def __init__(self) -> None:
        self._results: dict[Any, Any] = {}

    def __call__(self, function: Callable[..., Any], table: np.ndarray, *rest: Any) -> Any:
        view = (table.__array_interface__["data"], table.shape, table.strides, table.dtype)
        key = (function, view, *map(id, rest))
        if key not in self._results:
            self._results[key] = function(table, *rest)
        return self._results[key]


def _stored(data: Data, rows: Any, scaling: Scaling | None, dtype: str, made: Any) -> Data:
    """The rows as the loop reads them: scaled, in `dtype`, and with a mean weight of 1."""
    y, h, weight = (_picked(field, rows) for field in (data.y, data.h, data.weight))
    if scaling is not None and y.shape[1] == len(scaling.y_scale):
        y = (y - scaling.y_shift) / scaling.y_scale
    try:
        with np.errstate(over="raise"):
            x, y = made(_stored_inputs, data.x, rows, scaling, np.dtype(dtype)), y.astype(dtype)
    except FloatingPointError:
        name, table = max(("x", data.x), ("y", data.y), key=lambda pair: np.abs(pair[1]).max())
        raise ValueError(
            f"{name} holds {np.abs(table).max():g}, too large for {dtype}; scale it or use float64"
        ) from None
    return Data(x, y, h, None if weight is None else weight / weight.mean())


def _stored_inputs(x: np.ndarray, rows: Any, scaling: Scaling | None, dtype: np.dtype) -> Any:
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


def _picked(field: Any, rows: np.ndarray | None) -> Any:
    return field if field is None or rows is None else field[rows]


def _as_argument(leaf: Any, dtype: str) -> np.ndarray:
    """Row numbers stay int32; every other number takes the fit's dtype."""
    leaf = np.asarray(leaf)
    return leaf if leaf.dtype == np.int32 else leaf.astype(dtype, copy=False)
