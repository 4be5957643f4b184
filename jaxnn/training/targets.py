"""Works out from the targets how many outputs a model has, and checks that they suit the cost."""

import numpy as np

from jaxnn.costs import Cost, CrossEntropy
from jaxnn.data import Data
from jaxnn.models import LogisticRegression, Model, OutputBlending, output_kind

MAX_CLASSES = 10_000


def count_outputs(model: Model, y: np.ndarray) -> int:
    """The outputs that `y`, `(rows, columns)`, calls for."""
    if y.shape[1] > 1 or getattr(model, "output", None) != "softmax":
        return y.shape[1]
    logistic = isinstance(model, LogisticRegression)
    if logistic and y.max() <= 1:
        return 1
    _refuse("y", y, (y < 0) | (y != y.astype(np.float64).round()), "hold whole class labels from 0")
    _refuse("y", y, y >= MAX_CLASSES, f"have at most {MAX_CLASSES:,} classes")
    counts = np.bincount(y[:, 0].astype(np.int64), minlength=2)
    if logistic and not counts.all():
        raise ValueError(
            f"y must number its classes from 0 without gaps, but has label {len(counts) - 1} and "
            f"no label {counts.argmin()}; the estimators in jaxnn.sklearn take any labels"
        )
    return len(counts)


def starting_curvature(model: Model, n_outputs: int) -> float:
    """The second derivative of the default cost with respect to a logit, at zero."""
    return {"linear": 1.0, "sigmoid": 0.25, "softmax": 1 / n_outputs}[output_kind(model, n_outputs)]


def require_suitable(model: Model, cost: Cost, data: Data, n_outputs: int, name: str = "y") -> None:
    y, kind = data.y, output_kind(model, n_outputs)
    is_labels = y.shape[1] == 1 < n_outputs and kind != "linear"
    if is_labels:
        _require_labels(y, n_outputs, name)
    elif y.shape[1] != n_outputs:
        raise ValueError(f"{name} must have {n_outputs} columns, one per output, got {y.shape[1]}")
    if not isinstance(cost, CrossEntropy):
        return
    cost.require_logits(model)
    if not is_labels:
        _refuse(name, y, (y < 0) | (y > 1), "lie from 0 to 1 under cross-entropy")
        if kind == "softmax":
            sums = y.sum(axis=1, keepdims=True, dtype=np.float64)
            _refuse(name, sums, abs(sums - 1) > 1e-3, "sum to 1 in each row for a softmax output")
    if isinstance(model, OutputBlending):
        h = data.h[:, None]
        _refuse("h", h, (h < 0) | (h > 1), "lie from 0 to 1 for blending under cross-entropy")


def classes_of(model: Model, y: np.ndarray, n_outputs: int) -> np.ndarray | None:
    """Each row's class, for splitting class by class; None if the targets are not classes."""
    if output_kind(model, n_outputs) == "linear":
        return None
    if y.shape[1] > 1:
        return y.argmax(axis=1)
    return y[:, 0].astype(np.int64) if (y == y.astype(np.int64)).all() else None


def _require_labels(y: np.ndarray, n_classes: int, name: str) -> None:
    outside = (y < 0) | (y >= n_classes)
    wrong = outside | (y != np.floor(y)) if y.dtype.kind == "f" else outside
    _refuse(name, y, wrong, f"hold whole class labels from 0 to {n_classes - 1}")


def _refuse(name: str, values: np.ndarray, wrong: np.ndarray, rule: str) -> None:
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(f"{name} must {rule}, got {values[row, column]:g} at row {row}")
