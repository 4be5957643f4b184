"""A check: measure one member, keep its best weights, and decide whether it has finished."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxnn.training.members import select
from jaxnn.training.objective import Objective
from jaxnn.training.program import Problem, Program, Report, State
from jaxnn.training.status import RUNNING, Status
from jaxnn.training.stopping import GradientNorm, Patience, Reading

BLOW_UP = 1e30
"""A cost this many times its first value (or 1) has diverged, as it would have in float32."""


def check(
    program: Program, problem: Problem, seed: Any, state: State, turn: Any, rows_seen: Any
) -> tuple[State, jax.Array, jax.Array]:
    """The new state, and the training and validation costs in the user's units."""
    objective = Objective(program, problem)
    value, gradient = _measure(objective, state, rows_seen)
    held_out = objective.slice_loss(state.params, seed, turn)
    score = value if problem.validation is None else held_out
    rules = [rule.value() for rule in problem.stop]

    least = next((rule.tolerance for rule in rules if isinstance(rule, Patience)), 0.0)
    gained = score + least < state.best_score
    without_gain = jnp.where(gained, 0, state.checks_without_gain + 1)
    improved = score < state.best_score
    best = select(improved, state.params, state.best) if program.keep_best else None

    status = jnp.int32(RUNNING)
    if rules:
        unit = problem.cost_unit
        errors = objective.errors(state.params)
        norm = jnp.nan if gradient is None else optax.tree.norm(gradient)
        costs = (value * unit, state.objective * unit)
        reading = Reading(state.steps, *costs, norm, *errors, without_gain)
        for rule in reversed(rules):
            status = jnp.where(rule.met(reading), rule.status.code, status)
    status = jnp.where(jnp.abs(value) < state.ceiling, status, Status.diverged.code)

    state = state._replace(
        gradient=gradient if program.stepwise else None,
        objective=value,
        loss_sum=jnp.zeros_like(state.loss_sum),
        best=best,
        best_score=jnp.where(improved, score, state.best_score),
        checks_without_gain=without_gain,
        ceiling=jnp.fmin(state.ceiling, BLOW_UP * jnp.maximum(jnp.abs(value), 1)),
        status=status,
    )
    return state, value * problem.cost_unit, held_out * problem.cost_unit


def _measure(objective: Objective, state: State, rows_seen: Any) -> tuple[jax.Array, Any]:
    """The training cost and its gradient if anything needs that."""
    program = objective.program
    if program.stepwise and search_keeps_gradient(state.optimizer):
        return optax.value_and_grad_from_state(objective)(state.params, state=state.optimizer)
    if program.stepwise or any(isinstance(r.form, GradientNorm) for r in objective.problem.stop):
        return jax.value_and_grad(objective)(state.params)
    if program.exact:
        return objective(state.params), None
    return state.loss_sum / rows_seen + objective.penalty(state.params), None


def search_keeps_gradient(optimizer_state: Any) -> bool:
    """Whether a line search has left the cost and gradient at the new point in its state."""
    found = [optax.tree.get_all_with_path(optimizer_state, key) for key in ("value", "grad")]
    return all(len(places) == 1 and places[0][1] is not None for places in found)


def report(program: Program, problem: Problem, state: State) -> Report:
    """The kept parameters with their costs, measured afresh on all rows."""
    objective = Objective(program, problem)

    def costs(params: Any, value: Any = None) -> jax.Array:
        value = objective(params) if value is None else value
        return jnp.stack([value, objective.validation_loss(params)]) * problem.cost_unit

    params = state.params
    last = kept = costs(params, state.objective if program.stepwise else None)
    if program.keep_best:
        # A run can end between checks, so the last weights get their chance here.
        best, score = costs(state.best), int(problem.validation is not None)
        params, kept = select(last[score] < best[score], (params, last), (state.best, best))
    return Report(params, kept[0], kept[1], last[0], last[1])
