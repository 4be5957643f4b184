"""Random problems on which to try a model or a cost, and the record of checks that passed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn.costs import CrossEntropy, Gamma, Poisson
from jaxnn.data import Data
from jaxnn.models import MLP, Model, Params, is_modulated, output_kind, outputs_of
from jaxnn.models.sizes import Signature, random_params
from jaxnn.models.state import in_training, next_state
from jaxnn.shapes import Batch, Scalar

Targets = Callable[[np.random.Generator, tuple[int, int]], ArrayLike]
"""Draws valid targets of shape `(rows, outputs)`."""

Inputs = Callable[[np.random.Generator, int], np.ndarray]
"""Draws so many rows of x, of any shape and type."""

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
    if isinstance(cost, Poisson | Gamma):
        return "exp"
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
    inputs: Inputs | None = None

    def __post_init__(self) -> None:
        self.model: Model = self.subject
        if not is_model(self.subject):
            self.model = MLP((3,), "tanh", self.output or default_output(self.subject))
        self.rng = np.random.default_rng(self.seed)

    def params(self) -> Params:
        """All random, since a model's own start may be zero and hide a mistake.

        Any state is what a few batches leave of the start's.
        """
        x = self._x(np.random.default_rng(0), 1)
        signature = Signature(
            x.shape[1:],
            self.n_outputs * getattr(self.subject, "outputs_per_target", 1),
            x.dtype.name if x.dtype.kind in "iu" else None,
        )
        params = random_params(
            self.model, signature, lambda leaf: self.rng.normal(0, 0.7, leaf.shape)
        )
        for step in range(3 if hasattr(self.model, "next_state") else 0):
            own, data = jax.tree.map(jax.numpy.asarray, (params, self.data()))
            training = in_training(self.model, jax.random.key(step))
            params = jax.tree.map(np.asarray, next_state(training, own, data.x, data.h))
        return params

    def _x(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        if self.inputs is None:
            return rng.normal(size=(rows, self.n_inputs))
        x = np.asarray(self.inputs(rng, rows))
        return x if x.dtype.kind in "iu" else x.astype(np.float64)

    def data(self, rows: int = 6) -> Data:
        rng, shape = self.rng, (rows, self.n_outputs)
        h = rng.uniform(0, 1, rows) if is_modulated(self.model) else None
        kind = output_kind(self.model, self.n_outputs)
        if self.targets is not None:
            y = np.asarray(self.targets(rng, shape), np.float64)
        elif kind == "softmax":
            y = np.eye(self.n_outputs)[rng.integers(self.n_outputs, size=rows)]
        elif kind == "exp":
            y = rng.integers(1, 6, shape).astype(np.float64)
        elif kind == "linear":
            y = rng.normal(size=shape)
        else:
            y = rng.integers(2, size=shape).astype(np.float64)
        return Data(self._x(rng, rows), y, h)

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
