"""Goes on from the state that a run has left. A lone fit is a population of one here too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike, as_cost
from jaxnn.data import Data
from jaxnn.ownership import is_stock
from jaxnn.shapes import PerMember
from jaxnn.training.assembling.block import assemble, started
from jaxnn.training.fit import announce, run_alone
from jaxnn.training.loop.clock import MAX_STEPS
from jaxnn.training.loop.spec import Block
from jaxnn.training.loop.state import COSTS, OPTIMIZER, PARAMS, Log, Outcome
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.preparing.sizing import Starts
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import RUNNING, Status
from jaxnn.training.recipe.watch import Watches
from jaxnn.training.regression.defaults import steps_before_host
from jaxnn.training.results.fit import Fit, user_params
from jaxnn.training.scaling.limits import leaves_rows_raw

_EXAMINED = (Status.converged, Status.separable, Status.stalled)
_UNFINISHED = (Status.max_steps, Status.interrupted)


@dataclass(frozen=True)
class More:
    """The arguments of `resume`, for one problem. None leaves a setting as it was."""

    data: Data
    steps: int | None = None
    epochs: int | None = None
    cost: CostLike | None = None
    recipe: Recipe | None = None
    watch: Watches | None = None


def resume_fit(fit: Fit, more: More, progress: bool | None) -> Fit:
    """See `jaxnn.resume`."""
    if fit.status == Status.diverged:
        raise ValueError("fit has diverged and cannot be resumed; start again at a lower rate")
    sequel, earlier = Sequel(fit.problem, more), fit.outcome.members(np.newaxis)
    problem = sequel.problem_from(fit.steps, earlier)
    block = started(assemble([problem]), [problem], [fit.seed], [0])
    later = run_alone(problem, sequel.carried_into(block, earlier, fit.steps), progress)
    outcome = sequel.after(earlier, later, fit.steps).members(0)
    return announce(Fit(problem.remembered(), fit.seed, outcome), stacklevel=4)


class Sequel:
    """What becomes of one problem's members. The outcomes that it takes have a member axis.

    Attributes:
        is_same: Whether the best so far and the place in the epoch carry over.
    """

    def __init__(self, before: Problem, more: More, **shared: Any) -> None:
        """`shared` goes to `prepare`."""
        recipe = before.recipe if more.recipe is None else _compatible(more.recipe, before)
        if more.steps is not None or more.epochs is not None:
            recipe = replace(recipe, steps=more.steps, epochs=more.epochs)
        cost, shared["watch"] = more.cost or before.cost, _watches(before, more.watch)
        self._prepare = partial(prepare, before.model, more.data, cost, recipe, **shared)
        self._before, self._more, self._problem = before, more, self._prepare(earlier=before)
        self.is_same = _is_same(self._problem, before)

    def has_ended(self, status: PerMember) -> PerMember:
        """Which members one longer run would have left where they are."""
        if self.is_same and self._more.recipe is None:
            return ~_among(status, _UNFINISHED)
        return status == Status.diverged.code

    def problem_from(self, step: int, earlier: Outcome) -> Problem:
        """For members that go on from `step`."""
        before, more, problem = self._before, self._more, self._problem
        _require_same_shapes(before, earlier, problem)
        total = problem.total_steps
        if not (more.steps is None and more.epochs is None and more.recipe is None):
            total += step
        elif total <= step:
            raise ValueError(f"the recipe's {step} steps are done; pass steps= or epochs= for more")
        if self.is_same and _among(earlier.status, _EXAMINED).any():
            # The host may have gone on from where the descent stands. A short run must not undo it.
            total = max(total, step + (steps_before_host(problem) or 0))
        require.count("the number of steps", total, least=0, most=MAX_STEPS)
        if not self.is_same and before.scaling is not None and before.is_regression:
            # Whitening is particular to the rows, and drops the directions in which they were flat.
            leaves = jax.tree.leaves(user_params(before, earlier.params))
            starts = Starts([np.where(np.isfinite(leaf), leaf, 0) for leaf in leaves])
            problem = self._prepare(init=starts, earlier=replace(before, scaling=None))
        recipe = replace(problem.recipe, steps=total, epochs=None)
        origin = before.origin if self.is_same else step
        epochs = before.epochs_before + (origin - before.origin) / before.steps_per_epoch
        return replace(
            problem, recipe=recipe, origin=origin, epochs_before=epochs, total_steps=total
        )

    def carried_into(
        self, block: Block, earlier: Outcome, step: int, ended: PerMember | None = None
    ) -> Block:
        """`block`, with whatever carries over from the members' states. The rest starts afresh."""
        saved, init = earlier.state, block.init
        names = set(".".join(name for name in saved if name.startswith(OPTIMIZER)).split("."))
        if init is not None:  # The coordinates have changed, so the moments mean nothing.
            kept: tuple[str, ...] = ("steps",)
        elif self.is_same:
            kept = tuple(saved)
        elif {"value", "grad"} <= names:  # A line search's memory is of the old cost.
            kept, init = ("steps", PARAMS), {}
        else:
            kept = ("steps", PARAMS, OPTIMIZER)
        carried = {name: leaf for name, leaf in saved.items() if name.startswith(kept)}
        for name in (name for name in carried if name.startswith("streaks")):
            carried[name] = carried[name] * _among(earlier.status, _UNFINISHED)
        carried["status"] = np.full(len(earlier.status), RUNNING, np.int32)
        if ended is not None:  # Neither the loop nor `finished` touches a member of this status.
            carried["status"][ended] = Status.diverged.code
        if block.spec.width == 1:
            carried = {name: leaf[0] for name, leaf in carried.items()}
        last_check = int(earlier.last_check.max()) if self.is_same else -1
        clock = block.clock._replace(step=step, last_check=last_check)
        return block._replace(clock=clock, init=init, carried=carried)

    def after(
        self, earlier: Outcome, later: Outcome, step: int, ended: PerMember | None = None
    ) -> Outcome:
        """`later`, after the earlier history, and with the `ended` members as they were."""
        later = later.with_logs(
            _after(before, step, log)
            for before, log in zip(self._matching(earlier, later), later.logs, strict=True)
        )
        if ended is None or not ended.any():
            return later

        def as_they_were(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return np.where(ended.reshape(-1, *[1] * (new.ndim - 1)), old, new).astype(new.dtype)

        names = (*COSTS, "status", "last_check", *(["params"] if self.is_same else []))
        pairs = ((name, getattr(earlier, name), getattr(later, name)) for name in names)
        return later._replace(**{name: jax.tree.map(as_they_were, *pair) for name, *pair in pairs})

    def _matching(self, earlier: Outcome, later: Outcome) -> Iterator[Log | None]:
        """The earlier log for each of the later ones, if it has any."""
        blank = np.full(earlier.log.values["cost"].shape, np.nan, later.cost.dtype)
        costs = {name: earlier.log.values.get(name, blank) for name in later.log.values}
        yield Log(earlier.log.steps, costs)
        by_name = dict(zip(self._before.watches, earlier.watched, strict=True))
        yield from map(by_name.get, self._problem.watches)


def _watches(before: Problem, given: Watches | None) -> Watches:
    if given is None and (lost := [name for name, own in before.watches.items() if own is None]):
        raise ValueError(
            f"a file cannot hold the function of the watch {lost[0]!r}; pass watch= again, or "
            "watch={} to go on without it"
        )
    return before.watches if given is None else given


def _among(codes: PerMember, statuses: tuple[Status, ...]) -> PerMember:
    return np.isin(codes, [status.code for status in statuses])


def _compatible(recipe: Recipe, before: Problem) -> Recipe:
    require.instance("recipe", recipe, Recipe)

    def fixed(own: Recipe) -> tuple[object, ...]:
        factory = getattr(own.optimizer, "factory", None)
        return factory, own.scale, own.dtype or before.dtype, own.conventions

    if fixed(recipe) != fixed(before.recipe):
        raise ValueError(
            f"recipe must keep the same kind of optimizer and conventions, "
            f"scale={before.recipe.scale} and {before.dtype}; to change them, fit again with "
            "init=fit.params"
        )
    return replace(recipe, dtype=before.recipe.dtype)


def _is_same(problem: Problem, before: Problem) -> bool:
    """Whether the best so far and the place in the epoch carry over."""

    def settings(own: Problem) -> tuple[object, ...]:
        recipe, cost = own.recipe, as_cost(own.cost)
        checks = (own.steps_per_epoch, own.interval, recipe.keeps_best, _split(recipe))
        numbers = [getattr(cost, name) for name in cost.traced], getattr(cost, "deviance", None)
        return (
            own.fingerprint,
            checks,
            cost.l2,
            cost.l1,
            numbers,
            is_stock(type(cost)) and type(cost),
        )

    # Format 1 kept no record of a user's code, and handed it scaled values.
    is_raw = leaves_rows_raw(problem.model, problem.cost, problem.scaling)
    is_unrecorded = before.edition == 1 and not before.meaning and not is_raw
    same_code = is_unrecorded or problem.meaning == before.meaning
    return same_code and settings(problem) == settings(before)


def _split(recipe: Recipe) -> object:
    """What picks the held-out rows. Those of the user's own are in the fingerprint."""
    if (held := recipe.holdout) is None:
        return None
    if isinstance(held.rows, float):
        return held.rows, held.last, held.seed, recipe.shuffle == "stride", held.slices
    return isinstance(held.rows, Data), held.slices


def _require_same_shapes(before: Problem, earlier: Outcome, problem: Problem) -> None:
    for name, last in zip(before.watches, earlier.last_watched, strict=True):
        shapes = [leaf.shape[1:] for leaf in last]
        if (now := problem.watched_shapes.get(name, shapes)) != shapes:
            raise ValueError(
                f"watch {name!r} gave the shapes {shapes}, and now gives {now}; give it a new name"
            )


def _after(earlier: Log | None, steps: int, later: Log) -> Log:
    """`later`, with the points of a run of `steps` before its own."""
    if earlier is None:
        return later
    count = int((earlier.steps <= np.min(later.steps - 1, initial=steps)).sum())
    values = jax.tree.map(
        lambda old, new: np.concatenate([old[:, :count], new], axis=1), earlier.values, later.values
    )
    return Log(np.concatenate([earlier.steps[:count], later.steps]), values)
