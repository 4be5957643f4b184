"""The JAX settings under which jaxnn works, whatever the user's are."""

from contextlib import ExitStack
from typing import Any

import jax

from jaxnn.runtime.devices import default_device

_FIXED: tuple[tuple[Any, Any], ...] = (
    (jax.numpy_dtype_promotion, "standard"),  # Optax mixes its step counts with floats.
    # In the loop NaN stands for "not measured", and divergence is a status.
    (jax.debug_nans, False),
    (jax.debug_infs, False),
    # A seed means one start.
    (jax.default_prng_impl, "threefry2x32"),
    (jax.threefry_partitionable, True),
)


def precision(dtype: str) -> ExitStack:
    """JAX's settings for work in `dtype`, for this thread and the `with` block around the call."""
    x64: Any = (jax.enable_x64, dtype == "float64")
    products: Any = (jax.default_matmul_precision, full_precision(default_device().platform))
    scope = ExitStack()
    for setting, value in (x64, products, *_FIXED):
        if setting.value != value:  # Entering them all would slow a small prediction.
            scope.enter_context(setting(value))
    return scope


def full_precision(platform: str) -> str | None:
    """What to ask of JAX so that float32 products keep their accuracy.

    Accelerators round them to 10 bits unless told not to. Processors never do, and asking there
    only switches off XLA's fast matrix-vector code.
    """
    return None if platform == "cpu" else "highest"
