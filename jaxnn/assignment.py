"""The `nn` and `nnoneof` programs of Robert Heckendorn's course at the University of Idaho."""

import io
import math
from dataclasses import dataclass

import numpy as np
import optax

from jaxnn import metrics
from jaxnn.costs import SquaredError
from jaxnn.data import Data
from jaxnn.models import MLP
from jaxnn.population.fitting import fit_many
from jaxnn.training.recipe.optimizer import Optimizer
from jaxnn.training.recipe.recipe import Recipe

MAX_UNITS = 10_000
_STARTS = 16


@dataclass(frozen=True)
class Assignment:
    hidden: int
    classes: int
    train: Data
    test: Data


def parse(text: str, one_of: bool) -> Assignment:
    """`inputs hidden classes`, then two matrices, each as `rows columns` and its values."""
    words = text.split()
    at = 0

    def numbers(count: int, what: str) -> np.ndarray:
        nonlocal at
        taken, at = words[at : at + count], at + count
        if len(taken) < count:
            raise ValueError(
                f"the input ends within {what}: {count} numbers are needed, got {len(taken)}"
            )
        return np.array([_number(word, what) for word in taken])

    def sizes(count: int, what: str, most: float = math.inf) -> list[int]:
        values = numbers(count, what)
        if ((values < 1) | (values > most) | (values % 1 != 0)).any():
            limit = f" to {most:,}" if most < math.inf else ""
            raise ValueError(f"{what} must be whole numbers from 1{limit}, got {values.tolist()}")
        return [int(value) for value in values]

    def matrix(name: str) -> Data:
        rows, columns = sizes(2, f"the {name} matrix's rows and columns")
        if columns <= inputs:
            raise ValueError(
                f"the {name} matrix has {columns} columns: no targets after {inputs} inputs"
            )
        values = numbers(rows * columns, f"the {name} matrix").reshape(rows, columns)
        return Data(values[:, :inputs], values[:, inputs:])

    inputs, hidden, classes = sizes(3, "inputs, hidden and classes", MAX_UNITS)
    problem = Assignment(hidden, classes, matrix("training"), matrix("test"))
    if at < len(words):
        raise ValueError(f"the input goes on after the test matrix, with {words[at][:20]!r}")
    _check_targets(problem, one_of)
    return problem


def solve(problem: Assignment, one_of: bool) -> str:
    """The program's output. The best of several starts is chosen by its training cost alone."""
    low, high = problem.train.x.min(axis=0), problem.train.x.max(axis=0)
    span = np.where(high > low, high / 2 - low / 2, np.inf)  # Halved, so that it cannot overflow.
    x, test_x = ((data.x / 2 - low / 2) / span for data in (problem.train, problem.test))
    model = MLP((problem.hidden,), "sigmoid", "sigmoid", gain=4.0)
    recipe = Recipe(Optimizer(optax.adam, learning_rate=0.02), steps=10_000, keep="best")
    runs = fit_many(model, Data(x, problem.train.y), SquaredError(), recipe, seeds=range(_STARTS))
    outputs, actual = runs.best().predict(test_x), problem.test.y
    predicted = outputs.argmax(axis=1)[:, None] if one_of else (outputs > 0.5).astype(int)
    size = problem.classes if one_of else 2
    parts = [("Target", actual), ("Predicted", predicted)]
    for truth, guess in zip(actual.T, predicted.T, strict=True):
        # The course puts predicted classes down the side, the transpose of scikit-learn.
        parts.append(("Confusion Matrix", metrics.confusion(truth, guess, size).T))
    text = io.StringIO()
    for title, rows in parts:
        np.savetxt(text, rows, "%8.4f ", delimiter="", header=title, comments="")
    return text.getvalue()


def _number(word: str, what: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{what} must be numbers, got {word[:20]!r}")
    return value


def _check_targets(problem: Assignment, one_of: bool) -> None:
    train, test = problem.train.y, problem.test.y
    wanted = (problem.classes, 1) if one_of else (train.shape[1], train.shape[1])
    if (train.shape[1], test.shape[1]) != wanted:
        other = "nn" if one_of else "nnoneof"
        raise ValueError(
            f"the training and test matrices need {wanted[0]} and {wanted[1]} target columns, got "
            f"{train.shape[1]} and {test.shape[1]}; is this an input for {other}?"
        )
    test_classes = problem.classes if one_of else 2
    for name, targets, count in (("training", train, 2), ("test", test, test_classes)):
        if len(wrong := targets[~np.isin(targets, np.arange(count))]):
            raise ValueError(
                f"{name} targets must be whole numbers from 0 to {count - 1}, got {wrong[0]:g}"
            )
