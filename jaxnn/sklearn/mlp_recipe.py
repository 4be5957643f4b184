"""Translates an MLP estimator's parameters into a jaxnn cost and recipe."""

from dataclasses import replace
from typing import Any

import optax

from jaxnn import checks
from jaxnn.costs import Cost, CostLike, SquaredError, default_cost
from jaxnn.data import Data
from jaxnn.models import MLP
from jaxnn.training.averaged_adam import averaged_adam
from jaxnn.training.cost_probes import reads_only_errors
from jaxnn.training.defaults import network_recipe
from jaxnn.training.noise_adam import noise_adam
from jaxnn.training.optimizer import Optimizer, Schedule
from jaxnn.training.recipe import Recipe
from jaxnn.training.stopping import Patience


def cost_and_recipe(
    settings: Any, model: MLP, data: Data, validation: Data | None, partial: bool
) -> tuple[CostLike, Recipe]:
    """`settings` is the estimator. `partial` is for `partial_fit`, whose length is unknown."""
    checks.choice("solver", settings.solver, ("adam", "sgd", "lbfgs"))
    checks.choice("learning_rate", settings.learning_rate, ("auto", "constant", "cosine"))
    # A rate that decays over the run would make a resumed run differ from one longer run.
    open_ended = partial or settings.warm_start or settings.max_iter is not None
    anneals = settings.learning_rate == "cosine" or (
        settings.learning_rate == "auto" and not open_ended
    )
    rate = settings.learning_rate_init
    if rate is not None:
        checks.number("learning_rate_init", rate, positive=True)
    elif not anneals:
        rate = 0.001
    full_batch = settings.solver == "lbfgs" and settings.optimizer is None
    batch_size = None if settings.batch_size == "auto" else settings.batch_size
    epochs = None if settings.max_iter is None else checks.count("max_iter", settings.max_iter)
    if validation is None and settings.early_stopping:
        validation = settings.validation_fraction
    # Rows are held out unasked only where the user has left both the budget and the penalty to us.
    holds_out = not (open_ended or full_batch) and settings.alpha is None
    recipe = network_recipe(
        model,
        data,
        epochs=1 if partial else epochs or (200 if full_batch else None),
        learning_rate=rate,
        batch_size=len(data.x) if full_batch else batch_size,
        may_hold_out=holds_out,
    )

    stop = None
    if settings.early_stopping or settings.tol is not None:
        stop = Patience(settings.n_iter_no_change, settings.tol or 0.0)
    is_like_squares = not isinstance(settings.cost, SquaredError | None) and reads_only_errors(
        settings.cost
    )
    recipe = replace(
        recipe,
        optimizer=_optimizer(settings, recipe.optimizer, None if anneals else rate),
        shuffle="rows" if settings.shuffle else "none",
        stop=stop,
        validation=recipe.validation if validation is None else validation,
        scale="all" if settings.scale and is_like_squares else settings.scale,
        dtype=settings.dtype,
    )
    return _cost(settings, model, data, recipe), recipe


def _optimizer(settings: Any, default: Any, constant_rate: float | None) -> Any:
    if settings.optimizer is not None:
        return settings.optimizer
    if settings.solver == "lbfgs":
        return Optimizer(optax.lbfgs)
    arguments = default.arguments
    if constant_rate is not None:  # Still a schedule, so that either can resume the other's state.
        arguments["learning_rate"] = Schedule(optax.constant_schedule, value=constant_rate)
    rate = arguments["learning_rate"]
    if settings.solver == "sgd":
        nesterov = bool(settings.nesterovs_momentum)
        return Optimizer(
            optax.sgd, learning_rate=rate, momentum=settings.momentum, nesterov=nesterov
        )
    adam = {"b1": settings.beta_1, "b2": settings.beta_2, "eps": settings.epsilon}
    if settings.alpha is not None:
        return Optimizer(optax.adam, learning_rate=rate, **_given(adam))
    if constant_rate is not None:  # As in scikit-learn, each step counts in full.
        arguments |= {"memory": 1.0, "b1": 0.9, "b2": 0.999}
    if not settings.scale:  # The penalty is for standard scores.
        arguments |= {"penalty": 0.0, "weight_decay": 0.0}
    return Optimizer(default.factory, **arguments | _given(adam))


def continued(recipe: Recipe, earlier: Recipe) -> Recipe:
    """`recipe` with the optimizer of an estimator from a file of format 1, whose state it holds."""
    ours: Any = recipe.optimizer
    theirs: Any = earlier.optimizer
    if getattr(ours, "factory", None) is not averaged_adam:
        return recipe
    if getattr(theirs, "factory", None) not in (noise_adam, optax.adam):
        return recipe
    shared = {name: ours.arguments[name] for name in ("learning_rate", "b1", "b2", "eps")}
    return replace(recipe, optimizer=Optimizer(theirs.factory, **theirs.arguments | shared))


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _cost(settings: Any, model: MLP, data: Data, recipe: Recipe) -> CostLike:
    cost = default_cost(model) if settings.cost is None else settings.cost
    if settings.alpha is None:
        return cost
    checks.instance("a cost that takes alpha", cost, Cost)
    # scikit-learn divides alpha by its batch size, 200 under "auto"; l2 is divided by all rows.
    n_rows = len(data.x)
    is_auto = settings.batch_size == "auto" and settings.solver != "lbfgs"
    batches = n_rows / min(200 if is_auto else recipe.batch_size or n_rows, n_rows)
    return checks.with_fields(cost, l2=checks.number("alpha", settings.alpha) * batches)
