"""A check: measure one member, keep its best weights, and decide whether it has finished."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxnn.training.members import select
from jaxnn.training.newton import newton
from jaxnn.training.objective import Objective
from jaxnn.training.program import Problem, Program, Report, State
from jaxnn.training.status import RUNNING, Status
from jaxnn.training.stopping import GradientNorm, Patience, Reading

BLOW_UP = 1e30
"""A run stops once its cost is this many times its first, as it would have in float32."""
LOST = 1e4
"""A run that ends at this many times its first cost has diverged too. On the way, it may."""


def check(
    program: Program, problem: Problem, seed: Any, state: State, turn: Any, rows_seen: Any
) -> tuple[State, jax.Array, jax.Array]:
    """The new state, and the training and validation costs in the user's units."""
    objective = Objective(program, problem)
    params = objective.stepper.for_use(state.params, state.optimizer)
    value, gradient = _measure(objective, params, state, rows_seen)
    held_out = objective.slice_loss(params, seed, turn)
    score = value if problem.validation is None else held_out
    rules = [rule.value() for rule in problem.stop]

    least = next((rule.tolerance for rule in rules if isinstance(rule, Patience)), 0.0)
    least = least / problem.cost_unit if program.as_sklearn else least
    gained = score + least < state.best_score
    without_gain = jnp.where(gained, 0, state.checks_without_gain + 1)
    improved = score < state.best_score
    best = select(improved, params, state.best) if program.keep_best else None

    status = jnp.int32(RUNNING)
    if rules:
        unit = problem.cost_unit
        worst, mean = objective.errors(params) if program.reads_errors else (jnp.nan, jnp.nan)
        norm = jnp.nan if gradient is None else optax.tree.norm(gradient)
        costs = (value * unit, state.objective * unit)
        reading = Reading(state.steps, *costs, norm, worst, mean, without_gain)
        for rule in reversed(rules):
            status = jnp.where(rule.met(reading), rule.status.code, status)
    start_cost = jnp.where(
        jnp.isfinite(state.start_cost), state.start_cost, size_at_start(problem, value)
    )
    status = jnp.where(jnp.abs(value) < BLOW_UP * start_cost, status, Status.diverged.code)

    if program.stepwise and params is not state.params:
        gradient = jax.grad(objective)(state.params)
    state = state._replace(
        gradient=gradient if program.stepwise else None,
        objective=value,
        loss_sum=jnp.zeros_like(state.loss_sum),
        best=best,
        best_score=jnp.where(improved, score, state.best_score),
        checks_without_gain=without_gain,
        start_cost=start_cost,
        status=status,
    )
    return state, value * problem.cost_unit, held_out * problem.cost_unit


def size_at_start(problem: Problem, cost: jax.Array) -> jax.Array:
    return jnp.maximum(jnp.abs(cost), problem.least_start)


def _measure(objective: Objective, params: Any, state: State, rows_seen: Any) -> tuple[Any, Any]:
    """The training cost and its gradient if anything needs that."""
    program, problem = objective.program, objective.problem
    # In any other optimizer, a later part may move the weights from where the search left them.
    ends_in_search = problem.optimizer.factory in (newton, optax.lbfgs)
    if program.stepwise and ends_in_search and search_keeps_gradient(state.optimizer):
        return optax.value_and_grad_from_state(objective)(params, state=state.optimizer)
    if program.stepwise or any(isinstance(r.form.value, GradientNorm) for r in problem.stop):
        return jax.value_and_grad(objective)(params)
    if program.exact:
        return objective(params), None
    mean = state.loss_sum / rows_seen
    return mean if program.as_sklearn else mean + objective.penalty(params), None


def search_keeps_gradient(optimizer_state: Any) -> bool:
    """Whether a line search has left the cost and gradient at the new point in its state."""
    found = [optax.tree.get_all_with_path(optimizer_state, key) for key in ("value", "grad")]
    return all(len(places) == 1 and places[0][1] is not None for places in found)


def report(program: Program, problem: Problem, state: State) -> Report:
    """The kept parameters with their costs, measured afresh on all rows."""
    objective = Objective(program, problem)

    def costs(objective: Objective, params: Any, value: Any = None) -> jax.Array:
        value = objective(params) if value is None else value
        return jnp.stack([value, objective.validation_loss(params)]) * problem.cost_unit

    params = objective.stepper.for_use(state.params, state.optimizer)
    last = kept = costs(objective, params, state.objective if program.stepwise else None)
    if program.keep_best:
        # A run can end between checks, so the last weights get their chance here.
        best, score = costs(objective, state.best), int(problem.validation is not None)
        is_last = last[score] < best[score] * (1 if problem.margin is None else 1 + problem.margin)
        params, kept = select(is_last, (params, last), (state.best, best))
    if problem.bounds is not None or program.uneven_targets:
        kept = costs(Objective(program, problem, as_given=True), params)
    return Report(params, kept[0], kept[1], last[0], last[1])
