"""Chooses, fits and scores a model for a table: the work behind `jaxnn fit`."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxnn import metrics, plot
from jaxnn.costs import CrossEntropy, default_cost
from jaxnn.data import Data
from jaxnn.estimates.inference import estimates, inference
from jaxnn.estimates.table import Inference
from jaxnn.models import MLP, MODULATED, Layer, Linear, LinearRegression, LogisticRegression, Model
from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables.dataset import Dataset, Schema
from jaxnn.training.fit import announce, fit, solve
from jaxnn.training.networks.defaults import network_recipe
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import Status
from jaxnn.training.regression.verdicts import separating_inputs
from jaxnn.training.results.fit import Fit
from jaxnn.training.scaling.column_stats import usual_values

_MOST_NAMED = 8


def choose_model(schema: Schema, name: str | None, **settings: Any) -> Model:
    """`settings` are a network's; those left at None take the defaults."""
    settings = {key: value for key, value in settings.items() if value is not None}
    if name is None and (schema.modulator or settings):
        name = "uesmann" if schema.modulator else "mlp"
    if (name in MODULATED) != bool(schema.modulator):
        raise ValueError(
            f"--modulator goes with --model {' or '.join(MODULATED)}, and they need it"
        )
    if name == "mlp" or name in MODULATED:
        return MODULATED.get(name or "", MLP)(output=schema.output, **settings)
    if settings:
        raise ValueError(f"--{next(iter(settings))} is for a network, not --model {name}")
    if name == ("linear" if schema.classes else "logistic"):
        raise ValueError(f"--model {name} does not suit this task")
    return LogisticRegression() if schema.classes else LinearRegression()


def fit_dataset(
    dataset: Dataset, model: Model, l2: float | None, balanced: bool, seed: int, **training: Any
) -> tuple[Fit, list[str]]:
    """The fit, and notes on what was decided. `training` goes to `network_recipe`."""
    train, cost = dataset.train, replace(default_cost(model), l2=l2 or 0.0)
    if balanced:
        if not dataset.schema.classes:
            raise ValueError("--balanced is for classification, and this is a regression")
        train = replace(train, weight=metrics.balancing_weights(train.y))
    if not isinstance(model, Linear):
        return fit(model, train, cost, network_recipe(model, train, **training), seed=seed), []
    if any(value is not None for value in training.values()):
        raise ValueError(
            "--epochs, --rate and --batch-size are for networks, such as --model mlp; "
            "a regression runs to its optimum"
        )
    result = solve(problem := prepare(model, train, cost))
    if result.status == Status.separable and l2 is None:
        return _bounded(problem, result, train, dataset.schema)
    return announce(result), []


def _bounded(problem: Problem, result: Fit, train: Data, schema: Schema) -> tuple[Fit, list[str]]:
    """A separable fit again, with a penalty on just the inputs whose coefficients ran away.

    It is an l2 of 1 on a flag, and on the standard score of a number, so units do not matter.
    """
    is_flag = ((train.x == 0) | (train.x == 1)).all(axis=0)
    _, usual = usual_values(train.x)
    # An outlier would inflate the standard deviation, which is about 1.5 usual distances.
    units = np.where(is_flag, 1.0, np.minimum(train.x.std(axis=0), 1.5 * usual))
    at_fault = np.zeros(len(units), bool)
    while result.status == Status.separable:
        found = separating_inputs(problem, result.params)
        if not (found & ~at_fault).any():
            break
        at_fault |= found
        problem = prepare(result.model, train, CrossEntropy(np.where(at_fault, units**2, 0)))
        result = solve(problem)
    names = [repr(name) for name in itertools.compress(schema.inputs, at_fault)]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    note = (
        f"The classes are separable, wholly or in part, by {', '.join(names)}. A mild penalty on "
        "just these inputs keeps their coefficients finite; --l2 0 turns it off."
    )
    return announce(result), [note] if names else []


def coefficients(result: Fit, dataset: Dataset, balanced: bool, robust: bool) -> Inference:
    """A regression's, on its training rows, with the classes under their names."""
    train, classes = dataset.train, dataset.schema.classes or ()
    if balanced:
        note = "--balanced counts some rows many times, so standard errors would mislead."
        table = estimates(result).withheld("balanced", note)
    else:
        table = inference(result, train, robust)
    return replace(table, outputs=table.outputs and [classes[at] for at in table.outputs])


def scores(result: Fit, dataset: Dataset) -> tuple[dict[str, tuple[float, float]], str]:
    """Each score for the model and for a baseline that ignores the inputs, and what that is."""
    rows, seen, classes = dataset.scored, dataset.train.y, dataset.schema.classes
    outputs = result.predict(rows.x, rows.h)
    if classes is None:
        ours = _regression_scores(rows.y, outputs)
        blind = _regression_scores(rows.y, np.full(len(rows.y), seen.mean()))
    else:
        chances = metrics.per_class(outputs)
        shares = np.bincount(seen, minlength=len(classes)) / len(seen)
        ours = _class_scores(rows.y, chances)
        blind = _class_scores(rows.y, np.broadcast_to(shares, chances.shape))
    baseline = "commonest class" if classes else "the mean"
    return {name: (ours[name], blind[name]) for name in ours}, baseline


def _regression_scores(y: PerRow, predicted: PerRow) -> dict[str, float]:
    mse = metrics.mse(y, predicted)
    return {
        "RMSE": mse**0.5,
        "mean absolute error": np.abs(predicted - y).mean(),
        "R²": 1 - mse / (y.var() or np.nan),
    }


def _class_scores(y: PerRow, chances: Matrix) -> dict[str, float]:
    return {
        "accuracy": metrics.accuracy(y, chances),
        "balanced accuracy": metrics.accuracy(y, chances, metrics.balancing_weights(y)),
        "log loss": -np.log(np.maximum(chances[np.arange(len(y)), y], 1e-15)).mean(),
    }


def figures(result: Fit, dataset: Dataset) -> dict[str, Figure]:
    rows, schema = dataset.scored, dataset.schema
    named = {"held-out rows" if dataset.test else "training rows": result}
    made = {"cost": plot.cost_curves({"training rows": result})}
    if schema.classes:
        made["confusion"] = plot.confusion(named, rows.x, rows.y, rows.h, schema.classes)
    else:
        made["predictions"] = plot.predicted_against_actual(
            named, rows.x, rows.y, rows.h, schema.target
        )
    if isinstance(result.params, Layer):
        # In the table's own units the bars could not be compared.
        (weight, bias), x = result.params, dataset.train.x
        effects = Layer(weight * x.std(axis=0), bias + weight @ x.mean(axis=0))
        made["coefficients"] = plot.parameters(effects, schema.inputs, schema.classes)
        made["coefficients"].suptitle("Effect of one standard deviation; intercept at the means")
    return made
