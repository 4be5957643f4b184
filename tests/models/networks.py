"""Small Flax, Equinox and plain models, with rows for them. Sharing them shares compilations."""

from dataclasses import dataclass, replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

import jaxnn as jn

_rng = np.random.default_rng(0)
_labels = np.arange(44) % 3
IMAGES = jn.Data(_rng.normal(size=(44, 6, 6, 1)) + _labels[:, None, None, None] / 2, _labels)
_tokens = _rng.integers(10, size=(44, 2))
TOKENS = jn.Data(_tokens, _tokens.sum(axis=1) % 3)


class FlaxConvolution(nn.Module):
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x, train):
        x = nn.Conv(3, (3, 3), padding="VALID", use_bias=False)(x)
        x = nn.BatchNorm(not train, momentum=0.9, param_dtype=x.dtype)(x)
        x = nn.Dropout(self.dropout, deterministic=not train)(jnp.tanh(x))
        return nn.Dense(3)(x.reshape(len(x), -1))


class FlaxEmbedding(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3)(jnp.tanh(nn.Embed(10, 4)(x).reshape(len(x), -1)))


class EquinoxConvolution(eqx.Module):
    convolution: eqx.nn.Conv2d
    norm: eqx.nn.BatchNorm
    dropout: eqx.nn.Dropout
    last: eqx.nn.Linear

    def __init__(self, key, dropout=0.0):
        first, second = jax.random.split(key)
        self.convolution = eqx.nn.Conv2d(1, 3, 3, use_bias=False, key=first)
        self.norm = eqx.nn.BatchNorm(3, "rows", momentum=0.9, mode="batch")
        self.dropout = eqx.nn.Dropout(dropout)
        self.last = eqx.nn.Linear(48, 3, key=second)

    def __call__(self, x, state, *, key=None):
        x, state = self.norm(self.convolution(x.transpose(2, 0, 1)), state)
        return self.last(self.dropout(jnp.tanh(x), key=key).ravel()), state


@dataclass(frozen=True)
class Lookup:
    """It has only `init` and `apply`, and works only on integers."""

    def init(self, key, n_inputs, n_outputs):
        return {"table": jax.random.normal(key, (10, n_outputs))}

    def apply(self, params, x):
        return params["table"][x].sum(axis=1)


@dataclass(frozen=True)
class Counting:
    """A line whose state counts and sums the rows that training steps have shown it."""

    key: jax.Array | None = None

    def init(self, key, n_inputs, n_outputs):
        return {"weight": jnp.ones((n_inputs, 1)), "seen": {"rows": 0, "sum": jnp.zeros((1, 1))}}

    def apply(self, params, x):
        return x @ params["weight"]

    def in_training(self, key):
        return replace(self, key=key)

    def is_state(self, params):
        return {"weight": False, "seen": True}

    def next_state(self, params, x):
        seen = params["seen"]
        return params | {"seen": {"rows": seen["rows"] + len(x), "sum": seen["sum"] + x.sum()}}


FLAX_CONVOLUTION = jn.from_flax(FlaxConvolution(), output="softmax")
FLAX_EMBEDDING = jn.from_flax(FlaxEmbedding(), output="softmax")
EQUINOX_CONVOLUTION = jn.from_equinox(EquinoxConvolution, output="softmax")
