"""Networks that a modulator `h` turns from one function into another.

They follow James Finnis's UESMANN and the two baselines that he measures it against.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from jaxnn.models.layers import Layer, identity, input_rows, squash, weighted_sums
from jaxnn.models.mlp import Layers, Network, Rewrite, map_end_layers
from jaxnn.models.protocol import output_kind, require_matching_h


@dataclass(frozen=True)
class Modulated(Network):
    """A `Network` that takes `h` beside `x`, with sigmoid units throughout by default."""

    activation: str | Callable[[jax.Array], jax.Array] = "sigmoid"
    output: str = "sigmoid"
    modulated: ClassVar[bool] = True

    def rows_and_h(self, x: ArrayLike, h: ArrayLike | None) -> tuple[jax.Array, jax.Array]:
        """`x` as `(rows, inputs)` and `h` as `(rows, 1)`."""
        require_matching_h(self, h)
        x = input_rows(x)
        h = jnp.asarray(h, jnp.result_type(x, 0.0)).reshape(-1, 1)
        return x, jnp.broadcast_to(h, (len(x), 1))


@dataclass(frozen=True)
class UESMANN(Modulated):
    """A network whose weights a modulator `h` scales, so that it can learn a function for each h.

    Every layer computes activation((1 + h) W x + b). The biases are not modulated. The settings
    and the parameters are those of `MLP`, without dropout.

    >>> net = jn.UESMANN(hidden=(), output="linear")
    >>> params = (jn.Layer(weight=np.array([[3.0]]), bias=np.array([1.0])),)
    >>> print(net.apply(params, [1.0, 1.0], h=[0, 1]).T)  # 3 + 1, then 2 × 3 + 1
    [[4. 7.]]
    """

    def logits(self, params: Layers, x: ArrayLike, h: ArrayLike | None = None) -> jax.Array:
        x, h = self.rows_and_h(x, h)
        return self.forward(
            params, x, lambda layer, a: (1 + h) * weighted_sums(layer, a) + layer.bias[None, :]
        )


@dataclass(frozen=True)
class HInput(Modulated):
    """An MLP with the modulator `h` as one more input, the last: y = f([x, h]).

    The settings and the parameters are those of `MLP`, without dropout.

    >>> net = jn.HInput(hidden=(), output="linear")
    >>> params = (jn.Layer(weight=np.array([[3.0, 10.0]]), bias=np.array([1.0])),)
    >>> print(net.apply(params, [1.0, 1.0], h=[0, 1]).T)  # 3x + 10h + 1
    [[ 4. 14.]]
    """

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> Layers:
        return super().init(key, n_inputs + 1, n_outputs)

    def logits(self, params: Layers, x: ArrayLike, h: ArrayLike | None = None) -> jax.Array:
        return self.forward(params, jnp.concatenate(self.rows_and_h(x, h), axis=1))

    map_ends = staticmethod(map_end_layers)


@dataclass(frozen=True)
class OutputBlending(Modulated):
    """Two MLPs, whose outputs the modulator `h` mixes: y = (1 - h) f0(x) + h f1(x).

    The settings are those of `MLP`, without dropout. The parameters are a pair: the layers of f0,
    then those of f1.

    >>> net = jn.OutputBlending(hidden=(), output="linear")
    >>> f0, f1 = ((jn.Layer(np.array([[w]]), np.zeros(1)),) for w in (2.0, 10.0))
    >>> print(net.apply((f0, f1), [1.0, 1.0, 1.0], h=[0, 0.5, 1]).T)
    [[ 2.  6. 10.]]
    """

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> tuple[Layers, Layers]:
        key0, key1 = jax.random.split(key)
        return super().init(key0, n_inputs, n_outputs), super().init(key1, n_inputs, n_outputs)

    def apply(
        self, params: tuple[Layers, Layers], x: ArrayLike, h: ArrayLike | None = None
    ) -> jax.Array:
        x, h = self.rows_and_h(x, h)
        z0, z1 = (self.forward(layers, x) for layers in params)
        kind = output_kind(self, z0.shape[-1])
        return (1 - h) * squash(kind, z0) + h * squash(kind, z1)

    def logits(
        self, params: tuple[Layers, Layers], x: ArrayLike, h: ArrayLike | None = None
    ) -> jax.Array:
        """The logits of the blended outputs, for `h` in [0, 1], computed in log space."""
        if self.output == "linear":
            return self.apply(params, x, h)
        x, h = self.rows_and_h(x, h)
        z0, z1 = (self.forward(layers, x) for layers in params)

        def blend(log_p: Callable[[jax.Array], jax.Array]) -> jax.Array:
            return jnp.logaddexp(jnp.log1p(-h) + log_p(z0), jnp.log(h) + log_p(z1))

        if self.output == "exp":
            return blend(identity)
        if output_kind(self, z0.shape[-1]) == "softmax":
            return blend(jax.nn.log_softmax)
        return blend(jax.nn.log_sigmoid) - blend(lambda z: jax.nn.log_sigmoid(-z))

    @staticmethod
    def map_ends(
        params: tuple[Layers, Layers], first: Rewrite, last: Rewrite
    ) -> tuple[tuple[Layer, ...], ...]:
        return tuple(map_end_layers(layers, first, last) for layers in params)


MODULATED: dict[str, Any] = {"uesmann": UESMANN, "blending": OutputBlending, "hinput": HInput}
"""The three kinds by their short names."""
