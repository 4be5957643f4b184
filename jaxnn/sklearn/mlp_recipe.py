"""Translates an MLP estimator's parameters into a jaxnn cost and recipe."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import optax

from jaxnn import require
from jaxnn.costs import Cost, CostLike, Poisson, default_cost
from jaxnn.data import Data
from jaxnn.models import MLP
from jaxnn.training.assembling.cost_probes import reads_only_errors
from jaxnn.training.networks.averaged_adam import averaged_adam
from jaxnn.training.networks.defaults import network_recipe
from jaxnn.training.networks.noise_adam import noise_adam
from jaxnn.training.recipe.optimizer import Optimizer, Schedule
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.stopping import GradientNorm, Patience, StopRule
from jaxnn.training.recipe.validation import Validation

_OLD_DEFAULTS = (noise_adam, optax.adam)


def cost_and_recipe(
    settings: Any, model: MLP, data: Data, validation: Data | None, partial: bool
) -> tuple[CostLike, Recipe]:
    """`settings` is the estimator. `partial` is for `partial_fit`, whose length is unknown."""
    require.choice("solver", settings.solver, ("adam", "sgd", "lbfgs"))
    require.choice("learning_rate", settings.learning_rate, ("auto", "constant", "cosine"))
    # A rate that decays over the run would make a resumed run differ from one longer run.
    open_ended = partial or settings.warm_start or settings.max_iter is not None
    anneals = settings.learning_rate == "cosine" or (
        settings.learning_rate == "auto" and not open_ended
    )
    rate = settings.learning_rate_init
    if rate is not None:
        require.number("learning_rate_init", rate, positive=True)
    elif not anneals:
        rate = 0.001
    full_batch = settings.solver == "lbfgs" and settings.optimizer is None
    batch_size = None if settings.batch_size == "auto" else settings.batch_size
    epochs = None if settings.max_iter is None else require.count("max_iter", settings.max_iter)
    if partial:
        epochs = 1
    elif full_batch and epochs is None:
        epochs = 200
    n_train = len(data.x)
    held: Any = validation
    if validation is None and settings.early_stopping:
        n_held = math.ceil(Validation(settings.validation_fraction).rows * n_train)  # type: ignore[operator, arg-type]
        n_held = max(min(n_held, n_train - 1), 1)
        held, n_train = n_held / max(n_train, 2), max(n_train - n_held, 1)
    # Rows are held out unasked only where the budget, the penalty and the stop are all left to us.
    stop_is_ours = settings.tol is None or settings.early_stopping
    holds_out = not (open_ended or full_batch) and settings.alpha is None and stop_is_ours
    recipe = network_recipe(
        model,
        data,
        epochs=epochs,
        learning_rate=rate,
        batch_size=len(data.x) if full_batch else batch_size,
        may_hold_out=holds_out,
    )

    is_like_squares = settings.cost is not None and reads_only_errors(settings.cost)
    recipe = replace(
        recipe,
        optimizer=_optimizer(settings, recipe.optimizer, None if anneals else rate),
        shuffle="rows" if settings.shuffle else "none",
        stop=_stop(settings, model, data, full_batch),
        validation=recipe.validation if held is None else held,
        scale="all" if settings.scale and is_like_squares else settings.scale,
        dtype=settings.dtype,
        conventions="sklearn",
    )
    return _cost(settings, model, n_train, recipe), recipe


def _stop(settings: Any, model: MLP, data: Data, full_batch: bool) -> StopRule | None:
    if settings.tol is None and not settings.early_stopping:
        return None
    tolerance = require.number("tol", settings.tol or 0.0)
    if full_batch and not settings.early_stopping:
        return GradientNorm(tolerance)
    if settings.early_stopping and model.output == "linear":
        # A gain in R², as one in the loss. Outputs that are scaled apart each count as 1.
        variances = np.atleast_1d(np.var(data.y, axis=0))
        are_apart = len(variances) > 1 and settings.scale
        tolerance *= (len(variances) if are_apart else variances.sum()) / 2
    # scikit-learn stops once the count of epochs without a gain has passed this.
    return Patience(require.count("n_iter_no_change", settings.n_iter_no_change) + 1, tolerance)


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
    """`recipe`, suited to the state of an estimator that a file of format 1 may have held."""
    recipe = replace(recipe, conventions=earlier.conventions)
    ours: Any = recipe.optimizer
    theirs: Any = earlier.optimizer
    if getattr(ours, "factory", None) is not averaged_adam:
        return recipe
    if earlier.conventions == "sklearn" or getattr(theirs, "factory", None) not in _OLD_DEFAULTS:
        return recipe
    shared = {name: ours.arguments[name] for name in ("learning_rate", "b1", "b2", "eps")}
    return replace(recipe, optimizer=Optimizer(theirs.factory, **theirs.arguments | shared))


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _cost(settings: Any, model: MLP, n_rows: int, recipe: Recipe) -> CostLike:
    usual = Poisson(deviance=True) if model.output == "exp" else default_cost(model)
    cost = usual if settings.cost is None else settings.cost
    if settings.alpha is None:
        return cost
    require.instance("a cost that takes alpha", cost, Cost)
    # scikit-learn divides alpha by its batch size, 200 under "auto"; l2 is divided by all rows.
    is_auto = settings.batch_size == "auto" and settings.solver != "lbfgs"
    batch_size = 200 if is_auto else recipe.batch_size
    batches = n_rows / min(batch_size or n_rows, n_rows)
    return require.with_fields(cost, l2=require.number("alpha", settings.alpha) * batches)
