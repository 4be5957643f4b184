"""Checks a problem once, on the host, and settles everything that the loop needs to know."""

import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from jaxnn import checks
from jaxnn.costs import CostLike, as_cost, default_cost, weights_of
from jaxnn.data import Data, checked, is_number_list, matched, names_in
from jaxnn.models import Linear, Model, Params, outputs_of
from jaxnn.models.protocol import require_matching_h
from jaxnn.training import targets
from jaxnn.training.defaults import recipe_for
from jaxnn.training.order import stride_of
from jaxnn.training.program import Program
from jaxnn.training.recipe import Recipe
from jaxnn.training.scaling import (
    Scaling,
    absorbs_scaling,
)
from jaxnn.training.standardising import choose_scaling, widened
from jaxnn.training.stopping import CostChange, GradientNorm
from jaxnn.training.validation import split_rows

MAX_PARAMETERS = 200_000_000


@dataclass(frozen=True, eq=False)
class Setup:
    """What a fit remembers of its problem. It holds no training rows."""

    model: Model
    cost: CostLike
    recipe: Recipe
    scaling: Scaling | None
    dtype: str
    n_inputs: int
    n_outputs: int
    flat: bool  # Whether y was flat.
    columns: tuple[str, ...] | None  # The names in x, and in y if it has several.
    target_columns: tuple[str, ...] | None
    fingerprint: int  # Of the data, to tell whether a resumed fit is on the same rows.
    steps_per_epoch: int
    interval: int  # Steps from one check to the next.
    origin: int = 0  # The step at which these rows were first seen.

    @property
    def n_scaled_inputs(self) -> int:
        return self.n_inputs if self.scaling is None else self.scaling.x_map.shape[-1]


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
) -> Task:
    """Raise `ValueError` for whatever is wrong, before anything is compiled.

    A resumed fit passes its `earlier` setup, whose outputs, columns and scaling then stand.
    """
    _require_model(model)
    checks.instance("data", data, Data)
    columns = (earlier.columns, earlier.target_columns) if earlier else names_in(data)
    rows = _checked_rows(model, data, columns, earlier.n_inputs if earlier else None)
    n_inputs = rows.x.shape[1]
    cost = default_cost(model) if cost is None else cost
    recipe = recipe_for(model, rows) if recipe is None else recipe
    checks.instance("recipe", recipe, Recipe)
    if init is not None:
        init, n_outputs = _checked_init(model, init, rows)
    else:
        n_outputs = earlier.n_outputs if earlier else targets.count_outputs(model, rows.y)
    _require_fit_to_train(model, cost, n_inputs, n_outputs)
    targets.require_suitable(model, as_cost(cost), rows, n_outputs)

    stride = stride_of(rows.h) if recipe.shuffle == "stride" else 1
    train_rows, held, held_rows = _hold_out(model, cost, recipe, rows, columns, n_outputs, stride)
    train = rows if train_rows is None else rows.take(train_rows)
    scaling = earlier.scaling if earlier else None
    if scaling is not None and not isinstance(model, Linear):
        scaling = widened(scaling, train)
    if recipe.scale and scaling is None:
        scaling = choose_scaling(model, cost, train, n_outputs, recipe.scale == "all")
        if init is not None and absorbs_scaling(model):
            init = scaling.from_user(model, init)

    n_rows = len(train.x)
    batch_size = min(recipe.batch_size or n_rows, n_rows)
    per_epoch = -(-n_rows // batch_size)
    total = (recipe.epochs or 0) * per_epoch if recipe.steps is None else recipe.steps
    checks.count("the number of steps", total, least=0, most=checks.INT32_MAX // 2)
    holdout = recipe.holdout
    interval = per_epoch
    if holdout and holdout.checks:
        interval = earlier.interval if earlier else max(total // holdout.checks, 1)

    dtype = recipe.dtype or ("float64" if isinstance(model, Linear) else "float32")
    flat = earlier.flat if earlier else np.ndim(data.y) == 1
    shape = (n_inputs, n_outputs, flat, *columns)
    setup = Setup(
        model, cost, recipe, scaling, dtype, *shape, _fingerprint(rows, held), per_epoch, interval
    )
    stepwise = per_epoch == 1 and interval == 1
    program = Program(
        model=model,
        dtype=dtype,
        n_inputs=setup.n_scaled_inputs,
        n_outputs=n_outputs,
        n_rows=n_rows,
        batch_size=batch_size,
        shuffle=recipe.shuffle if per_epoch > 1 else "none",
        stride=stride,
        keep_best=recipe.keeps_best,
        watched=bool(recipe.rules or holdout or recipe.keeps_best),
        exact=stepwise or _needs_exact_cost(recipe),
        stepwise=stepwise,
        slices=holdout.slices if holdout else 1,
        reshuffle=bool(holdout and holdout.reshuffle),
        deferred=bool(scaling and scaling.deferred),
    )
    return Task(setup, program, rows, train_rows, held, held_rows, total, init)


@lru_cache(maxsize=256)
def param_shapes(model: Model, n_inputs: int, n_outputs: int) -> Params:
    """The parameters' structure and shapes, without allocating them."""
    return jax.eval_shape(lambda: model.init(jax.random.key(0), n_inputs, n_outputs))


def count_params(model: Model, n_inputs: int, n_outputs: int) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(param_shapes(model, n_inputs, n_outputs)))


def _require_model(model: Any) -> None:
    if isinstance(model, type) or not (hasattr(model, "init") and hasattr(model, "apply")):
        raise ValueError(
            f"model must be a value with init and apply, such as jaxnn.MLP(), got {model!r}"
        )
    try:
        hash(model)
    except TypeError:
        raise ValueError(
            f"model must be hashable, such as a frozen dataclass without arrays, got {model!r}"
        ) from None


def _require_fit_to_train(model: Model, cost: CostLike, n_inputs: int, n_outputs: int) -> None:
    if (size := count_params(model, n_inputs, n_outputs)) > MAX_PARAMETERS:
        raise ValueError(f"model has {size:,} parameters; the limit is {MAX_PARAMETERS:,}")
    if as_cost(cost).l2 and not weights_of(param_shapes(model, n_inputs, n_outputs)):
        raise ValueError(f"l2 acts on parameters with two or more axes, and {model!r} has none")


def _checked_rows(
    model: Model, data: Data, columns: Any, n_inputs: int | None, name: str = ""
) -> Data:
    rows = checked(matched(data, *columns, name=name), name)
    require_matching_h(model, rows.h)
    if n_inputs is not None and rows.x.shape[1] != n_inputs:
        raise ValueError(f"{name} x must have {n_inputs} columns, got {rows.x.shape[1]}".strip())
    return rows


def _checked_init(model: Model, init: Params, rows: Data) -> tuple[Params, int]:
    """`init` in the model's own structure, and the number of outputs that it has."""
    try:
        leaves = [np.asarray(leaf, np.float64) for leaf in jax.tree.leaves(init, is_number_list)]
        structure = jax.tree.structure(param_shapes(model, rows.x.shape[1], rows.y.shape[1]))
        params = jax.tree.unflatten(structure, leaves)
        h = None if rows.h is None else np.zeros(1)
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


def _hold_out(
    model: Model, cost: Any, recipe: Recipe, rows: Data, columns: Any, n_outputs: int, stride: int
) -> tuple[np.ndarray | None, Data | None, np.ndarray | None]:
    """The training row numbers, the table that held-out rows come from, and their numbers."""
    holdout = recipe.holdout
    if holdout is None:
        return None, None, None
    train_rows, held, held_rows = None, rows, None
    if isinstance(holdout.rows, Data):
        held = _checked_rows(model, holdout.rows, columns, rows.x.shape[1], "validation")
        targets.require_suitable(model, as_cost(cost), held, n_outputs, "validation y")
    elif isinstance(holdout.rows, str):
        if rows.weight is None or rows.weight.all():
            raise ValueError('validation="zero_weight" needs some rows of weight 0, and got none')
        held = Data(rows.x, rows.y, rows.h, (rows.weight == 0).astype(np.float64))
    else:
        classes = targets.classes_of(model, rows.y, n_outputs)
        train_rows, held_rows = split_rows(
            len(rows.x),
            holdout.rows,
            classes=classes,
            block=stride,
            last=holdout.last,
            seed=holdout.seed,
        )
        for side, part in (("training", train_rows), ("held-out", held_rows)):
            if rows.weight is not None and not rows.weight[part].any():
                raise ValueError(f"validation={holdout.rows} leaves every {side} row a weight of 0")
    n_held = len(held.x if held_rows is None else held_rows)
    if holdout.slices > n_held:
        raise ValueError(f"slices must be at most the {n_held} held-out rows, got {holdout.slices}")
    return train_rows, held, held_rows


def _needs_exact_cost(recipe: Recipe) -> bool:
    if any(isinstance(rule, CostChange | GradientNorm) for rule in recipe.rules):
        return True
    return recipe.validation is None and recipe.keeps_best


def _fingerprint(*tables: Data | None) -> int:
    """A checksum of the shapes and of a sample of the rows, cheap enough for every fit."""
    checksum = 0
    for field in jax.tree.leaves(tables):
        sample = field[:: max(len(field) // 64, 1)].astype(np.float64)
        checksum = zlib.crc32(sample.tobytes(), checksum + len(field))
    return checksum
