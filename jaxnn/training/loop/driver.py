"""The host's side of the loop: runs a block in short stretches and collects the outcome.

Stretches give progress, Ctrl-C and resuming one mechanism.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxnn.models.sizes import count_params
from jaxnn.runtime.precision import precision
from jaxnn.runtime.trees import named
from jaxnn.training.loop.advance import advance, start
from jaxnn.training.loop.clock import Clock
from jaxnn.training.loop.spec import Block, Spec
from jaxnn.training.loop.state import Log, Outcome, State
from jaxnn.training.recipe.status import RUNNING, Status

STRETCH_SECONDS = 0.5
LOST = 1e4
"""A run that ends at this many times its first cost has diverged too. On the way, it may."""


def run(
    block: Block,
    state: State | None = None,
    *,
    on_progress: Callable[[float], None] = lambda share: None,
    catch_interrupt: bool = False,
) -> Outcome:
    """Run each member to its end, from its start or `state`. `on_progress` hears the share."""
    spec, inputs, first, init = block
    with precision(spec.dtype):
        if not spec.on_cpu:
            inputs = jax.device_put(inputs)

        def stretch(
            clock: Clock, state: State, logs: list[Log]
        ) -> tuple[Clock, State, list[Log], Any]:
            times, state, log, kept = advance(spec, inputs, state, np.array(clock, np.int32))
            step, last_check, logged = np.asarray(times).tolist()
            log = jax.tree.map(lambda column: np.asarray(column)[:logged].copy(), log)
            return clock._replace(step=step, last_check=last_check), state, [*logs, log], kept

        logs: list[Log] = []
        clock, state = first, state or start(spec, inputs, init)
        length = _first_stretch(spec, state)
        try:
            while True:
                before, started = clock.step, time.perf_counter()
                until = min(before + length, first.total)
                done = stretch(clock._replace(until=until), state, logs)
                clock, state, logs, _ = done
                if clock.step >= first.total or (np.asarray(state.status) != RUNNING).all():
                    return _collect(block, *done, Status.max_steps)
                pace = max(clock.step - before, 1) / (time.perf_counter() - started)
                length = max(min(int(pace * STRETCH_SECONDS), 16 * length), 1)
                on_progress(float(clock.step - first.step) / int(first.total - first.step))
        except KeyboardInterrupt:
            if not catch_interrupt or not logs:
                raise
            clock, state, logs, _ = done  # Ctrl-C may have landed within that assignment.
            done = stretch(clock._replace(until=clock.step, total=clock.step), state, logs)
            return _collect(block, *done, Status.interrupted)


def _first_stretch(spec: Spec, state: State) -> int:
    """A cautious guess at the steps in one stretch. Later ones go by the clock."""
    seconds = 3e-7 + 5e-10 * count_params(state.point.params) * (spec.batch_size + 4)
    if spec.exact and not spec.stepwise:
        seconds *= 1.5
    return max(int(STRETCH_SECONDS / seconds), 1)


def _collect(
    block: Block, clock: Clock, state: State, logs: list[Log], kept: Any, unfinished: Status
) -> Outcome:
    width = block.spec.width
    state, kept = jax.tree.map(
        lambda leaf: np.asarray(leaf)[None] if width == 1 else np.asarray(leaf), (state, kept)
    )
    status = np.where(state.status == RUNNING, unfinished.code, state.status)
    start_cost = state.start_cost.astype(np.float64) * block.inputs.units.cost
    blown_up = ~np.isfinite(kept["last_cost"]) | (kept["last_cost"] > LOST * start_cost)
    status = np.where(blown_up, Status.diverged.code, status).astype(np.int8)

    steps, values = jax.tree.map(lambda *parts: np.concatenate(parts), *logs)
    reached = steps[None, :] <= state.steps[:, None]
    values = jax.tree.map(lambda each: np.where(reached, each.reshape(-1, width).T, np.nan), values)
    ending = {
        "status": status,
        "steps": state.steps,
        "last_check": np.minimum(state.steps, clock.last_check),
    }
    return Outcome(**kept, **ending, state=named(state), log=Log(steps, values))
