"""Scores of predictions, in NumPy. The truth comes first, as in scikit-learn.

For `mse`, `accuracy` and `confusion` the predictions may be a population's, with its axes in front.
Each member then gets its own score.

>>> jn.metrics.mse([1, 2, 3], [[1, 2, 3], [3, 4, 5]])
array([0., 4.])
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.data import as_columns, as_numbers, as_per_row
from jaxnn.shapes import Matrix, PerRow

__all__ = ["accuracy", "auc", "average_precision", "confusion", "labels", "mse"]


def mse(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> Any:
    """The mean of (predicted - actual)² over rows and outputs, each row by its `weight`.

    >>> jn.metrics.mse([1, 2], [1, 5])
    4.5
    """
    actual, predicted = _table("actual", actual), as_numbers("predicted", predicted)
    if actual.shape[1] == 1 and predicted.shape[-2:] != actual.shape:
        predicted = predicted[..., None]
    _require_same_shape(actual, predicted)
    with np.errstate(over="ignore", invalid="ignore"):  # A diverged member's outputs.
        return _mean_over_rows(((predicted - actual) ** 2).mean(axis=-1), weight)


def labels(outputs: ArrayLike) -> PerRow:
    """Class numbers `(rows,)` from labels, probabilities of class 1, or a column per class.

    A probability above 0.5 gives class 1. Of several columns, the largest gives the class.

    >>> jn.metrics.labels([0.2, 0.9]), jn.metrics.labels([[0.1, 0.2, 0.7], [0.8, 0.1, 0.1]])
    (array([0, 1]), array([2, 0]))
    """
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


def accuracy(actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike | None = None) -> Any:
    """The share of rows in the right class. Both arguments take any form that `labels` does.

    It is NaN for a member whose outputs are not finite.

    >>> jn.metrics.accuracy([0, 1, 1, 0], [0.1, 0.8, 0.3, 0.2])
    0.75
    """
    truth, classes, is_sound, _ = _classes(actual, predicted)
    return _mean_over_rows(np.where(is_sound[..., None], classes == truth, np.nan), weight)


def confusion(actual: ArrayLike, predicted: ArrayLike, n_classes: int | None = None) -> Matrix:
    """Counts `(classes, classes)`. Rows are actual classes and columns are predicted ones.

    They are all zero for a member whose outputs are not finite.

    >>> jn.metrics.confusion([0, 1, 1, 0], [0.1, 0.8, 0.3, 0.2])
    array([[2, 0],
           [1, 1]])
    """
    truth, classes, is_sound, columns = _classes(actual, predicted)
    needed = int(max(truth.max(), classes.max())) + 1
    if n_classes is not None and n_classes < needed:
        raise ValueError(f"n_classes must be at least {needed} for these labels, got {n_classes}")
    size = n_classes or max(needed, columns, 2)
    member = np.arange(is_sound.size).reshape(*is_sound.shape, 1)
    cells = ((member * size + truth) * size + classes)[is_sound].ravel()
    return np.bincount(cells, minlength=is_sound.size * size**2).reshape(
        *is_sound.shape, size, size
    )


def auc(actual: ArrayLike, scores: ArrayLike) -> float:
    """The area under the ROC curve: the chance that a row of class 1 outscores one of class 0.

    Both arguments are `(rows,)`. A tie counts half. It is NaN unless both classes occur.

    >>> jn.metrics.auc([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9])  # Three of the four pairs
    0.75
    """
    _, hits, misses = counts_above(actual, scores)
    if not hits[-1] * misses[-1]:
        return np.nan
    return float(np.trapezoid(np.append(0, hits / hits[-1]), np.append(0, misses / misses[-1])))


def average_precision(actual: ArrayLike, scores: ArrayLike) -> float:
    """The mean precision at the score of each row of class 1; NaN if there is none.

    The precision at a score is the share of class 1 among the rows that score at least as much.

    >>> round(jn.metrics.average_precision([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9]), 2)  # 1/1 and 2/3
    0.83
    """
    _, hits, misses = counts_above(actual, scores)
    if not hits[-1]:
        return np.nan
    return float(np.diff(hits, prepend=0) @ (hits / (hits + misses)) / hits[-1])


def counts_above(actual: ArrayLike, scores: ArrayLike) -> tuple[PerRow, PerRow, PerRow]:
    """Each score from the highest down, and the rows of class 1 and of class 0 that reach it."""
    truth = labels(actual)
    if truth.max() > 1:
        raise ValueError(f"actual must hold two classes, 0 and 1, got {truth.max()}")
    per_row: Any = as_per_row("scores", scores, len(truth))
    levels, places = np.unique(-per_row, return_inverse=True)
    hits, misses = (np.bincount(places, truth == own).cumsum() for own in (1, 0))
    return -levels, hits, misses


def _classes(actual: ArrayLike, predicted: ArrayLike) -> tuple[PerRow, np.ndarray, np.ndarray, int]:
    """Of the truth; of the predictions `(..., rows)`; whose count; and the most columns."""
    truth, outputs = _table("actual", actual), as_numbers("predicted", predicted)
    columns, truth = truth.shape[1], labels(truth)
    if not _has_class_axis(truth, outputs, columns):
        outputs = outputs[..., None]
    _require_same_shape(truth, outputs[..., 0])
    is_sound = np.isfinite(outputs).all(axis=(-2, -1)) | (outputs.ndim == 2)  # `labels` refuses.
    outputs = np.where(is_sound[..., None, None], outputs, 0)
    classes = labels(outputs.reshape(-1, outputs.shape[-1])).reshape(outputs.shape[:-1])
    return truth, classes, np.asarray(is_sound), max(columns, outputs.shape[-1])


def _has_class_axis(truth: PerRow, outputs: np.ndarray, columns: int) -> bool:
    """Whether the rows are the last axis but one. With as many classes or seeds, values tell."""
    rows = len(truth)
    if outputs.ndim < 2 or outputs.shape[-2:] != (rows, rows):
        return outputs.ndim >= 2 and outputs.shape[-1] != rows
    if columns > 1 or rows <= 2:
        return True
    known = outputs[np.isfinite(outputs).all(axis=-1)].astype(float)
    is_whole = (known == np.floor(known)).all()
    if truth.max() > 1:
        return bool(not is_whole or known.max(initial=0) <= 1 or known.min(initial=0) < 0)
    if ((known < 0) | (known > 1)).any():
        return not is_whole
    sums_to_one = np.allclose(known.sum(axis=-1), 1, rtol=0, atol=1e-6)
    if sums_to_one and is_whole:
        raise ValueError(
            f"predicted of shape {outputs.shape} could have a column for each class, or a row for "
            "each member; pass labels for the one, or predicted[..., None] for the other"
        )
    return sums_to_one


def _mean_over_rows(values: np.ndarray, weight: ArrayLike | None) -> Any:
    mean = np.average(values, -1, as_per_row("weight", weight, values.shape[-1]))
    return float(mean) if values.ndim == 1 else mean


def _table(name: str, values: ArrayLike) -> Matrix:
    table = as_columns(as_numbers(name, values)).astype(np.float64, copy=False)
    if table.ndim != 2 or table.size == 0:
        raise ValueError(f"{name} must be (rows,) or (rows, outputs), got shape {table.shape}")
    return table


def _require_same_shape(actual: np.ndarray, predicted: np.ndarray) -> None:
    if actual.shape != predicted.shape[-actual.ndim :]:
        raise ValueError(f"actual has shape {actual.shape} but predicted has {predicted.shape}")
