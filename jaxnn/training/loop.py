"""The one compiled loop, for full batches, mini-batches, single examples and populations.

    for each window of epochs:      draw the order of the rows
        for each check in it:       descend to the check, then measure, keep and stop

Nothing in here raises: the outcome is data.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.hashing import key_of
from jaxnn.models import Params
from jaxnn.training.checking import check, report, size_at_start
from jaxnn.training.descent import descend, draw_batches, window_epochs
from jaxnn.training.members import Members
from jaxnn.training.objective import Objective
from jaxnn.training.program import Clock, Layout, Log, Problem, Program, Report, State
from jaxnn.training.status import RUNNING


class _Carry(NamedTuple):
    step: jax.Array
    checked: jax.Array
    state: State
    log: Log


@partial(jax.jit, static_argnames=("program", "layout"))
def start(
    program: Program, layout: Layout, problems: Problem, seeds: jax.Array, init: Params | None
) -> State:
    """Each member's state before its first step: from `init`, or drawn from its seed."""

    def one(problem: Problem, seed: jax.Array, params: Params | None) -> State:
        if params is None:
            params = program.model.init(jax.random.key(seed), program.n_inputs, program.n_outputs)
        params = jax.tree.map(lambda leaf: jnp.asarray(leaf, program.dtype), params)
        number = partial(jnp.asarray, dtype=program.dtype)
        objective = Objective(program, problem)
        return State(
            params=params,
            optimizer=objective.stepper.init(params),
            gradient=jax.tree.map(jnp.zeros_like, params) if program.stepwise else None,
            objective=number(jnp.nan),
            loss_sum=number(0),
            best=params if program.keep_best else None,
            best_score=number(jnp.inf),
            checks_without_gain=jnp.int32(0),
            # An exact program checks its start anyway.
            start_cost=number(
                jnp.inf if program.exact else size_at_start(problem, objective.on_sample(params))
            ),
            status=jnp.int32(RUNNING),
            steps=jnp.int32(0),
        )

    state = Members(layout, problems, seeds).map(one, init)
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)  # No weak types: one trace.


@partial(jax.jit, static_argnames=("program", "layout"))
def advance(
    program: Program, layout: Layout, problems: Problem, seeds: Any, state: State, times: Any
) -> tuple[jax.Array, State, Log, Report]:
    """Run one stretch. `times` holds a `Clock`, and so does the first result.

    The report is filled in only once the run has ended.
    """
    members, clock = Members(layout, problems, seeds), Clock(*times)
    per_epoch = program.steps_per_epoch
    log_length = min(max((1 << 19) // layout.width, 16), 512)  # A full log ends the stretch.

    def owes_check(carry: _Carry) -> Any:
        return (carry.checked < 0) & program.exact  # The starting weights are measured too.

    def goes_on(carry: _Carry, end: Any) -> jax.Array:
        has_work = ((carry.step < end) | owes_check(carry)) & (carry.log.size < log_length)
        return has_work & (carry.state.status == RUNNING).any()

    def run_window(carry: _Carry) -> _Carry:
        epoch = (carry.step - clock.origin) // per_epoch
        first = clock.origin + epoch * per_epoch
        end = first + jnp.minimum(clock.until - first, window_epochs(program, members) * per_epoch)
        batches = draw_batches(program, members, key_of(seeds, clock.origin), epoch)

        def run_to_check(carry: _Carry) -> _Carry:
            wait = jnp.where(owes_check(carry), 0, _steps_to_check(program, clock, carry.step))
            step = carry.step + jnp.minimum(wait, end - carry.step)
            state = descend(
                program, members, carry.state, batches, carry.step - first, step - first
            )
            state = state._replace(steps=jnp.full_like(state.steps, step))
            moved = _Carry(step, carry.checked, state, carry.log)
            if program.stepwise:
                moved = _check_all(program, members, clock, moved)
            else:
                on_time = step - carry.step == wait
                checker = partial(_check_all, program, members, clock)
                moved = jax.lax.cond(on_time, checker, lambda same: same, moved)
            running = carry.state.status == RUNNING
            return moved._replace(state=members.where(running, moved.state, carry.state))

        return jax.lax.while_loop(partial(goes_on, end=end), run_to_check, carry)

    costs = jnp.zeros((log_length, *state.steps.shape), program.dtype)
    log = Log(jnp.int32(0), jnp.zeros(log_length, jnp.int32), costs, costs)
    carry = _Carry(clock.step, clock.checked, state, log)
    step, checked, state, log = jax.lax.while_loop(
        partial(goes_on, end=clock.until), run_window, carry
    )

    def reports() -> Report:
        return members.map(lambda problem, seed, state: report(program, problem, state), state)

    def blank() -> Report:
        return Report(state.params, *[state.objective] * 4)

    ended = (step >= clock.total) | (state.status != RUNNING).all()
    times = jnp.stack(clock._replace(step=step, checked=checked))
    return times, state, log, jax.lax.cond(ended, reports, blank)


def _check_all(program: Program, members: Members, clock: Clock, carry: _Carry) -> _Carry:
    step, checked, state, log = carry
    number = (step - clock.origin) // clock.interval
    rows_seen = _rows_between(program, jnp.maximum(checked, clock.origin), step, clock.origin)
    turn = jnp.maximum(number - 1, 0)
    state, cost, validation_cost = members.map(
        lambda problem, seed, state: check(program, problem, seed, state, turn, rows_seen), state
    )
    # An entry that the history leaves out is overwritten by the next.
    entries = (step, cost, validation_cost)
    write = partial(jax.lax.dynamic_update_index_in_dim, index=log.size, axis=0)
    count = log.size + (number % _history_spacing(clock, number) == 0).astype(jnp.int32)
    return _Carry(step, step, state, Log(count, *map(write, log[1:], entries)))


def _history_spacing(clock: Clock, number: jax.Array) -> jax.Array:
    """Every check is recorded up to `clock.dense`; then the gap doubles as the count does.

    So the history grows with the logarithm of the steps, and is the same however the run is
    cut into stretches or resumed.
    """
    return jnp.int32(1) << (32 - jax.lax.clz(number // clock.dense))


def _steps_to_check(program: Program, clock: Clock, step: jax.Array) -> jax.Array:
    number, past = jnp.divmod(step - clock.origin, clock.interval)
    if program.watched or program.stepwise:
        return clock.interval - past
    spacing = _history_spacing(clock, number)  # Only the history needs these checks.
    return (spacing - number % spacing) * clock.interval - past


def _rows_between(program: Program, earlier: Any, later: Any, origin: Any) -> jax.Array:
    epochs, steps = jnp.divmod(jnp.stack([earlier, later]) - origin, program.steps_per_epoch)
    whole = (epochs[1] - epochs[0]).astype(program.dtype) * program.n_rows
    return whole + (steps[1] - steps[0]).astype(program.dtype) * program.batch_size
