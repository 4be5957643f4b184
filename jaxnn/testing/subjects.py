"""Random problems on which to try a model or a cost, and the record of checks that passed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn.costs import CrossEntropy
from jaxnn.data import Data
from jaxnn.models import MLP, Model, Params, is_modulated, output_kind, outputs_of
from jaxnn.models.sizes import param_shapes
from jaxnn.shapes import Batch, Scalar

Targets = Callable[[np.random.Generator, tuple[int, int]], ArrayLike]
"""Draws valid targets of shape `(rows, outputs)`."""

POINTS = 5
listeners: list[Callable[[str, str], None]] = []


def is_model(subject: object) -> bool:
    return callable(getattr(subject, "init", None)) and callable(getattr(subject, "apply", None))


def name_of(subject: Any) -> str:
    """The full name of a function or class, or of an instance's class."""
    owner = subject if hasattr(subject, "__qualname__") else type(subject)
    return f"{owner.__module__}.{owner.__qualname__}"


def passed(check: str, subject: object) -> None:
    """Tell the gate, if it is listening."""
    for listener in listeners:
        listener(name_of(subject), check)


def default_output(cost: object) -> str:
    return "sigmoid" if isinstance(cost, CrossEntropy) else "linear"


@dataclass
class Sampler:
    """Draws float64 parameters and rows for a subject. A cost is tried on a small network."""

    subject: Any
    n_inputs: int = 3
    n_outputs: int = 2
    output: str | None = None
    targets: Targets | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self.model: Model = self.subject
        if not is_model(self.subject):
            self.model = MLP((3,), "tanh", self.output or default_output(self.subject))
        self.rng = np.random.default_rng(self.seed)

    def params(self) -> Params:
        """All random, since a model's own start may be zero and hide a mistake."""
        shapes = param_shapes(self.model, self.n_inputs, self.n_outputs)
        return jax.tree.map(lambda leaf: self.rng.normal(0, 0.7, leaf.shape), shapes)

    def data(self, rows: int = 6) -> Data:
        rng, shape = self.rng, (rows, self.n_outputs)
        h = rng.uniform(0, 1, rows) if is_modulated(self.model) else None
        kind = output_kind(self.model, self.n_outputs)
        if self.targets is not None:
            y = np.asarray(self.targets(rng, shape), np.float64)
        elif kind == "softmax":
            y = np.eye(self.n_outputs)[rng.integers(self.n_outputs, size=rows)]
        elif kind == "linear":
            y = rng.normal(size=shape)
        else:
            y = rng.integers(2, size=shape).astype(np.float64)
        return Data(rng.normal(size=(rows, self.n_inputs)), y, h)

    def outputs(self, params: Params, data: Data) -> Batch:
        return outputs_of(self.model, params, data.x, data.h)

    def evaluate(self, params: Params, data: Data) -> Batch | Scalar:
        """A model's outputs, or a cost's value."""
        params, data = jax.tree.map(jax.numpy.asarray, (params, data))
        if is_model(self.subject):
            return self.outputs(params, data)
        return self.subject(params, self.model, data)

    def label(self, what: str) -> str:
        return f"{name_of(self.subject).rpartition('.')[2]}, {what}"
