"""The multilayer perceptron, and the settings that all networks share."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.models.layers import ACTIVATIONS, OUTPUTS, Layer, affine, input_rows, random_layers
from jaxnn.models.protocol import FromLogits, Params

Layers = tuple[Layer, ...]
Rewrite = Callable[[Layer], Layer]
MAX_HIDDEN_LAYERS = 256


@dataclass(frozen=True)
class Network(FromLogits):
    """Dense layers. The parameters are a tuple of `Layer`, first to last.

    Attributes:
        hidden: Units in each hidden layer; `()` for none.
        activation: A name from `jaxnn.models.ACTIVATIONS`, or a function of an array.
        output: "linear", "sigmoid" or "softmax".
        gain: Multiplies what enters each activation, and a sigmoid or softmax output.
        init_range: Weights and biases start uniform in ± this; by default ±1/sqrt(fan-in).
    """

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
        return random_layers(key, (n_inputs, *self.hidden, n_outputs), self.init_range)

    def forward(
        self,
        layers: Layers,
        x: jax.Array,
        net_input: Callable[[Layer, jax.Array], jax.Array] = affine,
    ) -> jax.Array:
        """The last layer's logits, where each layer computes activation(gain * net_input)."""
        activation = self.activation if callable(self.activation) else ACTIVATIONS[self.activation]
        for layer in layers[:-1]:
            x = activation(self.gain * net_input(layer, x))
        logits = net_input(layers[-1], x)
        return logits if self.output == "linear" else self.gain * logits


def map_end_layers(layers: Layers, first: Rewrite, last: Rewrite) -> Layers:
    """Rewrite the layers that meet the inputs and the outputs, to change their units."""
    layers = (first(layers[0]), *layers[1:])
    return (*layers[:-1], last(layers[-1]))


@dataclass(frozen=True)
class MLP(Network):
    """Each hidden layer computes activation(W x + b). See `Network` for the settings."""

    def logits(self, params: Layers, x: ArrayLike) -> jax.Array:
        return self.forward(params, input_rows(x))

    map_ends = staticmethod(map_end_layers)
