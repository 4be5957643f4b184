"""Scores of predictions, in NumPy. The truth comes first, as in scikit-learn."""

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.data import as_columns, as_numbers, as_per_row
from jaxnn.shapes import Matrix, PerRow


def mse(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The mean of (predicted - actual)² over rows and outputs."""
    actual, predicted = _table("actual", actual), _table("predicted", predicted)
    _require_same_shape(actual, predicted)
    squares = ((predicted - actual) ** 2).mean(axis=1)
    return float(np.average(squares, weights=as_per_row("weight", weight, len(actual))))


def labels(outputs: ArrayLike) -> PerRow:
    """Class numbers `(rows,)` from labels, probabilities of class 1, or a column per class."""
    table = _table("outputs", outputs)
    if not np.isfinite(table).all():
        raise ValueError(f"outputs must be finite, got {table[~np.isfinite(table)][0]}")
    if table.shape[1] > 1:
        return table.argmax(axis=1)
    column = table[:, 0]
    is_whole = column == np.floor(column)
    if len(bad := column[(column < 0) | (~is_whole & (column > 1))]):
        raise ValueError(f"a label must be a whole number from 0, or a probability, got {bad[0]}")
    return np.where(is_whole, column, column > 0.5).astype(np.int64)


def per_class(probabilities: PerRow | Matrix) -> Matrix:
    """`(rows, classes)`, also from a flat array of the probabilities of class 1."""
    if probabilities.ndim == 1:
        return np.stack([1 - probabilities, probabilities], axis=1)
    return probabilities


def balancing_weights(classes: PerRow, weight: PerRow | None = None) -> PerRow:
    """A factor for each row's `weight` that makes all classes count equally, at the same total."""
    _, codes = np.unique(classes, return_inverse=True)
    totals = np.bincount(codes, weight)
    return (totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1))[codes]


def accuracy(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The share of rows in the right class. Both arguments take any form that `labels` does."""
    actual, predicted = labels(actual), labels(predicted)
    _require_same_shape(actual, predicted)
    weight = as_per_row("weight", weight, len(actual))
    return float(np.average(actual == predicted, weights=weight))


def confusion(actual: ArrayLike, predicted: ArrayLike, n_classes: int | None = None) -> Matrix:
    """Counts `(classes, classes)`. Rows are actual classes and columns are predicted ones."""
    columns = max(_table("actual", actual).shape[1], _table("predicted", predicted).shape[1], 2)
    actual, predicted = labels(actual), labels(predicted)
    _require_same_shape(actual, predicted)
    needed = int(max(actual.max(), predicted.max())) + 1
    if n_classes is not None and n_classes < needed:
        raise ValueError(f"n_classes must be at least {needed} for these labels, got {n_classes}")
    size = n_classes or max(needed, columns)
    return np.bincount(actual * size + predicted, minlength=size * size).reshape(size, size)


def _table(name: str, values: ArrayLike) -> Matrix:
    table = as_columns(as_numbers(name, values)).astype(np.float64, copy=False)
    if table.ndim != 2 or table.size == 0:
        raise ValueError(f"{name} must be (rows,) or (rows, outputs), got shape {table.shape}")
    return table


def _require_same_shape(actual: np.ndarray, predicted: np.ndarray) -> None:
    if actual.shape != predicted.shape:
        raise ValueError(f"actual has shape {actual.shape} but predicted has {predicted.shape}")
