"""The one compiled loop, for full batches, mini-batches, single examples and populations.

    for each window of epochs:      draw the order of the rows
        for each check in it:       `Member.step` up to the check, `Member.check`, and any watch

Nothing in here raises: the outcome is data.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.models.layers import identity
from jaxnn.shapes import Count, Scalar
from jaxnn.training.loop import watching
from jaxnn.training.loop.clock import Clock
from jaxnn.training.loop.descent import Window, descend, draw_window
from jaxnn.training.loop.member import Member
from jaxnn.training.loop.members import Members
from jaxnn.training.loop.state import Log, State
from jaxnn.training.loop.watching import Tape
from jaxnn.training.recipe.status import RUNNING


class _Run(NamedTuple):
    step: Scalar
    last_check: Scalar
    state: State
    history: Tape
    watched: list[Tape]


def advance(
    members: Members, state: State, clock: Clock
) -> tuple[jax.Array, State, list[Log], dict[str, Any]]:
    """Run one stretch.

    The results are the step, the last check and the points in each log; the state; the logs, of
    the history and then of each watch; and `Member.finish`, once the run has ended.
    """
    spec = members.spec

    def at(run: _Run) -> Clock:
        return clock._replace(step=run.step, last_check=run.last_check)

    def owes_check(run: _Run) -> Scalar:
        return (run.last_check < 0) & spec.exact  # The starting weights are measured too.

    def goes_on(end: Count, run: _Run) -> Scalar:
        has_work = (run.step < end) | owes_check(run)
        for tape in (run.history, *run.watched):
            has_work &= tape.has_room
        return has_work & (run.state.status == RUNNING).any()

    def through_window(run: _Run) -> _Run:
        window = draw_window(members, clock, run.step)
        return jax.lax.while_loop(partial(goes_on, window.end), partial(to_check, window), run)

    def to_check(window: Window, run: _Run) -> _Run:
        wait = jnp.where(owes_check(run), 0, clock.steps_to_check(run.step, spec.every_check))
        most = jnp.minimum(wait, window.end - run.step)
        step = run.step + watching.steps_to_watch(members, run.step - clock.origin, most)
        moved = run._replace(step=step, state=descend(members, window, run.state, at(run), step))
        if spec.stepwise:
            moved = check(moved)
        else:
            moved = jax.lax.cond(step - run.step == wait, check, identity, moved)
        state = members.where(run.state.status == RUNNING, moved.state, run.state)
        watched = watching.recorded(members, run.watched, state.point, step, clock.origin)
        return moved._replace(state=state, watched=watched)

    def check(run: _Run) -> _Run:
        state, values = members.map(partial(Member.check, clock=at(run)), run.state)
        history = run.history.written(run.step, values, clock.is_logged(run.step))
        return run._replace(last_check=run.step, state=state, history=history)

    def finish(run: _Run) -> dict[str, Any]:
        ending = members.map(Member.finish, run.state)
        kept = last = watching.all_values(members, ending["params"])
        if spec.keep_best and run.watched:
            last = watching.all_values(members, members.map(Member.in_use, run.state.point))
        return ending | {"kept_watched": kept, "last_watched": last}

    def unfinished(run: _Run) -> dict[str, Any]:
        blank = [watching.blank_point(tape) for tape in run.watched]
        watched = dict.fromkeys(("kept_watched", "last_watched"), blank)
        return members.map(Member.unfinished, run.state) | watched

    length = min(max((1 << 19) // spec.width, 16), 512)
    history = Tape.blank(members.map(Member.blank_values), length)
    watched = watching.blank_tapes(members, state.point)
    run = _Run(jnp.asarray(clock.step), jnp.asarray(clock.last_check), state, history, watched)
    body: Callable[[_Run], _Run] = through_window
    if spec.is_full_batch:  # It has no order to draw, so one window holds all its steps.
        body = partial(to_check, Window(clock.origin, clock.until, None))
    run = jax.lax.while_loop(partial(goes_on, clock.until), body, run)

    ended = (run.step >= clock.total) | (run.state.status != RUNNING).all()
    ending = jax.lax.cond(ended, partial(finish, run), partial(unfinished, run))
    tapes = (run.history, *run.watched)
    counts = jnp.stack([run.step, run.last_check, *(tape.filled for tape in tapes)])
    return counts, run.state, [tape.log for tape in tapes], ending
