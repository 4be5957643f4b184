"""The cost of class probabilities."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import require
from jaxnn.costs.base import Cost, targets_like
from jaxnn.data import Data
from jaxnn.models import Model, OutputBlending, Params, gives_classes, output_kind, outputs_of
from jaxnn.models.layers import is_narrow
from jaxnn.ownership import overrides
from jaxnn.targets import are_labels, refuse


@dataclass(frozen=True)
class CrossEntropy(Cost):
    """For classes: the loss is -log of the probability that the model gives to the target.

        sigmoid outputs:  -y log p - (1 - y) log(1 - p)
        softmax outputs:  -Σ y log p, where y is 1 for the row's class and 0 for the others

    It is the default for those outputs. It reads the model's logits, so a confident mistake costs
    its logit and never infinity. A subclass's own `loss` gets the probabilities, as that of any
    cost gets the outputs.

    >>> unsure = jn.Layer(weight=np.zeros((1, 1)), bias=np.zeros(1))  # p = 0.5 for every row
    >>> cost = jn.CrossEntropy()(unsure, jn.LogisticRegression(), jn.Data([1.0, 2.0], [0, 1]))
    >>> round(float(cost), 3)  # log 2
    0.693
    """

    _categorical: ClassVar[bool] = False

    def loss(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        least = jnp.finfo(outputs.dtype).tiny ** 0.5  # Keeps the slope of the logarithm finite.
        losses = -targets * jnp.log(jnp.maximum(outputs, least))
        if self._categorical:
            return losses
        return losses - (1 - targets) * jnp.log(jnp.maximum(1 - outputs, least))

    def row_losses(self, params: Params, model: Model, data: Data) -> jax.Array:
        _require_logits(model)
        logits = outputs_of(model, params, data.x, data.h, "logits")
        categorical = output_kind(model, logits.shape[1]) == "softmax"
        if overrides(self, "loss"):
            informed = require.with_fields(self, _categorical=categorical)
            return Cost.row_losses(informed, params, model, data)
        targets = targets_like(logits, data.y, model)
        if categorical and is_narrow(logits.shape):
            return -(targets.T * jax.nn.log_softmax(logits.T, axis=0)).sum(axis=0)
        if categorical:
            return -(targets * jax.nn.log_softmax(logits)).sum(axis=1)
        # `jax.nn.softplus` takes a second exponential for its slope. Ending on a `where` keeps the
        # logarithm out of XLA's library kernel for the sum, in which it is not vectorised.
        rest = jnp.log1p(jnp.exp(jnp.where(logits > 0, -logits, logits)))
        return jnp.where(logits > 0, rest + (1 - targets) * logits, rest - targets * logits).sum(
            axis=1
        )

    def require_suitable(self, model: Model, data: Data, n_outputs: int, name: str) -> None:
        _require_logits(model)
        if not are_labels(model, y := data.y, n_outputs):
            refuse(name, y, (y < 0) | (y > 1), "lie from 0 to 1 under cross-entropy")
            if output_kind(model, n_outputs) == "softmax":
                sums = y.sum(axis=1, keepdims=True, dtype=np.float64)
                refuse(
                    name, sums, abs(sums - 1) > 1e-3, "sum to 1 in each row for a softmax output"
                )
        if isinstance(model, OutputBlending):
            h = data.h[:, None]
            refuse("h", h, (h < 0) | (h > 1), "lie from 0 to 1 for blending under cross-entropy")


def gives_probabilities(model: Model) -> bool:
    return gives_classes(model) and hasattr(model, "logits")


def _require_logits(model: Model) -> None:
    if not gives_probabilities(model):
        raise ValueError(
            "cost CrossEntropy needs a model with logits and a sigmoid or softmax output, "
            f"got {model!r}"
        )
