"""Checks a problem once, on the host, and settles everything that the loop needs to know."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike, CrossEntropy, as_cost, default_cost, takes_whole_batches
from jaxnn.data import Data, as_arrays, is_number_list, matched, names_in
from jaxnn.models import (
    Linear,
    Model,
    Params,
    has_own_equation,
    is_built_in,
    outputs_of,
    weights_of,
)
from jaxnn.models.protocol import require_matching_h
from jaxnn.ownership import is_stock, overrides
from jaxnn.runtime.precision import precision
from jaxnn.training import format_1, targets
from jaxnn.training.cost_probes import cost_units, splits_into_rows
from jaxnn.training.defaults import recipe_for
from jaxnn.training.fingerprint import fingerprint
from jaxnn.training.holding_out import hold_out
from jaxnn.training.newton import ample_steps
from jaxnn.training.optimizer import is_stock_call
from jaxnn.training.order import stride_of
from jaxnn.training.program import Program
from jaxnn.training.recipe import Recipe
from jaxnn.training.scaling import absorbs_scaling
from jaxnn.training.setup import EDITION, Setup
from jaxnn.training.standardising import choose_scaling, needs_raw_rows, widened
from jaxnn.training.stopping import MaxError, MeanError

MAX_PARAMETERS = 200_000_000


@dataclass(frozen=True, eq=False)
class Task:
    """A `Setup` with its rows, which are still the user's own arrays."""

    setup: Setup
    program: Program
    data: Data
    train_rows: np.ndarray | None  # None for all.
    held: Data | None
    held_rows: np.ndarray | None
    total_steps: int
    init: Params | None  # In the descent's coordinates.
    shapes: Params  # Of the parameters, likewise.
    cost_units: np.ndarray  # The descent's cost is the user's over this, or each output's is.
    same_rows: bool  # As those of the fit that is resumed.

    @property
    def train(self) -> Data:
        return self.data if self.train_rows is None else self.data.take(self.train_rows)


def prepare(
    model: Model,
    data: Data,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    init: Params | None = None,
    earlier: Setup | None = None,
    edition: int = EDITION,
) -> Task:
    """Raise `ValueError` for whatever is wrong, before anything is compiled.

    A resumed fit passes its `earlier` setup, whose outputs, columns and scaling then stand.
    """
    _require_model(model)
    require.instance("data", data, Data)
    columns = (earlier.columns, earlier.target_columns) if earlier else names_in(data)
    rows = _as_rows(model, data, columns, earlier.n_inputs if earlier else None)
    n_inputs, checksum = rows.x.shape[1], fingerprint(rows)
    cost = default_cost(model) if cost is None else cost
    if recipe is None:
        recipe = format_1.recipe_for(model, rows) if edition == 1 else recipe_for(model, rows)
    require.instance("recipe", recipe, Recipe)
    if init is not None:
        init, n_outputs = _as_init(model, init, rows)
    else:
        n_outputs = earlier.n_outputs if earlier else targets.count_outputs(model, rows.y)
    _require_fit_to_train(model, cost, n_inputs, n_outputs)
    targets.require_suitable(model, as_cost(cost), rows, n_outputs)

    stride = stride_of(rows.h) if recipe.shuffle == "stride" else 1
    own_held = _own_held_rows(model, cost, recipe, rows, columns, n_outputs)
    checksum = fingerprint(own_held, start=checksum)
    same_rows = earlier is not None and earlier.fingerprint == checksum
    if earlier is not None and earlier.edition == 1:
        same_rows = format_1.has_same_rows(earlier, recipe, rows, own_held)
        if same_rows:
            edition, checksum = 1, earlier.fingerprint
    train_rows, held, held_rows = hold_out(
        model, recipe, rows, own_held, n_outputs, stride, edition
    )
    train = rows if train_rows is None else rows.take(train_rows)

    scaling = earlier.scaling if earlier else None
    if scaling is not None and not same_rows and not isinstance(model, Linear):
        scaling = widened(scaling, model, cost, train)
    if recipe.scale and scaling is None:
        scaling = choose_scaling(model, cost, train, n_outputs, recipe)
        if edition == 1 and not isinstance(model, Linear):
            scaling = format_1.network_scaling(scaling, train)
        if init is not None and absorbs_scaling(model):
            init = scaling.from_user(model, init)
    # Scaling must not show to the user's code. If that could see it, the rows stay as they are.
    unscaled = scaling is not None and (
        needs_raw_rows(model, cost) or (scaling.scales_targets and overrides(cost, "loss"))
    )
    units = cost_units(cost, scaling, unscaled)

    n_rows = len(train.x)
    batch_size = min(recipe.batch_size or n_rows, n_rows)
    per_epoch = -(-n_rows // batch_size)
    total = (recipe.epochs or 0) * per_epoch if recipe.steps is None else recipe.steps
    require.count("the number of steps", total, least=0, most=require.INT32_MAX // 2)
    holdout = recipe.holdout
    interval = per_epoch
    if holdout and holdout.checks:
        interval = earlier.interval if earlier else max(total // holdout.checks, 1)

    # Raw rows may hold a small spread on a large shift, which float32 would lose.
    dtype = recipe.dtype or ("float64" if isinstance(model, Linear) or unscaled else "float32")
    dtype = earlier.dtype if earlier else dtype
    folded = isinstance(model, Linear) and dtype == "float64"
    folded |= unscaled and absorbs_scaling(model) and has_own_equation(model)
    flat = earlier.flat if earlier else np.ndim(data.y) == 1
    shape = (n_inputs, n_outputs, flat, *columns)
    timing = (per_epoch, interval, 0)
    setup = Setup(model, cost, recipe, scaling, dtype, *shape, checksum, *timing, edition, folded)
    shapes = param_shapes(model, setup.n_scaled_inputs, n_outputs)
    if setup.promises_optimum and type(cost) is CrossEntropy and edition > 1:
        total = min(total, ample_steps(count_params(shapes)))  # `regression` goes on from there.
    program = _program(setup, train, held, batch_size, stride, unscaled, len(units) > 1)
    split = (train_rows, held, held_rows)
    return Task(setup, program, rows, *split, total, init, shapes, units, same_rows)


def _program(
    setup: Setup,
    train: Data,
    held: Data | None,
    batch_size: int,
    stride: int,
    unscaled: bool,
    uneven_targets: bool,
) -> Program:
    model, cost, recipe, holdout = setup.model, setup.cost, setup.recipe, setup.recipe.holdout
    weighted = train.weight is not None or (held is not None and held.weight is not None)
    by_row = not takes_whole_batches(as_cost(cost))
    if weighted and not by_row:
        by_row = splits_into_rows(
            model, cost, train, param_shapes(model, setup.n_inputs, setup.n_outputs)
        )
    is_all_stock = is_built_in(model) and is_stock(type(cost)) and is_stock_call(recipe.optimizer)
    stepwise, as_sklearn = setup.is_stepwise, recipe.conventions == "sklearn"
    return Program(
        model=model,
        built_in=model if is_built_in(model) else None,
        meaning=None if is_all_stock else object(),  # Equal to no other until it is worked out.
        dtype=setup.dtype,
        n_inputs=setup.n_scaled_inputs,
        n_outputs=setup.n_outputs,
        n_rows=len(train.x),
        batch_size=batch_size,
        shuffle=recipe.shuffle if setup.steps_per_epoch > 1 else "none",
        stride=stride,
        keep_best=recipe.keeps_best,
        watched=bool(recipe.rules or holdout or recipe.keeps_best),
        exact=stepwise or recipe.seeks_convergence or (not holdout and recipe.keeps_best),
        stepwise=stepwise,
        slices=holdout.slices if holdout else 1,
        reshuffle=bool(holdout and holdout.reshuffle),
        deferred=bool(setup.scaling and setup.scaling.deferred),
        unscaled=unscaled,
        reads_errors=any(isinstance(rule, MaxError | MeanError) for rule in recipe.rules),
        as_sklearn=as_sklearn,
        has_l2=not as_sklearn or bool(as_cost(cost).l2),
        weighted=weighted,
        by_row=by_row,
        uneven_targets=uneven_targets,
    )


def param_shapes(model: Model, n_inputs: int, n_outputs: int) -> Params:
    """The parameters' structure and shapes, without allocating them."""
    find: Any = _remembered_shapes if is_built_in(model) else _shapes
    return find(model, n_inputs, n_outputs)


def _shapes(model: Model, n_inputs: int, n_outputs: int) -> Params:
    with precision("float32"):
        return jax.eval_shape(lambda: model.init(jax.random.key(0), n_inputs, n_outputs))


_remembered_shapes = lru_cache(maxsize=256)(_shapes)


def count_params(shapes: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))


def _require_model(model: Any) -> None:
    if isinstance(model, type) or not (hasattr(model, "init") and hasattr(model, "apply")):
        raise ValueError(
            f"model must be a value with init and apply, such as jaxnn.MLP(), got {model!r}"
        )


def _require_fit_to_train(model: Model, cost: CostLike, n_inputs: int, n_outputs: int) -> None:
    shapes, l2 = param_shapes(model, n_inputs, n_outputs), as_cost(cost).l2
    if (size := count_params(shapes)) > MAX_PARAMETERS:
        raise ValueError(f"model has {size:,} parameters; the limit is {MAX_PARAMETERS:,}")
    if isinstance(l2, tuple) and (not isinstance(model, Linear) or len(l2) != n_inputs):
        raise ValueError(
            f"l2 must be one number or, for a regression, one for each of the {n_inputs} inputs, "
            f"got {len(l2)} for {type(model).__name__}"
        )
    if l2 and not weights_of(shapes) and not overrides(cost, "penalty"):
        raise ValueError(f"l2 acts on parameters with two or more axes, and {model!r} has none")


def _as_rows(model: Model, data: Data, columns: Any, n_inputs: int | None, name: str = "") -> Data:
    rows = as_arrays(matched(data, *columns, name=name), name, finite_x=bool(name))
    require_matching_h(model, rows.h)
    if n_inputs is not None and rows.x.shape[1] != n_inputs:
        raise ValueError(f"{name} x must have {n_inputs} columns, got {rows.x.shape[1]}".strip())
    return rows


def _as_init(model: Model, init: Params, rows: Data) -> tuple[Params, int]:
    """`init` in the model's own structure, and the number of outputs that it has."""
    try:
        leaves = [np.asarray(leaf, np.float64) for leaf in jax.tree.leaves(init, is_number_list)]
        structure = jax.tree.structure(param_shapes(model, rows.x.shape[1], rows.y.shape[1]))
        params = jax.tree.unflatten(structure, leaves)
        h = None if rows.h is None else np.zeros(1)
        with precision("float32"):
            outputs = jax.eval_shape(
                lambda p: outputs_of(model, p, np.zeros_like(rows.x[:1]), h), params
            )
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"init must be parameters of {model!r} for {rows.x.shape[1]} inputs, as model.init "
            f"and fit.params give them (jaxnn.resume continues a Fit): {error}"
        ) from None
    n_outputs = outputs.shape[1]
    wanted = [
        leaf.shape for leaf in jax.tree.leaves(param_shapes(model, rows.x.shape[1], n_outputs))
    ]
    if (given := [leaf.shape for leaf in leaves]) != wanted:
        raise ValueError(f"init must have the shapes {wanted}, got {given}")
    if not all(np.isfinite(leaf).all() for leaf in leaves):
        raise ValueError("init must be finite, got NaN or infinity")
    return params, n_outputs


def _own_held_rows(
    model: Model, cost: CostLike, recipe: Recipe, rows: Data, columns: Any, n_outputs: int
) -> Data | None:
    """The user's own validation rows, if there are any."""
    if recipe.holdout is None or not isinstance(recipe.holdout.rows, Data):
        return None
    held = _as_rows(model, recipe.holdout.rows, columns, rows.x.shape[1], "validation")
    targets.require_suitable(model, as_cost(cost), held, n_outputs, "validation y")
    return held
