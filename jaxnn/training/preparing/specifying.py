"""Finds a problem's `Spec`, with any code of the user's keyed by what it computes now."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn.costs import as_cost, has_l1, takes_whole_batches
from jaxnn.data import Data, picked
from jaxnn.models import Params, is_built_in
from jaxnn.models.sizes import initial, param_shapes, type_in
from jaxnn.models.state import has_training_mode, parted
from jaxnn.ownership import is_stock
from jaxnn.runtime.meaning import Keyed, meaning_of
from jaxnn.runtime.precision import precision
from jaxnn.shapes import Matrix
from jaxnn.sparse import is_sparse
from jaxnn.training.assembling.block import type_of
from jaxnn.training.assembling.cost_probes import splits_into_rows
from jaxnn.training.assembling.inputs import inputs_of
from jaxnn.training.loop.clock import Clock
from jaxnn.training.loop.member import Member
from jaxnn.training.loop.objective import Objective
from jaxnn.training.loop.order import stride_of
from jaxnn.training.loop.spec import Inputs, Spec
from jaxnn.training.preparing.memo import Memo
from jaxnn.training.preparing.padding import rounded_up, stored_rows
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import is_stock_call, searches
from jaxnn.training.regression.defaults import optimizer_of


def stand_ins(problem: Problem) -> tuple[Inputs, Params]:
    """The shapes and types of one member's inputs and parameters."""
    spec, shapes = problem.spec, problem.shapes
    if problem.small_width is not None:
        shapes = param_shapes(problem.model, spec.signature)
    inputs = inputs_of(problem, _shape_alone)._replace(cycle=None)
    return (
        jax.tree.map(lambda a: jax.ShapeDtypeStruct(np.shape(a), type_of(a, spec.dtype)), inputs),
        jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, type_in(spec.dtype, a)), shapes),
    )


def with_meaning(problem: Problem, known: Memo) -> Problem:
    """For a problem that holds code of the user's."""
    recipe, (inputs, params) = problem.recipe, stand_ins(problem)
    inputs = inputs._replace(watches=())  # A fit computes the same whatever is watched.
    leaves, structure = jax.tree.flatten(inputs)
    code = map(id, (problem.model, problem.cost, recipe.optimizer, *recipe.rules))
    if (key := (problem.spec, structure, *leaves, *code)) not in known:
        with precision(problem.dtype):
            known[key] = _meanings(problem, inputs, params)
    of_cost, of_descent = known[key]
    return replace(
        problem, meaning=of_cost, spec=replace(problem.spec, meaning=f"{of_cost}:{of_descent}")
    )


def spec_of(problem: Problem, train: Data, most_rows: int | None) -> Spec:
    model, cost, recipe = problem.model, as_cost(problem.cost), problem.recipe
    holdout, held, stepwise = recipe.holdout, problem.rows.held_from, problem.is_stepwise
    weighted = train.weight is not None or (held is not None and held.weight is not None)
    by_row = not takes_whole_batches(cost)
    if weighted and not by_row:
        by_row = splits_into_rows(problem, train)
    ranks_by_cost = recipe.keeps_best and not holdout
    exact = problem.checks_each_step or ranks_by_cost or any(rule.exact for rule in recipe.rules)
    n_rows, n_held = len(train.x), problem.rows.n_held
    if stored := stored_rows(problem, n_rows, exact or bool(recipe.goals), most_rows):
        n_rows = stored
        if holdout and holdout.slices == 1:
            n_held = rounded_up(n_held, min(stored // 8, 64))  # Each check passes over these.
    return Spec(
        model=Keyed(model, model if is_built_in(model) else None),
        meaning="",
        dtype=problem.dtype,
        signature=problem.signature(problem.small_width or problem.n_scaled_inputs),
        activations=problem.activations,
        n_rows=n_rows,
        n_held=n_held,
        padded=bool(stored),
        batch_size=n_rows if problem.steps_per_epoch == 1 else recipe.batch_size or n_rows,
        shuffle=recipe.shuffle if problem.steps_per_epoch > 1 else "none",
        stride=stride_of(problem.rows.data.h) if recipe.shuffle == "stride" else 1,
        keep_best=recipe.keeps_best,
        every_check=bool(stepwise or recipe.rules or holdout or recipe.keeps_best),
        exact=exact,
        stepwise=stepwise,
        searches=searches(optimizer_of(problem)),
        slices=holdout.slices if holdout else 1,
        reshuffle=bool(holdout and holdout.reshuffle),
        has_penalty=recipe.conventions != "sklearn" or bool(cost.l2 or cost.l1),
        has_l1=has_l1(cost),
        weighted=weighted,
        by_row=by_row,
        training_mode=has_training_mode(model),
        mixes_rows=problem.mixes_rows,
    )


def _meanings(problem: Problem, inputs: Inputs, params: Params) -> tuple[str, str]:
    """Of the model with the cost, which a resumed fit compares, and of the optimizer and rules."""
    model, spec, recipe = problem.model, problem.spec, problem.recipe

    def costs(inputs: Inputs, params: Params) -> object:
        """Each use that the loop makes of the model and the cost, at the shapes it has there."""
        objective, key = Objective(spec, inputs), jax.random.key(0)
        training = replace(objective, key=key if spec.training_mode else None)
        batch = picked(inputs.train, jnp.zeros(spec.batch_size, jnp.int32))
        trained, with_state = parted(model, params)

        def on_batch(own: Params) -> object:
            return training.on_batch(with_state(own), batch, jnp.ones((), spec.dtype))

        return (
            initial(model, key, spec.signature, spec.dtype),
            jax.value_and_grad(on_batch, has_aux=True)(trained),
            training.next_state(params, batch) if spec.training_mode else None,
            objective(params),
            objective.validation_loss(params),
        )

    def step(inputs: Inputs, params: Params) -> object:
        stepper, cost = Member(spec, inputs).stepper, partial(optax.tree.norm, squared=True)
        params = parted(model, params)[0]
        params, state = stepper.step(params, stepper.init(params), cost(params), params, cost)
        return params, state, stepper.for_use(params, state)

    def check(inputs: Inputs, params: Params) -> object:
        member = Member(spec, inputs)
        return member.check(member.start(params), Clock(*jnp.ones(len(Clock._fields), jnp.int32)))

    of_cost = of_descent = ""
    if not problem.has_stock_cost:
        of_cost = meaning_of(costs, inputs._replace(optimizer=None, stop=()), params)  # type: ignore[arg-type]
    if not is_stock_call(recipe.optimizer):
        of_descent = meaning_of(step, inputs, params)
    if any(not (is_stock(type(rule)) and is_built_in(problem.model)) for rule in recipe.rules):
        of_descent += meaning_of(check, inputs, params)
    return of_cost, of_descent


def _shape_alone(
    store: Callable[..., Matrix], x: Matrix, shape: tuple[int, ...], dtype: np.dtype, *how: object
) -> Matrix:
    """What `store` would make of `x`, as a shape without the memory."""
    if is_sparse(x):
        return store(x, shape, dtype, *how)
    return np.broadcast_to(np.zeros((), dtype), shape)
