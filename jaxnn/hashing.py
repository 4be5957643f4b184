"""Random bits as a hash of a key and a counter.

`jax.random` adds over half a second to a first fit, and its streams may change between releases.
Starting weights and shuffles need neither its strength nor that cost.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def key_of(key: Any, counter: Any) -> jax.Array:
    """A uint32 key for each pair of `key` and `counter`, unrelated to its neighbours'."""
    counter = jnp.asarray(counter).astype(jnp.uint32)
    return mix(key ^ mix(counter + np.uint32(0x9E3779B9))) + counter


def mix(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: a bijection in which each input bit reaches each output bit."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def unit_fraction(bits: jax.Array) -> jax.Array:
    """Uniform float32 in [0, 1)."""
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24
