"""`resume`, of a fit or of a population."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxnn.costs import CostLike
from jaxnn.data import Data
from jaxnn.population.fitting import is_list, most_rows
from jaxnn.population.gathering import Gathered, gather
from jaxnn.population.planning import BlockPlan, plan_blocks
from jaxnn.runtime.devices import default_device
from jaxnn.training.loop.spec import Block
from jaxnn.training.loop.state import Outcome
from jaxnn.training.preparing import watches
from jaxnn.training.preparing.memo import Memo
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Interrupted
from jaxnn.training.recipe.watch import Watches, as_watches
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import GROUP, PROBLEM, ROW, SEED, Population, places_alike
from jaxnn.training.resume import More, Sequel, resume_fit


def resume[Result: (Fit, Population)](
    fit: Result,
    data: Data | Sequence[Data],
    *,
    steps: int | None = None,
    epochs: int | None = None,
    cost: CostLike | Sequence[CostLike] | None = None,
    recipe: Recipe | Sequence[Recipe] | None = None,
    watch: Watches | None = None,
    progress: bool | None = None,
    executor: Executor | None = None,
) -> Result:
    """Continue a fit or a population for more `steps` or `epochs`.

    Without either it runs a new `recipe`'s budget, or else what the fit's own has left. On the
    same data the result is exactly that of one longer run. On other rows the weights and the
    optimizer's moments carry over, while the best so far starts afresh. A new `recipe` may change
    numbers such as the rate, but not the kind of optimizer, `scale` or `dtype`.

    A population takes lists where `fit_many` did. Its diverged members stay as they are, and so do
    those that have met a stop rule, unless the rows, the cost or the recipe are new.

    Args:
        watch: In place of the fit's own. A name that it already has keeps its earlier points.
        executor: For a population, as in `fit_many`.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=jn.Recipe(sgd, steps=10))
    >>> longer = jn.resume(fit, line, steps=5)
    >>> longer.steps, longer.cost < fit.cost
    (15, True)
    """
    watch = None if watch is None else as_watches(watch)
    more = More(data, steps, epochs, cost, recipe, watch)  # type: ignore[arg-type]
    if isinstance(fit, Fit):
        return resume_fit(fit, more, progress)
    if not isinstance(fit, Population):
        raise ValueError(f"fit must be a jaxnn.Fit or Population, got {type(fit).__name__}")
    return _Resumption(fit, more).run(executor, progress)


class _Cell(NamedTuple):
    """The members of one problem and one group that go on from one step."""

    number: int  # Of the earlier problem.
    sequel: Sequel
    step: int
    places: np.ndarray


class _Resumption:
    """Plans blocks as `fit_many` would have, so that each member rounds as in one longer run.

    Members that have ended therefore keep their place in a block, where the loop leaves them alone.
    """

    def __init__(self, runs: Population, more: More) -> None:
        runs.require_members()
        self._runs, self._members = runs, runs.members.reshape(-1, 4)
        self._ended = np.zeros(runs.size, bool)
        self._cells: list[_Cell] = []
        self._problems: list[Problem] = []
        self._plans: list[BlockPlan] = []
        cohorts: dict[Hashable, list[_Cell]] = defaultdict(list)
        for cell in self._find_cells(more):
            group, seeds = self._members[cell.places[0], GROUP], self._members[cell.places, SEED]
            cohorts[group, cell.step, cell.sequel.is_same, seeds.tobytes()].append(cell)
        for cells in cohorts.values():
            self._plan(cells)
        pairs = zip(self._cells, self._problems, strict=True)
        watches.require_room(sum(len(cell.places) * own.watched_bytes for cell, own in pairs))

    def run(self, executor: Executor | None, progress: bool | None) -> Population:
        seeds, hooks = self._members[:, SEED], (self._begin, self._end)
        found = gather(self._problems, seeds, self._plans, executor, progress, None, *hooks)
        runs = self._population(found)
        if found.is_interrupted:
            raise Interrupted(
                f"Stopped with {found.is_done.sum():,} members further on, and the rest as they "
                "were. All are this error's `fit`; at a prompt, sys.last_value.fit.",
                runs,
            )
        return runs

    def _find_cells(self, more: More) -> Iterator[_Cell]:
        runs, members = self._runs, self._members
        given = {
            name: _checked(runs, name, getattr(more, name)) for name in ("data", "cost", "recipe")
        }
        tables = more.data if is_list(more.data) else [more.data]
        shared: Any = {"memo": Memo(), "most_rows": most_rows(tables)}  # type: ignore[arg-type]
        steps, sequels = runs.steps.ravel(), {}
        furthest = np.zeros(len(runs.groups), int)
        np.maximum.at(furthest, members[:, GROUP], steps)
        for at in places_alike(members[:, PROBLEM] * len(runs.groups) + members[:, GROUP]):
            number, group = members[at[0], [PROBLEM, GROUP]]
            if number not in sequels:
                place = dict(zip(runs.grid, runs.place_of(number), strict=True))
                own = {k: v[place[k]] if is_list(v) else v for k, v in given.items()}
                sequels[number] = Sequel(runs.problems[number], replace(more, **own), **shared)
            status = runs.groups[group].status[members[at, ROW]]
            self._ended[at] = sequels[number].has_ended(status)
            starts = np.where(self._ended[at], furthest[group], steps[at])
            for alike in places_alike(starts):
                yield _Cell(number, sequels[number], int(starts[alike[0]]), at[alike])

    def _plan(self, cells: list[_Cell]) -> None:
        """For cells that have their group, their step and their seeds in common."""
        problems = [own.sequel.problem_from(own.step, self._earlier(own.places)) for own in cells]
        places = np.concatenate([cell.places for cell in cells])
        groups = self._plans[-1].group + 1 if self._plans else 0
        on_cpu = default_device().platform == "cpu"
        self._plans += [
            plan._replace(
                group=groups + plan.group,
                problems=len(self._problems) + plan.problems,
                places=places[plan.places],
            )
            for plan in plan_blocks(problems, len(cells[0].places), on_cpu)
        ]
        self._cells += cells
        self._problems += problems

    def _earlier(self, places: np.ndarray) -> Outcome:
        return self._runs.groups[self._members[places[0], GROUP]].members(
            self._members[places, ROW]
        )

    def _begin(self, plan: BlockPlan, block: Block) -> Block:
        cell, earlier = self._cells[plan.problems[0]], self._earlier(plan.places)
        return cell.sequel.carried_into(block, earlier, cell.step, self._ended[plan.places])

    def _end(self, plan: BlockPlan, outcome: Outcome) -> Outcome:
        cell, places = self._cells[plan.problems[0]], plan.places[: plan.size]
        return cell.sequel.after(self._earlier(places), outcome, cell.step, self._ended[places])

    def _population(self, found: Gathered) -> Population:
        runs, members, groups = self._runs, found.members, tuple(found.groups)
        problems = tuple(problem.remembered() for problem in self._problems)
        cells = tuple(runs.cells[cell.number] for cell in self._cells)
        if found.is_interrupted:
            as_before = self._members + np.array([len(problems), len(groups), 0, 0])
            members = np.where(found.is_done[:, None], members, as_before)
            problems, groups = problems + runs.problems, groups + runs.groups
            cells += runs.cells
        later = Population(
            problems, groups, members.reshape(runs.members.shape), runs.grid, 0, cells
        )
        before, after = (np.maximum(own.steps, 1).sum(dtype=float) for own in (runs, later))
        seconds = runs.seconds_per_step * before + found.seconds
        return replace(later, seconds_per_step=float(seconds / after))


def _checked(runs: Population, name: str, value: Any) -> Any:
    """`value`, if it is a list just where `fit_many` had one."""
    length = runs.grid.get(name)
    if is_list(value) and len(value) != length:
        wanted = f"one value, or a list of {length} as in fit_many" if length else "one value"
        raise ValueError(f"{name} must be {wanted}, got a list of {len(value)}")
    if name == "data" and length and not is_list(value):
        axis, numbers = list(runs.grid).index(name), np.unique(runs.members[..., PROBLEM])
        if len({runs.place_of(number)[axis] for number in numbers}) > 1:
            raise ValueError(f"data must be a list of {length}, as it was for fit_many")
    return value
