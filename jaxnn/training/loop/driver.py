"""The host's side of the loop: runs a block in short stretches and collects the outcome.

Stretches give progress, Ctrl-C and resuming one mechanism.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.runtime.memory import release_freed
from jaxnn.runtime.precision import precision
from jaxnn.shapes import Count
from jaxnn.training.loop.clock import MAX_STEPS, Clock
from jaxnn.training.loop.program import Begin, blank_state, program_for
from jaxnn.training.loop.spec import Block, Spec
from jaxnn.training.loop.state import OPTIMIZER, PARAMS, Log, Named, Outcome
from jaxnn.training.recipe.status import RUNNING, Status

STRETCH_SECONDS = 0.5
LOST = 1e4
"""A run that ends at this many times its first cost has diverged too. On the way, it may."""


def run(
    block: Block,
    *,
    on_progress: Callable[[float], None] = lambda share: None,
    catch_interrupt: bool = False,
) -> Outcome:
    """Run each member to its end. `on_progress` hears the share that is done."""
    first = block.clock
    with precision(block.spec.dtype):
        runner = _Runner(block)
        done = runner.start()
        length = _first_stretch(block.spec, done.state)
        try:
            while True:
                before, started = done.clock.step, time.perf_counter()
                done = runner.stretch(done, until=min(before + length, first.total))
                step = done.clock.step
                if step >= first.total or (np.asarray(done.state["status"]) != RUNNING).all():
                    return _collect(block, done, Status.max_steps)
                pace = max(step - before, 1) / (seconds := time.perf_counter() - started)
                if seconds > STRETCH_SECONDS / 2:  # Then its few milliseconds are not felt.
                    release_freed()
                length = max(min(int(pace * STRETCH_SECONDS), 16 * length), 1)
                on_progress(float(step - first.step) / int(first.total - first.step))
        except KeyboardInterrupt:
            if not catch_interrupt or not done.logs:
                raise
            done = runner.stretch(done, until=done.clock.step, total=done.clock.step)
            return _collect(block, done, Status.interrupted)


class _Stretch(NamedTuple):
    """All that is done so far, in one value, so that Ctrl-C cannot land between its parts."""

    clock: Clock
    state: Named
    next_begin: Begin
    logs: tuple[list[Log], ...] = ()  # Of each stretch.
    ending: Any = None  # What `Member.finish` gave.


class _Runner:
    def __init__(self, block: Block) -> None:
        self._block, self._program = block, program_for(block.spec, block.inputs)
        self._leaves = jax.tree.leaves(block.inputs)
        if not block.spec.on_cpu:
            self._leaves = jax.device_put(self._leaves)

    def start(self) -> _Stretch:
        block, wanted = self._block, self._program.arguments[1]
        begin = Begin.at_seed if block.init is None else Begin.at_params
        if block.carried is None:
            return _Stretch(block.clock, blank_state(self._program, block.init), begin)
        if block.init is None and _optimizer_in(block.carried) != _optimizer_in(wanted):
            raise ValueError(
                "the fit's state does not suit this optimizer; resume with the same kind"
            )
        state = {name: leaf for name, leaf in block.carried.items() if name in wanted}
        if len(state) < len(wanted):  # The rest starts afresh.
            blank = _Stretch(
                block.clock, blank_state(self._program, block.init) | state, Begin.at_params
            )
            state = self.stretch(blank, until=0, last_check=0, total=MAX_STEPS).state | state
        return _Stretch(block.clock, state, Begin.at_state)

    def stretch(self, done: _Stretch, **limits: Count) -> _Stretch:
        clock = Clock(*np.array(done.clock._replace(**limits), np.int32))
        counts, state, logs, ending = self._program.run(
            self._leaves, done.state, clock, np.int32(done.next_begin)
        )
        step, last_check, *filled = np.asarray(counts).tolist()
        logs = [_first(count, log) for count, log in zip(filled, logs, strict=True)]
        clock = done.clock._replace(step=step, last_check=last_check)
        return _Stretch(clock, state, Begin.at_state, (*done.logs, logs), ending)


def _first(count: int, log: Log) -> Log:
    return jax.tree.map(lambda column: np.asarray(column)[:count].copy(), log)


def _optimizer_in(state: Named) -> dict[str, object]:
    return {k: (v.shape, v.dtype) for k, v in state.items() if k.startswith(OPTIMIZER)}


def _first_stretch(spec: Spec, state: Named) -> int:
    """A cautious guess at the steps in one stretch. Later ones go by the clock."""
    size = sum(leaf.size for name, leaf in state.items() if name.startswith(PARAMS))
    size = max(size, 16 * spec.width * spec.activations)  # A convolution reuses its few weights.
    seconds = 3e-7 + 5e-10 * size * (spec.batch_size + 4)
    if spec.exact and not spec.stepwise:
        seconds *= 1.5
    return max(int(STRETCH_SECONDS / seconds), 1)


def _collect(block: Block, done: _Stretch, unfinished: Status) -> Outcome:
    width = block.spec.width
    state, ending = jax.tree.map(
        lambda leaf: np.asarray(leaf)[None] if width == 1 else np.asarray(leaf),
        (done.state, done.ending),
    )
    status = np.where(state["status"] == RUNNING, unfinished.code, state["status"])
    start_cost = state["start_cost"].astype(np.float64) * block.inputs.units.cost
    blown_up = ~np.isfinite(ending["last_cost"]) | (ending["last_cost"] > LOST * start_cost)
    status = np.where(blown_up, Status.diverged.code, status).astype(np.int8)

    def by_member(*stretches: np.ndarray) -> np.ndarray:
        points = np.concatenate(stretches)
        return points[None] if width == 1 else points.swapaxes(0, 1)

    def whole(*parts: Log) -> Log:
        steps, values = zip(*parts, strict=True)
        return Log(np.concatenate(steps), jax.tree.map(by_member, *values))

    history, *watched = map(whole, *done.logs, strict=True)
    how = {
        "status": status,
        "steps": state["steps"],
        "last_check": np.minimum(state["steps"], done.clock.last_check),
    }
    return Outcome(**ending, **how, state=state, log=history, watched=watched)
