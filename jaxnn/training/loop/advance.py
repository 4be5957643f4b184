"""The one compiled loop, for full batches, mini-batches, single examples and populations.

    for each window of epochs:      draw the order of the rows
        for each check in it:       `Member.step` up to the check, then `Member.check`

Nothing in here raises: the outcome is data.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.models.layers import identity
from jaxnn.shapes import Count, Scalar
from jaxnn.training.loop.clock import Clock
from jaxnn.training.loop.descent import Window, descend, draw_window
from jaxnn.training.loop.member import Member
from jaxnn.training.loop.members import Members
from jaxnn.training.loop.state import Log, State
from jaxnn.training.recipe.status import RUNNING


class _Run(NamedTuple):
    step: Scalar
    last_check: Scalar
    state: State
    log: Log
    logged: Scalar  # How many of the log's entries are filled.


def advance(
    members: Members, state: State, clock: Clock
) -> tuple[jax.Array, State, Log, dict[str, Any]]:
    """Run one stretch.

    The results are the step, the last check and the entries logged; the state; the log; and
    `Member.finish`, once the run has ended.
    """
    spec = members.spec
    log_length = min(max((1 << 19) // spec.width, 16), 512)  # A full log ends the stretch.

    def at(run: _Run) -> Clock:
        return clock._replace(step=run.step, last_check=run.last_check)

    def owes_check(run: _Run) -> Scalar:
        return (run.last_check < 0) & spec.exact  # The starting weights are measured too.

    def goes_on(end: Count, run: _Run) -> Scalar:
        has_work = ((run.step < end) | owes_check(run)) & (run.logged < log_length)
        return has_work & (run.state.status == RUNNING).any()

    def through_window(run: _Run) -> _Run:
        window = draw_window(members, clock, run.step)
        return jax.lax.while_loop(partial(goes_on, window.end), partial(to_check, window), run)

    def to_check(window: Window, run: _Run) -> _Run:
        wait = jnp.where(owes_check(run), 0, clock.steps_to_check(run.step, spec.every_check))
        step = run.step + jnp.minimum(wait, window.end - run.step)
        moved = run._replace(step=step, state=descend(members, window, run.state, at(run), step))
        if spec.stepwise:
            moved = check(moved)
        else:
            moved = jax.lax.cond(step - run.step == wait, check, identity, moved)
        running = run.state.status == RUNNING
        return moved._replace(state=members.where(running, moved.state, run.state))

    def check(run: _Run) -> _Run:
        method = partial(Member.check, clock=at(run))
        state, values = members.map(method, run.state)
        # An entry that the history leaves out is overwritten by the next.
        write = partial(jax.lax.dynamic_update_index_in_dim, index=run.logged, axis=0)
        log = jax.tree.map(write, run.log, Log(run.step, values))
        return _Run(run.step, run.step, state, log, run.logged + clock.is_logged(run.step))

    blank_entry = Log(jnp.int32(0), members.map(Member.blank_values))
    log = jax.tree.map(lambda leaf: jnp.zeros((log_length, *leaf.shape), leaf.dtype), blank_entry)
    run = _Run(jnp.asarray(clock.step), jnp.asarray(clock.last_check), state, log, jnp.int32(0))
    body: Callable[[_Run], _Run] = through_window
    if spec.is_full_batch:  # It has no order to draw, so one window holds all its steps.
        body = partial(to_check, Window(clock.origin, clock.until, None))
    run = jax.lax.while_loop(partial(goes_on, clock.until), body, run)

    ended = (run.step >= clock.total) | (run.state.status != RUNNING).all()
    finish, blank = (partial(members.map, each) for each in (Member.finish, Member.unfinished))
    ending = jax.lax.cond(ended, finish, blank, run.state)
    return jnp.stack([run.step, run.last_check, run.logged]), run.state, run.log, ending
