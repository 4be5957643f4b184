"""A network on piecewise-linear bins and flags, after Gorishniy, Rubachev and Babenko (2022)."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.models.layers import Layer, input_rows, random_layers
from jaxnn.models.mlp import Layers, Network
from jaxnn.shapes import Array


class Bins(NamedTuple):
    """How each feature is made from the inputs. Each field is `(features,)`."""

    source: Any  # The input that it reads.
    start: Any  # A ramp rises from 0 to 1 as that input goes from here to one more.
    is_flag: Any  # A flag is 1 where the input is `start`, and otherwise 0.
    centre: Any  # Taken from it.
    scale: Any  # Multiplies it.


class BinnedParams(NamedTuple):
    bins: Bins  # State, which is never trained.
    factors: Any  # `(features,)`. A penalty on these drops whole features.
    layers: Layers


def centred_features(bins: Bins, x: Array) -> Any:
    """`(rows, features)` before their `scale`. A negative input is unknown, and gives zeros."""
    xp: Any = x.__array_namespace__()
    start, is_flag, centre = (own[:, None] for own in (bins.start, bins.is_flag, bins.centre))
    inputs = xp.take(x.T, bins.source.astype(xp.int32), axis=0, mode="clip")
    features = xp.where(is_flag, inputs == start, xp.clip(inputs - start, 0, 1))
    return xp.where(inputs < 0, 0, features - centre).T


@dataclass(frozen=True)
class BinnedMLP(Network):
    """The networks of a table's `model="auto"`. Each layer computes W x / √fan-in + b.

    Features are made batch by batch, as a whole table's would take ten times its memory. The bins
    are among the parameters, so that tables of one size share a program.
    """

    features: int = field(default=16, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require.settle(self, features=require.count("features", self.features))

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> BinnedParams:
        """With ramps that take the inputs in turn. A table's fit brings its own start."""
        ones = jnp.ones(self.features)
        turn, source = jnp.divmod(jnp.arange(self.features, dtype=jnp.int32), n_inputs)
        bins = Bins(source, turn.astype(float), ones < 0, 0 * ones, ones)
        sizes = (self.features, *self.hidden, n_outputs)
        return BinnedParams(bins, ones, random_layers(key, sizes, self.init_range or 3**0.5))

    def is_state(self, params: BinnedParams) -> BinnedParams:
        return BinnedParams(True, False, False)  # type: ignore[arg-type]

    def logits(self, params: BinnedParams, x: ArrayLike) -> jax.Array:
        return self.net_input(params, input_rows(x))

    def net_input(self, params: BinnedParams, x: Array) -> Any:
        """`logits` in NumPy or in JAX, as `x` comes."""
        return self.from_features(params, centred_features(params.bins, x))

    def from_features(self, params: BinnedParams, features: Any) -> Any:
        """The logits for `centred_features`, which networks with the same bins can share."""
        layers = [Layer(weight * weight.shape[1] ** -0.5, bias) for weight, bias in params.layers]
        # On the weights and not the features, which then need no gradient.
        factors = params.factors * params.bins.scale
        layers[0] = layers[0]._replace(weight=layers[0].weight * factors[None, :])
        return self.forward(tuple(layers), features)
