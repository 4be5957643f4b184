"""Sees planned blocks through, and gathers their outcomes as the parts of a `Population`."""

import itertools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from typing import NamedTuple

import jax
import numpy as np

from jaxnn.population.checkpoint import Checkpoint
from jaxnn.population.planning import BlockPlan
from jaxnn.population.running import run_blocks
from jaxnn.runtime.progress import ProgressBar
from jaxnn.training.finishing import finished
from jaxnn.training.loop.spec import Block
from jaxnn.training.loop.state import Log, Outcome
from jaxnn.training.problem import Problem


class Gathered(NamedTuple):
    groups: list[Outcome]
    members: np.ndarray  # As `Population.members`, but flat; -1 for any that Ctrl-C cut short.
    seconds: float
    is_interrupted: bool = False

    @property
    def is_done(self) -> np.ndarray:
        return self.members[:, 0] >= 0


def gather(
    problems: Sequence[Problem],
    seeds: np.ndarray,
    plans: Sequence[BlockPlan],
    executor: Executor | None,
    progress: bool | None,
    store: Checkpoint | None = None,
    begin: Callable[[BlockPlan, Block], Block] = lambda plan, block: block,
    end: Callable[[BlockPlan, Outcome], Outcome] = lambda plan, outcome: outcome,
) -> Gathered:
    """`seeds` has one for each member. `begin` and `end` may alter each block and its outcome."""
    done: dict[int, tuple[Outcome, float]] = {}
    for number, plan in enumerate(plans):
        if store and (stored := store.read(number, problems[plan.problems[0]])):
            done[number] = stored
    left = {number: plan for number, plan in enumerate(plans) if number not in done}

    kinds = dict.fromkeys(type(problem.model).__name__ for problem in problems)
    bar = ProgressBar(f"Fitting {len(seeds):,} × {', '.join(kinds)}", progress)

    def show(blocks_done: float) -> None:
        bar((len(plans) - len(left) + blocks_done) / len(plans))

    clock = time.perf_counter()
    try:
        with bar, closing(run_blocks(problems, seeds, left, begin, executor, show)) as finishing:
            for number, outcome in finishing:
                plan, before, clock = plans[number], clock, time.perf_counter()
                own = [problems[at] for at in plan.problems[: plan.size]]
                done[number] = (end(plan, finished(own, outcome)), clock - before)
                if store:
                    store.write(number, *done[number])
    except KeyboardInterrupt:
        return _in_groups(seeds, plans, done)._replace(is_interrupted=True)
    return _in_groups(seeds, plans, done)


def _in_groups(
    seeds: np.ndarray, plans: Sequence[BlockPlan], done: dict[int, tuple[Outcome, float]]
) -> Gathered:
    members = np.full((len(seeds), 4), -1, np.int64)
    seconds = sum(seconds for _, seconds in done.values())
    groups: list[Outcome] = []
    for _, numbered in itertools.groupby(sorted(done), lambda number: plans[number].group):
        numbers = list(numbered)
        own = [plans[number] for number in numbers]
        problems = np.concatenate([plan.problems[: plan.size] for plan in own])
        places = np.concatenate([plan.places[: plan.size] for plan in own])
        columns = np.broadcast_arrays(problems, len(groups), np.arange(len(places)), seeds[places])
        members[places] = np.stack(columns, axis=-1)
        groups.append(_joined([done.pop(number)[0] for number in numbers]))
    return Gathered(groups, members, seconds)


def _joined(outcomes: Sequence[Outcome]) -> Outcome:
    """The blocks of one group as one. Their logs share their steps, as far as each got."""
    by_log = zip(*(outcome.logs for outcome in outcomes), strict=True)
    steps = [max((log.steps for log in logs), key=len) for logs in by_log]

    def lengthened(log: Log, whole: np.ndarray) -> Log:
        def padded(leaf: np.ndarray) -> np.ndarray:
            return np.pad(
                leaf, [(0, 0), (0, len(whole) - len(log.steps))] + [(0, 0)] * (leaf.ndim - 2)
            )

        is_whole = len(log.steps) == len(whole)  # Most are, and padding would copy them.
        return Log(None, log.values if is_whole else jax.tree.map(padded, log.values))

    parts = (
        outcome.with_logs(map(lengthened, outcome.logs, steps, strict=True)) for outcome in outcomes
    )
    whole = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    return whole.with_logs(Log(own, log.values) for own, log in zip(steps, whole.logs, strict=True))
