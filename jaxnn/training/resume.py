"""`resume`: a fit that starts from another's state."""

from dataclasses import replace

import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike, as_cost
from jaxnn.data import Data
from jaxnn.ownership import is_stock
from jaxnn.runtime.trees import within
from jaxnn.training.assembling.block import assemble
from jaxnn.training.fit import announce, run_alone
from jaxnn.training.loop import driver
from jaxnn.training.loop.clock import MAX_STEPS
from jaxnn.training.loop.spec import Block
from jaxnn.training.loop.state import Log, Named
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Status
from jaxnn.training.regression.defaults import steps_before_host
from jaxnn.training.results.fit import Fit
from jaxnn.training.scaling.limits import leaves_rows_raw

_EXAMINED = (Status.converged, Status.separable, Status.stalled)
_OPTIMIZER = "point.optimizer"


def resume(
    fit: Fit,
    data: Data,
    *,
    steps: int | None = None,
    epochs: int | None = None,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    progress: bool | None = None,
) -> Fit:
    """Continue `fit` for more `steps` or `epochs`.

    Without either it runs a new `recipe`'s budget, or else what the fit's own has left. On the
    same data the result is exactly that of one longer run. On other rows the weights and the
    optimizer's moments carry over, while the best so far starts afresh. A new `recipe` may change
    numbers such as the rate, but not the kind of optimizer, `scale` or `dtype`.
    """
    require.instance("fit", fit, Fit)
    if fit.status == Status.diverged:
        raise ValueError("fit has diverged and cannot be resumed; start again at a lower rate")
    before, cost = fit.problem, cost or fit.problem.cost
    is_budget_new = not (steps is None and epochs is None and recipe is None)
    recipe = before.recipe if recipe is None else _compatible(recipe, before)
    if steps is not None or epochs is not None:
        recipe = replace(recipe, steps=steps, epochs=epochs)
    problem = prepare(before.model, data, cost, recipe, earlier=before)
    is_same, total = _is_same(problem, before), problem.total_steps
    if is_budget_new:
        total += fit.steps
    elif total <= fit.steps:
        raise ValueError(
            f"the recipe's {fit.steps} steps are done; pass steps= or epochs= for more"
        )
    if is_same and fit.status in _EXAMINED:
        # The host may have gone on from where the descent stands. A short run must not undo that.
        total = max(total, fit.steps + (steps_before_host(before) or 0))
    require.count("the number of steps", total, least=0, most=MAX_STEPS)
    if not is_same and before.scaling is not None and before.is_regression:
        # Whitening is particular to the rows, and drops the directions in which they were flat.
        unscaled = replace(before, scaling=None)
        problem = prepare(before.model, data, cost, recipe, fit.params, earlier=unscaled)

    recipe = replace(recipe, steps=total, epochs=None)
    origin = before.origin if is_same else fit.steps
    problem = replace(problem, recipe=recipe, origin=origin, total_steps=total)
    block = assemble([problem]).with_seeds([fit.seed])
    last_check = int(fit.outcome.last_check) if is_same else -1
    block = block._replace(clock=block.clock._replace(step=fit.steps, last_check=last_check))
    outcome = run_alone(problem, block, _state_of(fit, block, is_same), progress)
    outcome = outcome._replace(log=_after(fit.outcome.log, fit.steps, outcome.log))
    return announce(Fit(problem.remembered(), fit.seed, outcome))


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
        return own.fingerprint, checks, cost.l2, is_stock(type(cost)) and type(cost)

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


def _state_of(fit: Fit, block: Block, is_same: bool) -> Named:
    """A fresh state, with whatever carries over from the fit's put in by name."""
    saved = fit.outcome.state
    if block.init is not None:  # The coordinates have changed, so the moments mean nothing.
        return driver.starting_state(block) | {"steps": saved["steps"]}
    params = within(saved, "point.params") or saved["point.params"]  # The latter for a bare array.
    fresh = driver.starting_state(block._replace(init=params))

    def shapes(state: Named) -> dict[str, object]:
        return {k: (v.shape, v.dtype) for k, v in state.items() if k.startswith(_OPTIMIZER)}

    if shapes(saved) != shapes(fresh):
        raise ValueError("the fit's state does not suit this optimizer; resume with the same kind")
    if is_same:
        is_over = fit.status not in (Status.max_steps, Status.interrupted)
        renewed = ("status", "streaks") if is_over else ("status",)
        carried = [name for name in fresh if name in saved and not name.startswith(renewed)]
    elif {"value", "grad"} <= set(".".join(shapes(saved)).split(".")):
        carried = ["steps"]  # A line search's memory is of the old cost.
    else:
        carried = ["steps", *shapes(saved)]
    return fresh | {name: saved[name] for name in carried}


def _after(earlier: Log, steps: int, later: Log) -> Log:
    """`later`, with the points of a fit of `steps` before its own."""
    count = int((earlier.steps <= np.min(later.steps - 1, initial=steps)).sum())
    values = {
        name: np.concatenate(
            [earlier.values.get(name, np.full(count, np.nan, own.dtype))[:count], own]
        )
        for name, own in later.values.items()
    }
    return Log(np.concatenate([earlier.steps[:count], later.steps]), values)
