"""Fits one regression or network to a table's inputs."""

import itertools
from dataclasses import replace

import numpy as np

from jaxnn import metrics
from jaxnn.costs import CrossEntropy, default_cost
from jaxnn.data import Data
from jaxnn.estimates.inference import estimates, inference
from jaxnn.estimates.table import Inference
from jaxnn.models import MLP, MODULATED, Model
from jaxnn.tables.dataset import Dataset
from jaxnn.tables.ridge import ridge_path, units_of
from jaxnn.tables.settings import Settings
from jaxnn.training.fit import announce, solve
from jaxnn.training.networks.defaults import network_recipe
from jaxnn.training.preparing.defaults import default_recipe
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Status
from jaxnn.training.regression.verdicts import separating_inputs
from jaxnn.training.results.fit import Fit

_MOST_NAMED = 8


def fit_plain(dataset: Dataset, settings: Settings) -> tuple[Fit, list[str]]:
    """The fit, and notes on what was decided."""
    schema, train = dataset.schema, _weighted(dataset.train, settings)
    model: Model = schema.regression
    if settings.is_network:
        layers = {name: getattr(settings, name) for name in ("hidden", "activation")}
        given = {name: value for name, value in layers.items() if value is not None}
        model = MODULATED.get(str(settings.model), MLP)(output=schema.output, **given)
        recipe = network_recipe(
            model,
            train,
            epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            batch_size=settings.batch_size,
        )
    else:
        recipe = default_recipe(model, train)
    if recipe.validation is None and dataset.test:  # For the figure; it decides nothing.
        recipe = replace(recipe, validation=_weighted(dataset.test, settings), keep="last")

    cost, notes = default_cost(model), []
    if settings.l2 == "cv":
        path = ridge_path(schema.regression, train, units_of(train.x), settings.seed)
        cost = path.best.cost_function  # type: ignore[assignment]
        notes.append(
            f"Cross-validation on the training rows chose an l2 of "
            f"{path.penalties[path.best_index].round(6):,g}, on standard scores and flags."
        )
    elif settings.l2 is not None:
        cost = replace(cost, l2=settings.l2)
    result = solve(problem := prepare(model, train, cost, recipe), settings.seed, settings.progress)
    if result.status == Status.separable and settings.l2 is None:
        result, notes = _bounded(problem, result, train, recipe, dataset, settings.progress)
    return announce(result), notes


def coefficients(fit: Fit, dataset: Dataset, balanced: bool, robust: bool) -> Inference:
    """A regression's, on its training rows, with the classes under their names."""
    if balanced:
        note = "--balanced counts some rows many times, so standard errors would mislead."
        table = estimates(fit).withheld("balanced", note)
    else:
        table = inference(fit, dataset.train, robust)
    classes = dataset.schema.classes or ()
    return replace(table, outputs=table.outputs and [classes[at] for at in table.outputs])


def _weighted(rows: Data, settings: Settings) -> Data:
    return replace(rows, weight=metrics.balancing_weights(rows.y)) if settings.balanced else rows


def _bounded(
    problem: Problem,
    result: Fit,
    train: Data,
    recipe: Recipe,
    dataset: Dataset,
    progress: bool | None,
) -> tuple[Fit, list[str]]:
    """A separable fit again, with an l2 of 1 on just the inputs whose coefficients ran away."""
    units, at_fault = units_of(train.x), np.zeros(train.x.shape[1], bool)
    while result.status == Status.separable:
        found = separating_inputs(problem, result.params)
        if not (found & ~at_fault).any():
            break
        at_fault |= found
        cost = CrossEntropy(np.where(at_fault, units**2, 0))
        result = solve(problem := prepare(result.model, train, cost, recipe), progress=progress)
    names = [repr(name) for name in itertools.compress(dataset.schema.inputs, at_fault)]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    note = (
        f"The classes are separable, wholly or in part, by {', '.join(names)}. A mild penalty on "
        f"just these inputs keeps their coefficients finite; {dataset.option('l2')} 0 turns it off."
    )
    return result, [note] if names else []
