"""`fit_many`."""

import itertools
import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

import jax
import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike
from jaxnn.data import Data
from jaxnn.models import Model, Params
from jaxnn.population.checkpoint import Checkpoint, edition_of
from jaxnn.population.planning import BlockPlan, plan_blocks
from jaxnn.population.running import run_blocks
from jaxnn.runtime.atomic import PathLike
from jaxnn.runtime.devices import default_device
from jaxnn.runtime.progress import ProgressBar
from jaxnn.training.finishing import finished
from jaxnn.training.loop.state import Log, Outcome
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Interrupted
from jaxnn.training.results.population import Population

MAX_MEMBERS = 10_000_000
MAX_TOTAL_PARAMETERS = 1_000_000_000


def fit_many(
    model: Model,
    data: Data | Sequence[Data],
    cost: CostLike | Sequence[CostLike | None] | None = None,
    recipe: Recipe | Sequence[Recipe | None] | None = None,
    *,
    seeds: Iterable[int] = (0,),
    init: Params | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    executor: Executor | None = None,
) -> Population:
    """Fit every combination of data, cost, recipe and seed.

    A list for `data`, `cost` or `recipe` adds an axis, in that order; `seeds` is the last axis.
    A member that diverges or misses its stop is recorded in `status`, and the rest go on.
    `fit(..., seed=s)` replays any member, up to rounding. See `fit` for the other arguments.

    Args:
        seeds: Whole numbers, such as `range(1000)`.
        checkpoint: A folder for finished blocks. The same call picks up where it stopped.
        executor: Any `concurrent.futures.Executor`. By default, a thread for each core or
            local accelerator.

    Raises:
        Interrupted: On Ctrl-C. Its `fit` is a `Population` of the finished members, or None.
    """
    given = {"data": data, "cost": cost, "recipe": recipe}
    lists = {name: value for name, value in given.items() if isinstance(value, list | tuple)}
    grid = {name: len(value) for name, value in lists.items()}
    if empty := [name for name, length in grid.items() if not length]:
        raise ValueError(f"{empty[0]} is an empty list")
    seed_array = _as_seeds(seeds, math.prod(grid.values()))
    combinations = itertools.product(*(lists.get(name, [value]) for name, value in given.items()))
    shared: Any = {"init": init, "edition": edition_of(checkpoint), "meanings": {}}
    shared["most_rows"] = max(map(_length, lists.get("data", [data])))
    problems = [prepare(model, *combination, **shared) for combination in combinations]  # type: ignore[arg-type]
    _require_room(problems, len(seed_array))

    plans = plan_blocks(problems, len(seed_array), default_device().platform == "cpu")
    store = None if checkpoint is None else Checkpoint(checkpoint, problems, seed_array, plans)
    done: dict[int, tuple[Outcome, float]] = {}
    for number, plan in enumerate(plans):
        if store and (stored := store.read(number, problems[plan.problems[0]])):
            done[number] = stored
    left = {number: plan for number, plan in enumerate(plans) if number not in done}

    label = f"Fitting {len(problems) * len(seed_array):,} × {type(model).__name__}"
    with ProgressBar(label, progress) as bar:

        def show(blocks_done: float) -> None:
            bar((len(plans) - len(left) + blocks_done) / len(plans))

        clock = time.perf_counter()
        try:
            with closing(run_blocks(problems, seed_array, left, executor, show)) as finishing:
                for number, outcome in finishing:
                    own = [problems[at] for at in plans[number].problems[: plans[number].size]]
                    before, clock = clock, time.perf_counter()
                    done[number] = (finished(own, outcome), clock - before)
                    if store:
                        store.write(number, *done[number])
        except KeyboardInterrupt:
            runs = _population(problems, seed_array, grid, plans, done) if done else None
            raise Interrupted(
                f"Stopped with {runs.size if runs else 0:,} members finished. They are this "
                "error's `fit`; at a prompt, sys.last_value.fit.",
                runs,
            ) from None
    return _population(problems, seed_array, grid, plans, done)


def _length(data: Any) -> int:
    """1 for what has none, which `prepare` will refuse."""
    try:
        return len(data.x)
    except (AttributeError, TypeError):
        return 1


def _as_seeds(seeds: Any, n_problems: int) -> np.ndarray:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        raise ValueError(f"seeds must be whole numbers, such as range(100), got {seeds!r}")
    most = MAX_MEMBERS // n_problems
    too_many = isinstance(seeds, range) and len(seeds[: most + 1]) > most
    listed = [] if too_many else list(itertools.islice(seeds, most + 1))
    if too_many or len(listed) > most:
        raise ValueError(f"seeds makes too many members; the limit is {MAX_MEMBERS:,} in all")
    if not listed:
        raise ValueError("seeds is empty")
    array = np.array(listed)
    whole = array.dtype.kind in "iu" and array.ndim == 1
    for seed in (int(array.min()), int(array.max())) if whole else listed:
        require.seed("each of seeds", seed)
    return array.astype(np.int64)


def _require_room(problems: Sequence[Problem], n_seeds: int) -> None:
    total = n_seeds * sum(problem.n_params for problem in problems)
    if total > MAX_TOTAL_PARAMETERS:
        raise ValueError(
            f"the population has {total:,} parameters in all; the limit is {MAX_TOTAL_PARAMETERS:,}"
        )


def _population(
    problems: Sequence[Problem],
    seeds: np.ndarray,
    grid: dict[str, int],
    plans: Sequence[BlockPlan],
    done: dict[int, tuple[Outcome, float]],
) -> Population:
    """The members of the blocks that are `done`: in their grid if all are, and else in a row."""
    members = np.full((len(problems), len(seeds), 4), -1, np.int64)
    seconds = sum(seconds for _, seconds in done.values())
    groups: list[Outcome] = []
    for _, numbered in itertools.groupby(sorted(done), lambda number: plans[number].group):
        numbers, group = list(numbered), len(groups)
        own = [plans[number] for number in numbers]
        problem_at = np.concatenate([plan.problems[: plan.size] for plan in own])
        seed_at = np.concatenate([plan.seeds[: plan.size] for plan in own])
        columns = np.broadcast_arrays(problem_at, group, np.arange(len(problem_at)), seeds[seed_at])
        members[problem_at, seed_at] = np.stack(columns, axis=-1)
        groups.append(_joined([done.pop(number)[0] for number in numbers]))
    steps = sum(np.maximum(group.steps, 1).sum(dtype=float) for group in groups)
    remembered = tuple(problem.remembered() for problem in problems)
    members = members.reshape(*grid.values(), len(seeds), 4)
    is_done = members[..., 0] >= 0
    members = members if is_done.all() else members[is_done]
    return Population(remembered, tuple(groups), members, grid, float(seconds / steps))


def _joined(outcomes: Sequence[Outcome]) -> Outcome:
    """The blocks of one group as one. Their histories share their steps, as far as each got."""
    steps = max((outcome.log.steps for outcome in outcomes), key=len)

    def padded(log: Log) -> Log:
        if len(log.steps) == len(steps):  # Most are, and padding would copy them.
            return Log(None, log.values)
        missing = ((0, 0), (0, len(steps) - len(log.steps)))
        return Log(
            None, {k: np.pad(v, missing, constant_values=np.nan) for k, v in log.values.items()}
        )

    parts = (outcome._replace(log=padded(outcome.log)) for outcome in outcomes)
    whole = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    return whole._replace(log=Log(steps, whole.log.values))
