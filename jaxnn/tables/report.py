"""How well a table's model does, and which columns it needs, as plain values that JSON can hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxnn import metrics
from jaxnn.data import Data
from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables.auto.blend import Blend
from jaxnn.tables.dataset import Dataset
from jaxnn.tables.model import TableModel
from jaxnn.training.recipe.status import Status
from jaxnn.wording import counted

CONFIDENCE = 0.9
_SHUFFLED_ROWS, _LEAST_ROWS, _MOST_SHUFFLES = 60_000, 100, 5  # The first is for all the columns.
_KINDS = {"linear": "linear regression", "logistic": "logistic regression"}
_ENDINGS = {
    Status.converged: "It reached the best fit",
    Status.max_steps: "It ran its full course",
    Status.separable: "It has no best fit, as the classes are separable, and stopped",
    Status.stalled: "It stopped short of the best fit",
}


@dataclass(frozen=True, eq=False)
class Report:
    """On the held-out rows, or without any on the training rows."""

    model: TableModel
    dataset: Dataset
    seed: int

    @cached_property
    def outputs(self) -> PerRow | Matrix:
        return self.model.outputs(self.dataset.scored)

    @property
    def rows_name(self) -> str:
        return "held-out" if self.dataset.held_out else "training"

    @property
    def description(self) -> str:
        learner, name = self.model.learner, self.model.name
        if isinstance(learner, Blend):
            share = learner.weights[0] / (learner.weights.sum() or 1)
            return (
                f"auto, an average of {len(learner.fits) - 1} networks and a regression, which has "
                f"{share:.0%} of the weight."
            )
        ending = _ENDINGS.get(learner.status, "It stopped")
        if learner.status == Status.max_steps and learner.recipe.goals:
            ending = _ENDINGS[Status.stalled]
        kind = _KINDS.get(name, type(learner.model).__name__)
        return f"{kind}. {ending} after {counted(learner.steps, 'step')}."

    @cached_property
    def rarer(self) -> int | None:
        """Of two classes, the one that precision and recall are for."""
        if len(self.model.schema.classes or ()) != 2:
            return None
        return int(self.dataset.training.y.mean() <= 0.5)

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        """The model's; for auto, its regression's; and a baseline's that ignores the inputs."""
        rows, seen, learner = self.dataset.scored, self.dataset.training.y, self.model.learner
        outputs = {"model": self.outputs}
        if isinstance(learner, Blend):
            outputs["regression"] = self.model.shaped(learner.regression_alone(rows.x))
        blind = np.bincount(seen) / len(seen) if self.model.schema.classes else seen.mean()
        outputs["baseline"] = np.broadcast_to(blind, self.outputs.shape)
        return {name: self._scores(rows.y, own) for name, own in outputs.items()}

    @cached_property
    def confusion(self) -> Matrix | None:
        classes, y = self.model.schema.classes, self.dataset.scored.y
        return metrics.confusion(y, self.outputs, len(classes)) if classes else None

    @cached_property
    def intervals(self) -> dict[str, float] | None:
        if not (self.model.has_intervals and self.dataset.held_out):
            return None
        (low, high), y = self.model.intervals(self.outputs, CONFIDENCE).T, self.dataset.scored.y
        return {
            "confidence": CONFIDENCE,
            "covered": np.mean((low <= y) & (y <= high)),
            "median_width": np.median(high - low),
        }

    @property
    def loss_name(self) -> str:
        return "log loss" if self.model.schema.classes else "RMSE"

    @cached_property
    def importance(self) -> dict[str, float]:
        """How far the loss rises when each column is shuffled, from the most down."""
        schema, rng = self.model.schema, np.random.default_rng([self.seed, 1])
        names = schema.needed
        most, rows = max(_SHUFFLED_ROWS // len(names), _LEAST_ROWS), self.dataset.scored
        rows = rows.take(rng.permutation(len(rows.y))[:most])
        count = min(most // len(rows.y), _MOST_SHUFFLES)
        copies = rows.take(np.tile(np.arange(len(rows.y)), count))
        order = np.concatenate([rng.permutation(len(rows.y)) for _ in range(count)])
        loss: Callable[..., float] = _log_loss if schema.classes else _rmse
        before, rises = loss(copies.y, self.model.outputs(copies)), {}
        for at, name in enumerate(names):
            if name == schema.modulator:
                shuffled = replace(copies, h=rows.h[order])
            else:
                shuffled = Data(copies.x.copy(), None, copies.h)
                shuffled.x[:, at] = rows.x[order, at]
            rises[name] = loss(copies.y, self.model.outputs(shuffled)) - before
        return dict(sorted(rises.items(), key=lambda pair: -pair[1]))

    def to_json(self, **more: Any) -> dict[str, Any]:
        """A figure that does not exist, such as the AUC of one class, is None."""
        schema, dataset = self.model.schema, self.dataset
        held_out = len(dataset.held_out.y) if dataset.held_out else 0
        whole = {
            "format_version": 1,
            "task": "classification" if schema.classes else "regression",
            "target": schema.target,
            "classes": schema.classes,
            "rarer_class": None if self.rarer is None else (schema.classes or ())[self.rarer],
            "rows": {"training": len(dataset.training.y), "held_out": held_out},
            "model": self.model.name,
            "description": self.description,
            "scored_on": f"{self.rows_name} rows",
            "scores": self.scores,
            "confusion": self.confusion,
            "intervals": self.intervals,
            "importance": {"rise_in": self.loss_name, "columns": self.importance},
        }
        return _plain(whole | more)

    def _scores(self, y: PerRow, outputs: PerRow | Matrix) -> dict[str, float]:
        if not self.model.schema.classes:
            return {
                "RMSE": _rmse(y, outputs),
                "mean absolute error": np.abs(outputs - y).mean(),
                "R²": 1 - metrics.mse(y, outputs) / (y.var() or np.nan),
            }
        picks = outputs.argmax(axis=1)
        scores = {
            "accuracy": np.mean(picks == y),
            "balanced accuracy": np.average(picks == y, weights=metrics.balancing_weights(y)),
            "log loss": _log_loss(y, outputs),
        }
        if (rarer := self.rarer) is not None:
            scores["AUC"] = metrics.auc(y == rarer, outputs[:, rarer])
            scores["average precision"] = metrics.average_precision(y == rarer, outputs[:, rarer])
        return scores


def _rmse(y: PerRow, predicted: PerRow) -> float:
    return metrics.mse(y, predicted) ** 0.5


def _log_loss(y: PerRow, chances: Matrix) -> float:
    return -np.log(np.maximum(chances[np.arange(len(y)), y], 1e-15)).mean()


def _plain(node: Any) -> Any:
    if isinstance(node, dict):
        return {name: _plain(value) for name, value in node.items()}
    if isinstance(node, np.ndarray | np.generic):
        node = node.tolist()
    if isinstance(node, list | tuple):
        return list(map(_plain, node))
    return None if isinstance(node, float) and not np.isfinite(node) else node
