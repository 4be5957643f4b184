"""Settles a `Problem`, once, on the host."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike, as_cost, default_cost, has_l1
from jaxnn.data import Data, flattened, holds_exactly, names_in
from jaxnn.models import Model, Params, has_own_equation, is_dense
from jaxnn.runtime.memory import identity_of
from jaxnn.sparse import dense, is_sparse
from jaxnn.training.loop.clock import MAX_STEPS
from jaxnn.training.networks.standardising import widened
from jaxnn.training.preparing import arguments, format_1, sizing, watches
from jaxnn.training.preparing.defaults import recipe_for, scaling_for
from jaxnn.training.preparing.families import condensed_once
from jaxnn.training.preparing.fingerprint import fingerprint, of_table
from jaxnn.training.preparing.holding_out import hold_out
from jaxnn.training.preparing.memo import Memo
from jaxnn.training.preparing.specifying import spec_of, with_meaning
from jaxnn.training.problem import EDITION, Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.watch import Watches, as_watches
from jaxnn.training.regression.condensing import can_condense
from jaxnn.training.regression.defaults import small_width, start_without_bias, steps_before_host
from jaxnn.training.scaling.limits import leaves_rows_raw
from jaxnn.training.scaling.scaling import Scaling, absorbs_scaling


def prepare(
    model: Model,
    data: Data,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    init: Params | sizing.Starts | None = None,
    *,
    watch: Watches | None = None,
    earlier: Problem | None = None,
    edition: int = EDITION,
    memo: Memo | None = None,
    most_rows: int | None = None,
) -> Problem:
    """Raise `ValueError` for whatever is wrong, before anything is compiled.

    A resumed fit passes its `earlier` problem, whose outputs, columns and scaling then stand.
    The problems of one call may share a `memo`, so that they trace and read all things once.
    A population gives the `most_rows` of its tables, and pads no further.
    """
    arguments.require_model(model)
    require.instance("data", data, Data)
    cost = default_cost(model) if cost is None else cost
    memo = Memo() if memo is None else memo
    # Each of these steps settles more of the problem, which nobody else holds yet.
    problem, data = _sized(model, data, cost, recipe, init, earlier, edition, memo)
    require.settle(problem, watches=as_watches(watch))
    train = _settle_rows(problem, data, earlier)
    _settle_units(problem, train, earlier, memo)
    _settle_steps(problem, earlier, pads=most_rows is None)
    if can_condense(problem, is_member=most_rows is not None):
        require.settle(problem, condensed=condensed_once(problem, train, memo))
    require.settle(problem, spec=spec_of(problem, problem.condensed or train, most_rows))
    if not problem.is_stock:
        problem = with_meaning(problem, memo)
    return watches.with_layouts(problem, memo) if problem.watches else problem


def _sized(
    model: Model,
    given: Data,
    cost: CostLike,
    recipe: Recipe | None,
    init: Params | sizing.Starts | None,
    earlier: Problem | None,
    edition: int,
    memo: Memo,
) -> tuple[Problem, Data]:
    """The problem as far as shapes settle it, and its rows as a table."""
    columns = (earlier.columns, earlier.target_columns) if earlier else names_in(given)
    shaped = arguments.as_rows(model, given, columns)
    if not (sparse := earlier.sparse if earlier else sizing.stays_sparse(model, cost, shaped.x)):
        shaped = replace(shaped, x=dense(shaped.x)) if is_sparse(shaped.x) else shaped
    x = earlier.in_its_form(earlier.as_table(shaped.x, "x")) if earlier else flattened(shaped.x)
    data = Data(x, shaped.y, shaped.h, shaped.weight)
    checksum = fingerprint(Data(None, None, data.h, data.weight), memo.once(of_table, x, data.y))
    recipe = recipe_for(model, data, edition) if recipe is None else recipe
    require.instance("recipe", recipe, Recipe)

    if earlier:
        signature, row_shape = earlier.signature(earlier.n_inputs), earlier.row_shape
    else:
        signature = sizing.signature_for(model, given.x, shaped, bool(recipe.scale))
        row_shape = shaped.x.shape[1:] if shaped.x.ndim > 2 else None if signature.row else ()
    if init is not None:
        init, signature = sizing.as_init(model, cost, init, data, signature)
    elif not earlier:
        signature = sizing.with_outputs(model, cost, data, signature)
    shapes, n_outputs, activations = sizing.measured(model, cost, signature, len(x))
    arguments.require_fit_to_train(model, cost, x.shape[1], shapes)
    arguments.require_targets(model, cost, data, n_outputs, "y")
    problem = Problem(
        model,
        cost,
        recipe,
        n_inputs=x.shape[1],
        n_outputs=n_outputs,
        flat=earlier.flat if earlier else np.ndim(given.y) == 1,
        columns=columns[0],
        target_columns=columns[1],
        fingerprint=checksum,
        edition=edition,
        row_shape=row_shape,
        integers=signature.integers,
        sparse=sparse,
        n_asked=None if signature.n_outputs == n_outputs else signature.n_outputs,
        activations=activations,
        init=init,
    )
    if not problem.is_regression:  # Only whitening changes them, so this saves a trace.
        require.settle(problem, shapes=shapes)
    return problem, data


def _settle_rows(problem: Problem, data: Data, earlier: Problem | None) -> Data:
    """Which rows train, and which are held out. It gives the former."""
    recipe, own_held = problem.recipe, None
    if recipe.holdout and isinstance(recipe.holdout.rows, Data):
        own_held = arguments.as_further_rows(problem, recipe.holdout.rows, "validation")
        model, cost, n_outputs = problem.model, problem.cost, problem.n_outputs
        arguments.require_targets(model, cost, own_held, n_outputs, "validation y")
        require.settle(problem, fingerprint=fingerprint(own_held, start=problem.fingerprint))
    if earlier and earlier.edition == 1 and format_1.has_same_rows(earlier, recipe, data, own_held):
        require.settle(problem, edition=1, fingerprint=earlier.fingerprint)
    rows = hold_out(problem, data, own_held)
    rows.watched.update(watches.own_rows(problem))
    train = rows.train
    n_rows = len(train.x) if train.weight is None else int(np.count_nonzero(train.weight))
    require.settle(problem, rows=rows, n_rows=n_rows)
    return train


def _settle_units(problem: Problem, train: Data, earlier: Problem | None, memo: Memo) -> None:
    """The scaling, and the types."""
    model, cost, init = problem.model, problem.cost, problem.init
    scaling, is_regression = earlier.scaling if earlier else None, problem.is_regression
    if earlier and scaling and earlier.fingerprint != problem.fingerprint and not is_regression:
        scaling = widened(scaling, model, cost, train)
    if problem.recipe.scale and scaling is None:
        scaling = _scaling(problem, train, memo)
        lacks_bias = is_regression and not model.intercept and not has_own_equation(model)  # type: ignore[attr-defined]
        if (
            init is None
            and lacks_bias
            and scaling.log_link
            and problem.n_outputs == train.y.shape[1]
        ):
            init = start_without_bias(train, scaling)
        if init is not None and absorbs_scaling(model):
            init = scaling.from_user(model, init)

    # Raw rows may hold a small spread on a large shift, which float32 would lose.
    is_raw = leaves_rows_raw(model, cost, scaling)
    is_fine = is_regression or is_raw or (problem.watches and watches.blurs_in_float32(scaling))
    if not (is_dense(model) or problem.integers or scaling) and train.x.dtype.kind in "iu":
        is_fine = is_fine or not holds_exactly("float32", train.x)  # They may be codes.
    dtype = problem.recipe.dtype or ("float64" if is_fine else "float32")
    dtype = earlier.dtype if earlier else dtype
    folded = is_regression and (dtype == "float64" or problem.sparse)
    folded |= is_raw and absorbs_scaling(model) and has_own_equation(model)
    require.settle(problem, scaling=scaling, init=init, dtype=dtype, folded=folded)
    if problem.integers:
        if dtype == "float32":
            require.settle(problem, integers=problem.integers.replace("64", "32"))
        rows = problem.rows
        tables = {f"watch {name!r}: x": own for name, own in rows.watched.items()}
        for name, own in {"x": rows.data, "validation x": rows.held_from, **tables}.items():
            if own is not None:
                arguments.require_integers(problem, own.x, name)


def _scaling(problem: Problem, train: Data, memo: Memo) -> Scaling:
    if not (problem.has_stock_cost and has_l1(cost := as_cost(problem.cost))):
        return scaling_for(problem, train)
    # It does not depend on the size of an L1 penalty, so one serves a whole path.
    rows = (identity_of(problem.rows.data.x), problem.fingerprint, id(problem.recipe))
    key: Any = (problem.model, require.with_fields(cost, l1=0.0), rows)
    if key not in memo:
        memo[key] = scaling_for(problem, train)
    return memo[key]


def _settle_steps(problem: Problem, earlier: Problem | None, pads: bool) -> None:
    per_epoch, interval, total = _steps(problem.recipe, problem.rows.n_train, earlier)
    require.settle(problem, steps_per_epoch=per_epoch, interval=interval)
    most = steps_before_host(problem) if problem.edition > 1 else None
    width = small_width(problem, earlier, pads)
    require.settle(problem, total_steps=min(total, most or total), small_width=width)


def _steps(recipe: Recipe, n_rows: int, earlier: Problem | None) -> tuple[int, int, int]:
    """In an epoch, from one check to the next, and in all."""
    per_epoch = -(-n_rows // (recipe.batch_size or n_rows))
    total = (recipe.epochs or 0) * per_epoch if recipe.steps is None else recipe.steps
    require.count("the number of steps", total, least=0, most=MAX_STEPS)
    if recipe.holdout is None or recipe.holdout.checks is None:
        return per_epoch, per_epoch, total
    return per_epoch, earlier.interval if earlier else max(total // recipe.holdout.checks, 1), total
