"""Works out from the targets how many outputs a model has, and which class each row is of."""

import numpy as np

from jaxnn.models import LogisticRegression, Model, gives_classes
from jaxnn.shapes import Array, Matrix

MAX_CLASSES = 10_000


def count_outputs(model: Model, y: Matrix) -> int:
    """The outputs that `y`, `(rows, columns)`, calls for."""
    if y.shape[1] > 1 or getattr(model, "output", None) != "softmax":
        return y.shape[1]
    logistic = isinstance(model, LogisticRegression)
    if logistic and y.max() <= 1:
        return 1
    refuse("y", y, (y < 0) | (y != y.astype(np.float64).round()), "hold whole class labels from 0")
    refuse("y", y, y >= MAX_CLASSES, f"have at most {MAX_CLASSES:,} classes")
    counts = np.bincount(y[:, 0].astype(np.int64), minlength=2)
    if logistic and not counts.all():
        raise ValueError(
            f"y must number its classes from 0 without gaps, but has label {len(counts) - 1} and "
            f"no label {counts.argmin()}; the estimators in jaxnn.sklearn take any labels"
        )
    return len(counts)


def are_labels(model: Model, y: Array, n_outputs: int) -> bool:
    """Whether `y` numbers each row's class, and has no column for each."""
    return y.shape[1] == 1 < n_outputs and gives_classes(model)


def require_one_per_output(
    model: Model, y: Matrix, n_outputs: int, name: str, allows_spare: bool
) -> None:
    """`allows_spare` says that the cost may make use of more outputs than `y` has columns."""
    if are_labels(model, y, n_outputs):
        wrong = (y < 0) | (y >= n_outputs)
        if y.dtype.kind == "f":
            wrong |= y != np.floor(y)
        refuse(name, y, wrong, f"hold whole class labels from 0 to {n_outputs - 1}")
    elif y.shape[1] > n_outputs or (y.shape[1] < n_outputs and not allows_spare):
        raise ValueError(
            f"{name} must have {n_outputs} columns, one per output, got {y.shape[1]}. Only a cost "
            "of your own can make use of further outputs"
        )


def classes_of(model: Model, y: Matrix) -> np.ndarray | None:
    """Each row's class, for splitting class by class; None if the targets are not classes."""
    if not gives_classes(model):
        return None
    if y.shape[1] > 1:
        return y.argmax(axis=1)
    return y[:, 0].astype(np.int64) if (y == y.astype(np.int64)).all() else None


def refuse(name: str, values: np.ndarray, wrong: np.ndarray, rule: str) -> None:
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(f"{name} must {rule}, got {values[row, column]:g} at row {row}")
