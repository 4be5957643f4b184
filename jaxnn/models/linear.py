"""Linear and logistic regression."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.models.layers import Layer, affine, input_rows, weighted_sums
from jaxnn.models.protocol import FromLogits
from jaxnn.shapes import Array


@dataclass(frozen=True)
class Linear(FromLogits):
    """One `Layer` that starts at zero. Without an `intercept` its bias stays there."""

    intercept: bool = True

    @property
    @abstractmethod
    def output(self) -> str:
        """What turns the logits into outputs."""

    def __post_init__(self) -> None:
        require.choice("intercept", self.intercept, (True, False))
        require.settle(self, intercept=bool(self.intercept))

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> Layer:
        """One `Layer` of zeros. The random `key` is not used."""
        return Layer(jnp.zeros((n_outputs, n_inputs)), jnp.zeros(n_outputs))

    def logits(self, params: Layer, x: ArrayLike) -> jax.Array:
        return self.net_input(params, input_rows(x))

    def net_input(self, params: Layer, x: Array) -> Any:
        """`logits` in NumPy or in JAX, as `x` comes."""
        return affine(params, x) if self.intercept else weighted_sums(params, x)

    def map_ends(
        self, params: Layer, first: Callable[[Layer], Layer], last: Callable[[Layer], Layer]
    ) -> Layer:
        """Rewrite the layers that meet the inputs and the outputs, to change their units."""
        return last(first(params))


@dataclass(frozen=True)
class LinearRegression(Linear):
    """A line or a plane: y = W x + b. The parameters are one `Layer`.

    Attributes:
        intercept: Whether to learn b. Otherwise it stays at 0.
        link: "identity", or "log" for y = exp(W x + b), which suits counts and amounts.

    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> weight, bias = jn.fit(jn.LinearRegression(), line).params
    >>> weight.round(3), bias.round(3)
    (array([[2.]]), array([1.]))
    """

    link: str = field(default="identity", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require.choice("link", self.link, ("identity", "log"))

    @property
    def output(self) -> str:
        return "exp" if self.link == "log" else "linear"


@dataclass(frozen=True)
class LogisticRegression(Linear):
    """Class probabilities: p = sigmoid(w x + b) for two classes, and softmax(W x + b) for more.

    Here sigmoid(z) = 1 / (1 + exp(-z)), and softmax(z) = exp(z) / Σ exp(z). The parameters are
    one `Layer`. For two classes it has one output, the probability of class 1. Without an
    `intercept`, b stays at 0.

    >>> layer = jn.Layer(weight=np.array([[1.0]]), bias=np.array([0.0]))
    >>> print(jn.LogisticRegression().apply(layer, [-2.0, 0.0, 2.0]).round(2).T)
    [[0.12 0.5  0.88]]
    """

    output: ClassVar[str] = "softmax"
