"""The multilayer perceptron, and the settings that all networks share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.models.layers import (
    ACTIVATIONS,
    OUTPUTS,
    Layer,
    activated,
    affine,
    dropped,
    input_rows,
    random_layers,
)
from jaxnn.models.protocol import FromLogits, Params, gives_classes
from jaxnn.ownership import overrides

Layers = tuple[Layer, ...]
Rewrite = Callable[[Layer], Layer]
MAX_HIDDEN_LAYERS = 256


@dataclass(frozen=True)
class Network(FromLogits):
    """Dense layers, with the settings that all networks share. `MLP` describes them."""

    hidden: tuple[int, ...] = (100,)
    activation: str | Callable[[jax.Array], jax.Array] = "relu"
    output: str = "linear"
    gain: float = 1.0
    init_range: float | None = None

    def __post_init__(self) -> None:
        sizes = np.atleast_1d(np.asarray(self.hidden, dtype=object))
        require.count("the number of hidden layers", len(sizes), least=0, most=MAX_HIDDEN_LAYERS)
        if not callable(self.activation):
            require.choice("activation", self.activation, ACTIVATIONS)
        require.choice("output", self.output, OUTPUTS)
        require.settle(
            self,
            hidden=tuple(require.count("each size in hidden", size) for size in sizes),
            gain=require.number("gain", self.gain, positive=True),
        )
        if self.init_range is not None:
            require.settle(self, init_range=require.number("init_range", self.init_range))

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> Params:
        """Random starting parameters, from a JAX random `key`."""
        return random_layers(key, (n_inputs, *self.hidden, n_outputs), self.init_range)

    def forward(
        self,
        layers: Layers,
        x: jax.Array,
        net_input: Callable[[Layer, jax.Array], jax.Array] = affine,
    ) -> jax.Array:
        """The last layer's logits, where each layer computes activation(gain * net_input)."""
        activation = self.activation
        if not callable(activation):  # A user's own may look across the units.
            activation = partial(activated, activation)
        for number, layer in enumerate(layers[:-1]):
            x = self._passed_on(number, activation(self.gain * net_input(layer, x)))
        logits = net_input(layers[-1], x)
        return self.gain * logits if gives_classes(self) else logits

    def _passed_on(self, layer: int, units: jax.Array) -> jax.Array:
        return units


def map_end_layers(layers: Layers, first: Rewrite, last: Rewrite) -> Layers:
    """Rewrite the layers that meet the inputs and the outputs, to change their units."""
    layers = (first(layers[0]), *layers[1:])
    return (*layers[:-1], last(layers[-1]))


@dataclass(frozen=True)
class MLP(Network):
    """A multilayer perceptron: each hidden layer computes activation(W x + b) of the one before.

    The last layer gives logits, W x + b, which `output` turns into the outputs. The parameters
    are a tuple of `Layer`, first to last.

    Attributes:
        hidden: Units in each hidden layer; `()` for none.
        activation: "identity", "sigmoid", "tanh", "relu", "leaky_relu", "leaky_relu_0.2", "elu",
            "selu", "gelu", "silu", "softplus", or a JAX function of an array.
        output: "linear", "sigmoid", "softmax", or "exp" for a positive mean.
        gain: Multiplies what enters each activation, and a sigmoid or softmax output.
        init_range: Weights and biases start uniform in ± this; by default ±1/sqrt(fan-in).
        dropout: The chance that a training step sees a hidden unit as zero, for one row. The
            others are divided by 1 - `dropout`. Predictions use every unit.

    >>> import jax
    >>> net = jn.MLP(hidden=(8,), activation="tanh", output="softmax")
    >>> params = net.init(jax.random.key(0), n_inputs=4, n_outputs=3)
    >>> [layer.weight.shape for layer in params]
    [(8, 4), (3, 8)]
    >>> net.apply(params, np.ones((5, 4))).shape
    (5, 3)
    """

    dropout: float = field(default=0.0, kw_only=True)
    _key: ClassVar[jax.Array | None] = None  # Only the copy that trains has one.

    def __post_init__(self) -> None:
        super().__post_init__()
        require.settle(self, dropout=require.number("dropout", self.dropout))
        if self.dropout >= 1:
            raise ValueError(f"dropout must be below 1, got {self.dropout!r}")

    def logits(self, params: Layers, x: ArrayLike) -> jax.Array:
        return self.net_input(params, input_rows(x))

    def net_input(self, params: Layers, x: Any) -> Any:
        """`logits` in NumPy or in JAX, as `x` comes."""
        return self.forward(params, x)

    @property
    def has_training_mode(self) -> bool:
        return self.dropout > 0 or overrides(self, "in_training", "is_state")

    def in_training(self, key: jax.Array) -> MLP:
        """A copy that drops the units which `key` picks."""
        return require.with_fields(self, _key=key)

    def _passed_on(self, layer: int, units: jax.Array) -> jax.Array:
        return units if self._key is None else dropped(self._key, layer, units, self.dropout)

    map_ends = staticmethod(map_end_layers)
