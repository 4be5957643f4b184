"""The JAX settings under which jaxnn works, whatever the user's are."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax

from jaxnn.models.layers import full_precision


@contextmanager
def precision(dtype: str) -> Iterator[None]:
    """JAX's settings for work in `dtype`, for this thread and this scope alone."""
    with (
        jax.enable_x64(dtype == "float64"),
        jax.default_matmul_precision(full_precision(default_device().platform)),
        jax.numpy_dtype_promotion("standard"),  # Optax mixes its step counts with floats.
        # In the loop NaN stands for "not measured", and divergence is a status.
        jax.debug_nans(False),
        jax.debug_infs(False),
        # A seed means one start.
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
    ):
        yield


def default_device() -> Any:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return _first_device(chosen) if chosen is None or isinstance(chosen, str) else chosen


@cache
def _first_device(backend: str | None) -> Any:
    return jax.local_devices(backend=backend)[0]
