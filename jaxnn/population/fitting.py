"""`fit_many`."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike
from jaxnn.data import Data, count_rows
from jaxnn.models import Model, Params
from jaxnn.population.checkpoint import Checkpoint, edition_of
from jaxnn.population.gathering import gather
from jaxnn.population.planning import plan_blocks
from jaxnn.population.starts import starts_for
from jaxnn.runtime.atomic import PathLike
from jaxnn.runtime.devices import default_device
from jaxnn.training.preparing import watches
from jaxnn.training.preparing.families import kinship, siblings
from jaxnn.training.preparing.memo import Memo
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Interrupted
from jaxnn.training.recipe.watch import Watches, as_watches
from jaxnn.training.results.population import Population

MAX_MEMBERS = 10_000_000
MAX_TOTAL_PARAMETERS = 1_000_000_000


def fit_many(
    model: Model | Sequence[Model],
    data: Data | Sequence[Data],
    cost: CostLike | Sequence[CostLike | None] | None = None,
    recipe: Recipe | Sequence[Recipe | None] | None = None,
    *,
    seeds: Iterable[int] = (0,),
    init: Params | None = None,
    watch: Watches | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    executor: Executor | None = None,
) -> Population:
    """Fit every combination of model, data, cost, recipe and seed. Gives a `Population`.

    A list for `model`, `data`, `cost` or `recipe` adds an axis, in that order; `seeds` is the last.
    A member that diverges or misses its stop is recorded in `status`, and the rest go on.
    `fit(..., seed=s)` replays any member, up to rounding. See `fit` for the other arguments.

    Args:
        seeds: Whole numbers, such as `range(1000)`.
        init: One set of parameters for all members, or one for each: stacked as `Population.params`
            is, in nested lists, or as a `Population`. It may also run along a single axis.
        checkpoint: A folder for finished blocks. The same call picks up where it stopped.
        executor: Any `concurrent.futures.Executor`. By default, a thread for each core or
            local accelerator.

    Raises:
        Interrupted: On Ctrl-C. Its `fit` is a `Population` of the finished members, or None.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> costs = [jn.SquaredError(l2=0), jn.SquaredError(l2=5)]
    >>> runs = jn.fit_many(jn.LinearRegression(), line, costs, seeds=range(3))
    >>> runs.shape
    (2, 3)
    >>> runs[:, 0].params.weight.ravel().round(3)  # The penalty halves the slope.
    array([2., 1.])
    """
    given: dict[str, Any] = {"model": model, "data": data, "cost": cost, "recipe": recipe}
    lists = {name: value for name, value in given.items() if is_list(value)}
    grid = {name: len(value) for name, value in lists.items()}
    if empty := [name for name, length in grid.items() if not length]:
        raise ValueError(f"{empty[0]} is an empty list")
    seed_array = _as_seeds(seeds, math.prod(grid.values()))
    combinations = itertools.product(*(lists.get(name, [value]) for name, value in given.items()))
    shape = (*grid.values(), len(seed_array))
    shared: Any = {"watch": as_watches(watch), "edition": edition_of(checkpoint), "memo": Memo()}
    shared["most_rows"] = most_rows(lists.get("data", [data]))
    problems = _prepared(list(combinations), init, shape, shared)
    _require_room(problems, len(seed_array))

    plans = plan_blocks(problems, len(seed_array), default_device().platform == "cpu")
    store = None if checkpoint is None else Checkpoint(checkpoint, problems, seed_array, plans)
    found = gather(problems, np.tile(seed_array, len(problems)), plans, executor, progress, store)
    steps = sum(np.maximum(group.steps, 1).sum(dtype=float) for group in found.groups)
    runs = Population(
        tuple(problem.remembered() for problem in problems),
        tuple(found.groups),
        found.members.reshape(*shape, 4) if found.is_done.all() else found.members[found.is_done],
        grid,
        float(found.seconds / max(steps, 1)),
        tuple(range(len(problems))),
    )
    if found.is_interrupted:
        raise Interrupted(
            f"Stopped with {runs.size:,} members finished. They are this error's `fit`; at a "
            "prompt, sys.last_value.fit.",
            runs if runs.size else None,
        )
    return runs


def _prepared(
    combinations: list[Any], init: Params | None, shape: tuple[int, ...], shared: Any
) -> list[Problem]:
    kin: dict[Hashable, list[int]] = defaultdict(list)
    for cell, combination in enumerate(combinations):
        kin[kinship(*combination) or cell].append(cell)

    def afresh(cell: int) -> Problem:
        model, data, cost, recipe = combinations[cell]
        start = None if init is None else starts_for(init, model, data, shape, cell)
        return prepare(model, data, cost, recipe, start, **shared)

    found = {}
    for first, *others in kin.values():
        found[first] = afresh(first)
        members = [combinations[cell][1:3] for cell in others]
        for cell, sibling in zip(
            others, siblings(found[first], members, shared["memo"]) if others else (), strict=True
        ):
            found[cell] = sibling or afresh(cell)
    return [found[cell] for cell in range(len(combinations))]


def is_list(value: object) -> bool:
    """Whether it adds an axis. A named tuple may be a model."""
    return isinstance(value, list | tuple) and not hasattr(value, "apply")


def most_rows(tables: Iterable[Any]) -> int:
    return max(map(_length, tables))


def _length(data: Any) -> int:
    """1 for what has none, which `prepare` will refuse."""
    try:
        return count_rows(data.x)
    except AttributeError, TypeError:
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
    watches.require_room(n_seeds * sum(problem.watched_bytes for problem in problems))
    total = n_seeds * sum(problem.n_params for problem in problems)
    if total > MAX_TOTAL_PARAMETERS:
        raise ValueError(
            f"the population has {total:,} parameters in all; the limit is {MAX_TOTAL_PARAMETERS:,}"
        )
