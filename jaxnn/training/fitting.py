"""`fit` and `resume`: a population of one."""

import warnings
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike, CrossEntropy, as_cost
from jaxnn.data import Data
from jaxnn.models import Linear, Model, Params
from jaxnn.ownership import is_stock
from jaxnn.runtime.devices import default_device
from jaxnn.runtime.precision import precision
from jaxnn.runtime.progress import ProgressBar
from jaxnn.training import driver, loop
from jaxnn.training.block import Block, assemble
from jaxnn.training.checking import search_keeps_gradient
from jaxnn.training.driver import Outcome, Start
from jaxnn.training.finishing import finished
from jaxnn.training.identity import identified
from jaxnn.training.newton import ample_steps
from jaxnn.training.program import State
from jaxnn.training.recipe import Recipe
from jaxnn.training.result import Fit
from jaxnn.training.setup import Setup
from jaxnn.training.status import RUNNING, ConvergenceWarning, Diverged, Interrupted, Status
from jaxnn.training.task import Task, count_params, prepare

_STARTS: dict[Any, Start] = {}
_EXAMINED = (Status.converged, Status.separable, Status.stalled)


def fit(
    model: Model,
    data: Data,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    *,
    seed: int = 0,
    init: Params | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit one model.

    Args:
        model: A built-in model, or your own (see `jaxnn.Model`).
        data: The rows to learn from.
        cost: By default squared error for a linear output, else cross-entropy; no penalty.
        recipe: By default `default_recipe(model, data)`.
        seed: Picks the starting weights and the order of the rows.
        init: Starting parameters, in the form of `Fit.params`.
        progress: Show a progress bar. By default, on long work in a terminal or notebook.

    Raises:
        ValueError: The input is wrong. Nothing has been compiled.
        Diverged: The cost blew up. The error's `fit` is the fit so far.
        Interrupted: On Ctrl-C. It is a `KeyboardInterrupt` whose `fit` is the fit so far.

    Warns:
        ConvergenceWarning: The steps ran out before the recipe's stop, or there is no optimum.
    """
    return announce(fit_quietly(model, data, cost, recipe, seed, init, progress))


def fit_quietly(
    model: Model,
    data: Data,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    seed: int = 0,
    init: Params | None = None,
    progress: bool | None = None,
) -> Fit:
    """`fit`, with how it ended left in `status` for the caller to `announce`."""
    seed = require.seed("seed", seed)
    task = identified(prepare(model, data, cost, recipe, init))
    block = assemble([task]).with_seeds([seed])
    return Fit(task.setup, seed, _run(task, block, _known_start(task, block), progress))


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
    before, cost = fit.setup, cost or fit.setup.cost
    is_budget_new = not (steps is None and epochs is None and recipe is None)
    recipe = before.recipe if recipe is None else _compatible(recipe, before)
    if steps is not None or epochs is not None:
        recipe = replace(recipe, steps=steps, epochs=epochs)
    task = identified(prepare(before.model, data, cost, recipe, earlier=before))
    same_problem = _is_same_problem(task, before)
    total = task.total_steps + fit.steps * is_budget_new
    if total <= fit.steps and not is_budget_new:
        raise ValueError(
            f"the recipe's {fit.steps} steps are done; pass steps= or epochs= for more"
        )
    if (
        same_problem
        and before.promises_optimum
        and type(cost) is CrossEntropy
        and fit.status in _EXAMINED
    ):
        # The host may have gone on from where the descent stands. A short run must not undo that.
        total = max(total, fit.steps + ample_steps(count_params(task.shapes)))
    require.count("the number of steps", total, least=0, most=require.INT32_MAX // 2)
    if not same_problem and before.scaling is not None and isinstance(before.model, Linear):
        # Whitening is particular to the rows, and drops the directions in which they were flat.
        unscaled = replace(before, scaling=None)
        task = identified(prepare(before.model, data, cost, recipe, fit.params, unscaled))

    origin = before.origin if same_problem else fit.steps
    setup = replace(task.setup, recipe=replace(recipe, steps=total, epochs=None), origin=origin)
    task = replace(task, setup=setup, total_steps=total)
    block = assemble([task]).with_seeds([fit.seed])
    outcome = _run(task, block, _restart(fit, task, block, same_problem), progress)
    return announce(Fit(setup, fit.seed, _after(fit.outcome, outcome, task.held is not None)))


def _compatible(recipe: Recipe, before: Setup) -> Recipe:
    require.instance("recipe", recipe, Recipe)

    def fixed(own: Recipe) -> tuple[Any, ...]:
        factory = getattr(own.optimizer, "factory", None)
        return factory, own.scale, own.dtype or before.dtype, own.conventions

    if fixed(recipe) != fixed(before.recipe):
        raise ValueError(
            f"recipe must keep the same kind of optimizer and conventions, "
            f"scale={before.recipe.scale} and {before.dtype}; to change them, fit again with "
            "init=fit.params"
        )
    return replace(recipe, dtype=before.recipe.dtype)


def _is_same_problem(task: Task, before: Setup) -> bool:
    """Whether the best so far and the place in the epoch carry over."""

    def settings(setup: Setup) -> tuple[Any, ...]:
        recipe, cost = setup.recipe, as_cost(setup.cost)
        checking = (setup.steps_per_epoch, setup.interval, recipe.keeps_best, not recipe.holdout)
        return checking, cost.l2, is_stock(type(cost)) and type(cost)

    # Format 1 kept no record of a user's code, and handed it scaled values.
    unrecorded = before.edition == 1 and not before.meaning and not task.program.unscaled
    same_code = unrecorded or task.setup.meaning == before.meaning
    return task.same_rows and same_code and settings(task.setup) == settings(before)


def _run(task: Task, block: Block, begin: Start | None, progress: bool | None) -> Outcome:
    with ProgressBar(f"Fitting {type(task.setup.model).__name__}", progress) as bar:
        outcome = driver.run(block, begin=begin, on_progress=bar, catch_interrupt=True)
    return finished([task], outcome).members(0)


def _known_start(task: Task, block: Block) -> Start | None:
    """A small regression's start depends on neither its rows nor its seed, so it is made once.

    Making it would take a tenth of the fit's time.
    """
    program = task.program
    is_fixed = isinstance(program.model, Linear) and program.exact and not program.meaning
    if not is_fixed or task.init is not None or count_params(task.shapes) > 64:
        return None
    key = (program, task.setup.recipe.optimizer, default_device())
    if (start := _STARTS.get(key)) is None:
        if len(_STARTS) >= 64:
            _STARTS.clear()
        with precision(program.dtype):
            start = _STARTS[key] = Start(loop.start(*block[:5]), 0, -1)
    return start


def _restart(fit: Fit, task: Task, block: Block, same_problem: bool) -> Start:
    """The saved state, in the structure that the optimizer gives it."""
    rescaled, (leaves, structure) = block.init is not None, jax.tree.flatten(task.shapes)
    params = jax.tree.unflatten(structure, fit.outcome.state[: len(leaves)])
    with precision(block.program.dtype):
        fresh: State = loop.start(*block[:4], block.init if rescaled else params)
    if rescaled:
        return Start(fresh._replace(steps=np.int32(fit.steps)), fit.steps, -1)
    saved = _unflattened(fresh, fit)
    if not same_problem:
        # A line search's memory is of the old cost.
        optimizer = fresh.optimizer if search_keeps_gradient(saved.optimizer) else saved.optimizer
        state = fresh._replace(params=saved.params, optimizer=optimizer, steps=saved.steps)
        best = None if fresh.best is None else saved.params
        return Start(state._replace(best=best), fit.steps, -1)
    if fit.status == Status.stopped_early:
        saved = saved._replace(checks_without_gain=np.int32(0))
    return Start(saved._replace(status=np.int32(RUNNING)), fit.steps, int(fit.outcome.checked))


def _unflattened(like: State, fit: Fit) -> State:
    """The fit's state, which its own recipe shaped, with the optimizer's structure from `like`."""
    stepwise, leaves = fit.setup.is_stepwise, fit.outcome.state
    template = like._replace(
        gradient=like.params if stepwise else None,
        best=like.params if fit.recipe.keeps_best else None,
    )
    wanted, structure = jax.tree.flatten(template)
    if [(a.shape, a.dtype) for a in wanted] != [(a.shape, a.dtype) for a in leaves]:
        raise ValueError("the fit's state does not suit this optimizer; resume with the same kind")
    return jax.tree.unflatten(structure, leaves)


def _after(earlier: Outcome, later: Outcome, validated: bool) -> Outcome:
    """`later`, with the history of `earlier` before its own."""
    count = int(
        (earlier.log_steps <= np.min(later.log_steps - 1, initial=int(earlier.steps))).sum()
    )
    held_out = earlier.log_validation_cost[: count * validated]
    if validated and not len(held_out):
        held_out = np.full(count, np.nan, later.log_cost.dtype)
    return later._replace(
        log_steps=np.concatenate([earlier.log_steps[:count], later.log_steps]),
        log_cost=np.concatenate([earlier.log_cost[:count], later.log_cost]),
        log_validation_cost=np.concatenate([held_out, later.log_validation_cost]),
    )


def announce(fit: Fit, category: type[Warning] = ConvergenceWarning) -> Fit:
    """Raise or warn where a lone fit did not end well."""
    if fit.status == Status.interrupted:
        raise Interrupted(
            f"Stopped at step {fit.steps}. The fit so far is this error's `fit`; at a prompt, "
            "sys.last_value.fit.",
            fit,
        )
    if fit.status == Status.diverged:
        advice = "" if fit.recipe.scale else ", or scale=True"
        raise Diverged(
            f"Diverged at step {fit.steps}: the cost reached {fit.history.cost[-1]:.3g}. "
            f"Try a lower learning rate{advice}.",
            fit,
        )
    if fit.status == Status.max_steps and (missed := fit.recipe.goals):
        message = f"{' or '.join(map(repr, missed))} was not met in {fit.steps} steps."
        warnings.warn(message, category, stacklevel=3)
    if fit.status == Status.separable:
        message = (
            "The classes are separable, wholly or in part, so there is no optimum: predictions "
            "hold, but the size of the coefficients is arbitrary. CrossEntropy(l2=1.0) bounds them."
        )
        warnings.warn(message, category, stacklevel=3)
    if fit.status == Status.stalled:
        message = (
            "The fit stopped short of its optimum, because some values lie too far from the rest "
            "of their column. If they stand for gaps, as 1e30 may, fill or drop them."
        )
        warnings.warn(message, category, stacklevel=3)
    return fit
