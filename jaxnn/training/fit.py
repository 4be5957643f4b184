"""`fit`: a population of one."""

import warnings

from jaxnn import require
from jaxnn.costs import CostLike
from jaxnn.data import Data
from jaxnn.models import Model, Params, gives_classes
from jaxnn.runtime.progress import ProgressBar
from jaxnn.training.assembling.block import assemble, started
from jaxnn.training.finishing import finished
from jaxnn.training.loop import driver
from jaxnn.training.loop.spec import Block
from jaxnn.training.loop.state import Outcome
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import ConvergenceWarning, Diverged, Interrupted, Status
from jaxnn.training.recipe.watch import Watches
from jaxnn.training.results.fit import Fit


def fit(
    model: Model,
    data: Data,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    *,
    seed: int = 0,
    init: Params | None = None,
    watch: Watches | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit one model: find the parameters that make `cost` small on `data`. Gives a `Fit`.

    Args:
        model: A built-in model, or your own (see `jaxnn.Model`).
        data: The rows to learn from.
        cost: By default `SquaredError` for a linear output, `CrossEntropy` for classes, and
            `Poisson` for a log link or an "exp" output; no penalty.
        recipe: How to descend. By default `default_recipe(model, data)`.
        seed: Picks the starting weights and the order of the rows.
        init: Starting parameters, in the form of `Fit.params`.
        watch: What to record along the way: a `Watch` for each name in `Fit.watched`.
        progress: Show a progress bar. By default, on long work in a terminal or notebook.

    Raises:
        ValueError: The input is wrong. Nothing has been compiled.
        Diverged: The cost blew up. The error's `fit` is the fit so far.
        Interrupted: On Ctrl-C. It is a `KeyboardInterrupt` whose `fit` is the fit so far.

    Warns:
        ConvergenceWarning: The steps ran out before the recipe's stop, or there is no optimum.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> jn.fit(jn.LinearRegression(), line).predict([10]).round(3)
    array([21.])
    """
    return announce(solve(prepare(model, data, cost, recipe, init, watch=watch), seed, progress))


def solve(problem: Problem, seed: int = 0, progress: bool | None = None) -> Fit:
    """Run a prepared problem. How it ended is left in `status`, for the caller to `announce`."""
    block = started(assemble([problem]), [problem], [seed := require.seed("seed", seed)], [0])
    return Fit(problem.remembered(), seed, run_alone(problem, block, progress).members(0))


def run_alone(problem: Problem, block: Block, progress: bool | None) -> Outcome:
    """It still has its axis of one member."""
    with ProgressBar(f"Fitting {type(problem.model).__name__}", progress) as bar:
        outcome = driver.run(block, on_progress=bar, catch_interrupt=True)
    return finished([problem], outcome)


def announce(fit: Fit, category: type[Warning] = ConvergenceWarning, stacklevel: int = 3) -> Fit:
    """Raise or warn where a lone fit did not end well."""
    if fit.status == Status.interrupted:
        raise Interrupted(
            f"Stopped at step {fit.steps}. The fit so far is this error's `fit`; at a prompt, "
            "sys.last_value.fit.",
            fit,
        )
    if fit.status == Status.diverged:
        advice = "" if fit.recipe.scale else ", or scale=True"
        advice += ". An index beyond its table may give NaN too" if fit.problem.integers else ""
        raise Diverged(
            f"Diverged at step {fit.steps}: the cost reached {fit.history.cost[-1]:.3g}. "
            f"Try a lower learning rate{advice}.",
            fit,
        )
    if fit.status == Status.max_steps and (missed := fit.recipe.goals):
        message = f"{' or '.join(map(repr, missed))} was not met in {fit.steps} steps."
        warnings.warn(message, category, stacklevel=stacklevel)
    if fit.status == Status.separable:
        parts = "classes are" if gives_classes(fit.model) else "zeros and the other counts are"
        message = (
            f"The {parts} separable, wholly or in part, so there is no optimum: predictions hold, "
            f"but the size of the coefficients is arbitrary. {type(fit.cost_function).__name__}"
            "(l2=1.0) bounds them."
        )
        warnings.warn(message, category, stacklevel=stacklevel)
    if fit.status == Status.stalled:
        message = (
            "The fit stopped short of its optimum, because some values lie too far from the rest "
            "of their column. If they stand for gaps, as 1e30 may, fill or drop them."
        )
        if fit.problem.sparse:
            message += " Or two columns are nearly the same; keep one, and their difference."
        warnings.warn(message, category, stacklevel=stacklevel)
    return fit
