"""The parts that every built-in model is made of."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.hashing import key_of, mix, unit_fraction
from jaxnn.runtime.precision import full_precision
from jaxnn.shapes import Array
from jaxnn.sparse import SparseRows, as_csr, is_sparse


class Layer(NamedTuple):
    """The parameters of W x + b: `weight` is `(outputs, inputs)` and `bias` is `(outputs,)`.

    >>> layer = jn.Layer(weight=np.array([[2.0, 3.0]]), bias=np.array([1.0]))
    >>> print(jn.LinearRegression().apply(layer, [[10.0, 100.0]]))
    [[321.]]
    """

    weight: Any
    bias: Any


def identity(z: jax.Array) -> jax.Array:
    return z


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "identity": identity,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,  # Slope 0.01.
    "leaky_relu_0.2": functools.partial(jax.nn.leaky_relu, negative_slope=0.2),  # Keras's.
    "elu": jax.nn.elu,
    "selu": jax.nn.selu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
}
IN_NUMPY: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": lambda z: squash("sigmoid", z),
    "tanh": lambda z: np.tanh(z, out=z),
    "relu": lambda z: np.maximum(z, 0, out=z),
}
_FEW_UNITS = 32
OUTPUTS = ("linear", "sigmoid", "softmax", "exp")


def squash(output: str, logits: Any) -> Any:
    """Outputs from `logits` `(rows, outputs)`, in NumPy or in JAX as they come."""
    if output == "linear":
        return logits
    xp = logits.__array_namespace__()
    if output == "exp":
        return xp.exp(logits)
    if output == "sigmoid":  # JAX's has a slope that cannot overflow; NumPy has none.
        return jax.nn.sigmoid(logits) if xp is jnp else 1 / (1 + xp.exp(-logits))
    odds = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def output_for(classes: Sequence[Any] | None) -> str:
    """The kind of output for a regression (None), two classes, or more."""
    return "linear" if classes is None else "sigmoid" if len(classes) == 2 else "softmax"


def input_rows(x: Any) -> Any:
    """`x` as `(rows, inputs)`. A flat array is one input, and an image's pixels are many."""
    if isinstance(x, SparseRows) or is_sparse(x):
        return SparseRows.of(as_csr(x)) if is_sparse(x) else x
    x = jnp.asarray(x)
    return x if x.ndim == 2 else x.reshape(len(x), math.prod(x.shape[1:]))


def is_narrow(shape: tuple[int, ...]) -> bool:
    """Whether a table `(rows, units)` is better worked on transposed.

    Its rows then fill the processor's vectors, as its units would not. XLA cancels the transposes
    between one such operation and the next.
    """
    return len(shape) == 2 and shape[1] <= min(shape[0], _FEW_UNITS)


def activated(name: str, table: Any) -> Any:
    """`table` `(rows, units)` after an activation. One that is `IN_NUMPY` may work in place."""
    if isinstance(table, np.ndarray) and name in IN_NUMPY:
        return IN_NUMPY[name](table)
    function = ACTIVATIONS[name]
    return function(table.T).T if is_narrow(table.shape) else function(table)


def weighted_sums(layer: Layer, x: Array) -> Any:
    """W x for each row, in NumPy or in JAX as `x` comes."""
    if isinstance(x, np.ndarray | SparseRows) or is_sparse(x):
        return x @ layer.weight.T
    inner = functools.partial(jnp.inner, precision=full_precision(jax.default_backend()))
    if is_narrow((*x.shape[:-1], len(layer.weight))):
        return inner(layer.weight, x).T
    return inner(x, layer.weight)


def affine(layer: Layer, x: Array) -> Any:
    """W x + b for each row."""
    sums = weighted_sums(layer, x)
    if isinstance(sums, jax.Array) and is_narrow(sums.shape):
        return (sums.T + layer.bias[:, None]).T
    sums += layer.bias[None, :]  # In place, in NumPy.
    return sums


def random_layers(key: jax.Array, sizes: Sequence[int], limit: float | None) -> tuple[Layer, ...]:
    """Layers between `sizes`, uniform in ±`limit`, or in ±1/sqrt(fan-in) without one."""
    shapes = [(units, fan_in + 1) for fan_in, units in itertools.pairwise(sizes)]
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    # Drawn in float32 whatever the default dtype, so that a seed means one start in both.
    draws = (2 * _uniform(key, 1, ends[-1]) - 1).astype(float)
    layers = []
    for shape, part in zip(shapes, jnp.split(draws, ends[:-1]), strict=True):
        block = part.reshape(shape) * (max(shape[1] - 1, 1) ** -0.5 if limit is None else limit)
        layers.append(Layer(block[:, 1:], block[:, 0]))
    return tuple(layers)


def dropped(key: jax.Array, layer: int, units: jax.Array, rate: float) -> jax.Array:
    """Each of `units` is zero with the chance `rate`, and the rest grow to keep their mean.

    A row's draws depend on its place alone, so padding after it changes none of them.
    """
    is_kept = _uniform(key, 2 + layer, units.size).reshape(units.shape) >= rate
    return jnp.where(is_kept, units / (1 - rate), 0)


def _uniform(key: jax.Array, use: int, count: int) -> jax.Array:
    """`(count,)` float32 in [0, 1). Each `use` of a key has its own."""
    stream = functools.reduce(key_of, jax.random.key_data(key), jnp.uint32(use))
    return unit_fraction(mix(key_of(stream, jnp.arange(count, dtype=jnp.uint32)) ^ mix(stream)))
