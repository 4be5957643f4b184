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
        return Layer(jnp.zeros((n_outputs, n_inputs)), jnp.zeros(n_outputs))

    def logits(self, params: Layer, x: ArrayLike) -> jax.Array:
        return self.net_input(params, input_rows(x))

    def net_input(self, params: Layer, x: Array) -> Any:
        """`logits` in NumPy or in JAX, as `x` comes."""
        if isinstance(x, jax.Array) and len(params.bias) == 1:
            # This way round, a population's members come first, as all that follows wants them.
            sums = weighted_sums(Layer(x, None), jnp.asarray(params.weight)).T
            return sums + params.bias[None, :] if self.intercept else sums
        return affine(params, x) if self.intercept else weighted_sums(params, x)

    def map_ends(
        self, params: Layer, first: Callable[[Layer], Layer], last: Callable[[Layer], Layer]
    ) -> Layer:
        """Rewrite the layers that meet the inputs and the outputs, to change their units."""
        return last(first(params))


@dataclass(frozen=True)
class LinearRegression(Linear):
    """y = W x + b, or with `link="log"` y = exp(W x + b). The parameters are one `Layer`."""

    link: str = field(default="identity", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require.choice("link", self.link, ("identity", "log"))

    @property
    def output(self) -> str:
        return "exp" if self.link == "log" else "linear"


@dataclass(frozen=True)
class LogisticRegression(Linear):
    """p = sigmoid(w x + b) for two classes, and p = softmax(W x + b) for more.

    The parameters are one `Layer`, with one output for two classes.
    """

    output: ClassVar[str] = "softmax"
