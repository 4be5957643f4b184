"""Settles a `Problem`, once, on the host."""

import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike, default_cost
from jaxnn.data import Data, names_in
from jaxnn.models import Linear, Model, Params, has_own_equation
from jaxnn.targets import count_outputs
from jaxnn.training.loop.clock import MAX_STEPS
from jaxnn.training.networks.standardising import widened
from jaxnn.training.preparing import arguments, format_1
from jaxnn.training.preparing.defaults import recipe_for, scaling_for
from jaxnn.training.preparing.fingerprint import fingerprint
from jaxnn.training.preparing.holding_out import hold_out
from jaxnn.training.preparing.specifying import Meanings, spec_of, with_meaning
from jaxnn.training.problem import EDITION, Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.regression.defaults import small_width, steps_before_host
from jaxnn.training.scaling.limits import leaves_rows_raw
from jaxnn.training.scaling.scaling import absorbs_scaling


def prepare(
    model: Model,
    data: Data,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    init: Params | None = None,
    *,
    earlier: Problem | None = None,
    edition: int = EDITION,
    meanings: Meanings | None = None,
    most_rows: int | None = None,
) -> Problem:
    """Raise `ValueError` for whatever is wrong, before anything is compiled.

    A resumed fit passes its `earlier` problem, whose outputs, columns and scaling then stand.
    The problems of one call may share `meanings`, so that each piece of code is traced once.
    A population gives the `most_rows` of its tables, and pads no further.
    """
    arguments.require_model(model)
    require.instance("data", data, Data)
    columns = (earlier.columns, earlier.target_columns) if earlier else names_in(data)
    flat = earlier.flat if earlier else np.ndim(data.y) == 1
    data = arguments.as_rows(model, data, columns, earlier.n_inputs if earlier else None)
    n_inputs, checksum = data.x.shape[1], fingerprint(data)
    cost = default_cost(model) if cost is None else cost
    recipe = recipe_for(model, data, edition) if recipe is None else recipe
    require.instance("recipe", recipe, Recipe)
    if init is not None:
        init, n_outputs = arguments.as_init(model, init, data)
    else:
        n_outputs = earlier.n_outputs if earlier else count_outputs(model, data.y)
    arguments.require_fit_to_train(model, cost, n_inputs, n_outputs)
    arguments.require_targets(model, cost, data, n_outputs, "y")

    own_held = None
    if recipe.holdout and isinstance(recipe.holdout.rows, Data):
        own_held = arguments.as_rows(model, recipe.holdout.rows, columns, n_inputs, "validation")
        arguments.require_targets(model, cost, own_held, n_outputs, "validation y")
    checksum = fingerprint(own_held, start=checksum)
    if earlier and earlier.edition == 1 and format_1.has_same_rows(earlier, recipe, data, own_held):
        edition, checksum = 1, earlier.fingerprint
    rows = hold_out(model, recipe, data, own_held, n_outputs, edition)
    train, is_regression = rows.train, isinstance(model, Linear)

    scaling = earlier.scaling if earlier else None
    if earlier and scaling and earlier.fingerprint != checksum and not is_regression:
        scaling = widened(scaling, model, cost, train)
    if recipe.scale and scaling is None:
        scaling = scaling_for(model, cost, recipe, train, n_outputs, edition)
        if init is not None and absorbs_scaling(model):
            init = scaling.from_user(model, init)

    # Raw rows may hold a small spread on a large shift, which float32 would lose.
    is_raw = leaves_rows_raw(model, cost, scaling)
    dtype = recipe.dtype or ("float64" if is_regression or is_raw else "float32")
    dtype = earlier.dtype if earlier else dtype
    folded = is_regression and dtype == "float64"
    folded |= is_raw and absorbs_scaling(model) and has_own_equation(model)

    per_epoch, interval, total = _steps(recipe, len(train.x), earlier)
    shape, timing = (n_inputs, n_outputs, flat, *columns), (per_epoch, interval)
    problem = Problem(
        model, cost, recipe, scaling, dtype, *shape, checksum, *timing, edition, folded
    )
    # The rest is worked out from the problem itself, which nobody else holds yet.
    require.settle(problem, rows=rows, init=init)
    most = steps_before_host(problem) if edition > 1 else None
    width = small_width(problem, earlier, pads=most_rows is None)
    require.settle(problem, total_steps=min(total, most or total), small_width=width)
    require.settle(problem, spec=spec_of(problem, train, most_rows))
    if problem.is_stock:
        return problem
    return with_meaning(problem, {} if meanings is None else meanings)


def _steps(recipe: Recipe, n_rows: int, earlier: Problem | None) -> tuple[int, int, int]:
    """In an epoch, from one check to the next, and in all."""
    per_epoch = -(-n_rows // (recipe.batch_size or n_rows))
    total = (recipe.epochs or 0) * per_epoch if recipe.steps is None else recipe.steps
    require.count("the number of steps", total, least=0, most=MAX_STEPS)
    if recipe.holdout is None or recipe.holdout.checks is None:
        return per_epoch, per_epoch, total
    return per_epoch, earlier.interval if earlier else max(total // recipe.holdout.checks, 1), total
