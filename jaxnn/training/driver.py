"""The host's side of the loop: runs a block in short stretches and collects the outcome.

Stretches give progress, Ctrl-C and resuming one mechanism.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn import require
from jaxnn.runtime.precision import precision
from jaxnn.training import loop
from jaxnn.training.block import Block
from jaxnn.training.checking import LOST
from jaxnn.training.program import Clock, Report, State
from jaxnn.training.status import RUNNING, Status
from jaxnn.training.task import count_params, param_shapes

STRETCH_SECONDS = 0.5
LONE_HISTORY = 2048
"""The checks that a lone fit's history records before it thins out."""


class Outcome(NamedTuple):
    """What a run leaves, in NumPy. All but `log_steps` have a member axis first."""

    report: Report
    status: np.ndarray
    steps: np.ndarray
    checked: np.ndarray  # The step of the last check.
    state: list[np.ndarray]  # The leaves of `State`; their structure is the optimizer's business.
    log_steps: np.ndarray
    log_cost: np.ndarray  # NaN after a member's last step.
    log_validation_cost: np.ndarray

    def members(self, index: Any) -> "Outcome":
        """The outcome of the members that `index` picks."""
        picked = jax.tree.map(lambda leaf: np.asarray(leaf)[index], self._replace(log_steps=None))  # type: ignore[arg-type]
        return picked._replace(log_steps=self.log_steps)


class Start(NamedTuple):
    """Where a resumed run begins."""

    state: State
    step: int
    checked: int


def run(
    block: Block,
    *,
    dense: int = LONE_HISTORY,
    begin: Start | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
    catch_interrupt: bool = False,
) -> Outcome:
    """Run every member of `block` to its end. `on_progress` hears the share that is done."""
    program, layout, problems, seeds, init, total, interval, origin = block
    dense = require.INT32_MAX if program.as_sklearn else dense
    with precision(program.dtype):
        if not layout.on_cpu:
            problems = jax.device_put(problems)
        begin = begin or Start(loop.start(program, layout, problems, seeds, init), 0, -1)

        def stretch(state: State, clock: Clock) -> tuple[Clock, State, Any, Report]:
            times, state, log, report = loop.advance(
                program, layout, problems, seeds, state, np.array(clock, np.int32)
            )
            count = int(log.size)
            entries = [np.asarray(column)[:count].copy() for column in log[1:]]
            return Clock(*np.asarray(times).tolist()), state, entries, report

        clock = Clock(begin.step, begin.checked, 0, total, interval, origin, dense)
        # One name for all that is done, so that Ctrl-C cannot land between two assignments.
        done: tuple[Clock, State, list[Any]] = (clock, begin.state, [])
        length, unfinished = _first_stretch(block), Status.max_steps
        try:
            while True:
                before, started = done[0], time.perf_counter()
                until = min(before.step + length, total)
                clock, state, entries, report = stretch(done[1], before._replace(until=until))
                done = (clock, state, [*done[2], entries])
                if clock.step >= total or (np.asarray(state.status) != RUNNING).all():
                    break
                pace = max(clock.step - before.step, 1) / (time.perf_counter() - started)
                length = max(min(int(pace * STRETCH_SECONDS), 16 * length), 1)
                on_progress((clock.step - begin.step) / (total - begin.step))
        except KeyboardInterrupt:
            if not catch_interrupt or not done[2]:
                raise
            clock, unfinished = done[0], Status.interrupted
            clock, state, _, report = stretch(
                done[1], clock._replace(until=clock.step, total=clock.step)
            )
        return _collect(block, clock, state, report, done[2], unfinished)


def _first_stretch(block: Block) -> int:
    """A cautious guess at the steps in one stretch. Later ones go by the clock."""
    program = block.program
    size = count_params(param_shapes(program.model, program.n_inputs, program.n_outputs))
    seconds = 3e-7 + 5e-10 * block.layout.width * size * (program.batch_size + 4)
    if program.exact and not program.stepwise:
        seconds *= 1.5
    return max(int(STRETCH_SECONDS / seconds), 1)


def _collect(
    block: Block, clock: Clock, state: State, report: Report, logs: Any, unfinished: Status
) -> Outcome:
    width = block.layout.width
    state, report = jax.tree.map(
        lambda leaf: np.asarray(leaf)[None] if width == 1 else np.asarray(leaf), (state, report)
    )
    status = np.where(state.status == RUNNING, unfinished.code, state.status)
    start_cost = state.start_cost.astype(np.float64) * block.problems.cost_unit
    blown_up = ~np.isfinite(report.last_cost) | (report.last_cost > LOST * start_cost)
    status = np.where(blown_up, Status.diverged.code, status).astype(np.int8)

    steps, *costs = (np.concatenate(column) for column in zip(*logs, strict=True))
    reached = steps[None, :] <= state.steps[:, None]
    cost, held_out = (np.where(reached, c.reshape(-1, width).T, np.nan) for c in costs)
    if block.problems.validation is None:
        held_out = held_out[:, :0].copy()
    checked = np.minimum(state.steps, clock.checked)
    return Outcome(
        report, status, state.steps, checked, jax.tree.leaves(state), steps, cost, held_out
    )
