"""Random bits as a hash of a key and a counter.

`jax.random` adds over half a second to a first fit, and its streams may change between releases.
Starting weights and shuffles need neither its strength nor that cost.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def key_of(key: Any, counter: Any) -> jax.Array:
    """A uint32 key for each pair of `key` and `counter`, unrelated to its neighbours'."""
    counter = jnp.asarray(counter).astype(jnp.uint32)
    return mix(key ^ mix(counter + np.uint32(0x9E3779B9))) + counter


def mix(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: a bijection in which each input bit reaches each output bit."""
    # Through `lax`, since each operator would be traced as a function of its own.
    for shift, factor in np.array([(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)], np.uint32):
        bits = lax.mul(lax.bitwise_xor(bits, lax.shift_right_logical(bits, shift)), factor)
    return bits


def unit_fraction(bits: jax.Array) -> jax.Array:
    """Uniform float32 in [0, 1)."""
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24
