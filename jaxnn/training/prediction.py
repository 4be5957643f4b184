"""Applies fitted parameters to new rows, in pieces of a few fixed sizes."""

from functools import partial
from typing import Any

import jax
import numpy as np

from jaxnn.data import checked_per_row, checked_table, in_column_order, require_finite
from jaxnn.models import (
    Layer,
    LinearRegression,
    LogisticRegression,
    Model,
    Params,
    output_kind,
    outputs_of,
)
from jaxnn.models.protocol import require_matching_h
from jaxnn.training.block import precision
from jaxnn.training.task import Setup

REGRESSIONS = (LinearRegression, LogisticRegression)
_MOST_ROWS = 4096  # Per piece, so that a layer's activations stay in the cache.


def checked_inputs(
    setup: Setup, x: Any, h: Any, finite: bool = True
) -> tuple[np.ndarray, np.ndarray | None]:
    require_matching_h(setup.model, h)
    table = checked_table("x", in_column_order(x, setup.columns), finite)
    if table.shape[1] != setup.n_inputs:
        hint = "; pass one row as [row]" if table.shape == (setup.n_inputs, 1) else ""
        raise ValueError(f"x must have {setup.n_inputs} columns, got shape {np.shape(x)}{hint}")
    return table, checked_per_row("h", h, len(table))


def predict_regression(setup: Setup, layer: Layer, x: Any, h: Any, method: str) -> np.ndarray:
    """One BLAS product on the user's own array, which is quicker than handing it to XLA."""
    x, _ = checked_inputs(setup, x, h, finite=False)
    with np.errstate(invalid="ignore", over="ignore"):
        z = x @ layer.weight.T
        if not layer.weight.all() or not np.isfinite(z).all():  # Else a NaN in x would show in z.
            require_finite("x", x)
        z += layer.bias * setup.model.intercept  # type: ignore[attr-defined]
        kind = output_kind(setup.model, setup.n_outputs) if method == "apply" else "linear"
        if kind == "sigmoid":
            return 1 / (1 + np.exp(-z))
        if kind == "softmax":
            z = np.exp(z - z.max(axis=1, keepdims=True))
            z /= z.sum(axis=1, keepdims=True)
    return z


def predict(
    setup: Setup,
    params: Params,
    x: np.ndarray,
    h: np.ndarray | None,
    members: int | None = None,
    method: str = "apply",
) -> np.ndarray:
    """Outputs `(rows, outputs)`, or `(members, rows, outputs)` if `params` has a member axis.

    `params` are in the descent's coordinates: in float32, folding a large shift into the bias
    would lose the signal.
    """
    scaling, dtype = setup.scaling, setup.dtype
    # Scaled targets come back in float64: float32 could not hold a small spread on a large shift.
    rescales = scaling is not None and (scaling.y_shift.any() or (scaling.y_scale != 1).any())
    most = max(_MOST_ROWS // (members or 1), 16)
    # Powers of 4, so that any number of row counts costs at most seven compilations.
    size = min(4 ** ((max(len(x) - 1, 0).bit_length() + 1) // 2), most)
    result = np.empty(
        (*([members] if members else []), len(x), setup.n_outputs),
        np.float64 if rescales else dtype,
    )
    apply = partial(_apply, method=method) if members is None else _apply_each

    def launch(start: int) -> jax.Array:
        rows = x[start : start + size]
        piece = _padded(rows if scaling is None else scaling.inputs(rows), size, dtype)
        return apply(
            setup.model, params, piece, None if h is None else _padded(h[start:], size, dtype)
        )

    with precision(dtype):
        if len(x) > size:
            params = jax.device_put(params)
        ahead = launch(0)
        for start in range(0, len(x), size):
            # The next piece is scaled and sent while XLA works on this one.
            outputs, ahead = ahead, launch(start + size) if start + size < len(x) else ahead
            result[..., start : start + size, :] = np.asarray(outputs)[..., : len(x) - start, :]
    if scaling is not None and rescales:
        with np.errstate(over="ignore"):  # A diverged member's outputs are huge.
            result *= scaling.y_scale
            result += scaling.y_shift
    return result


def like_targets(setup: Setup, outputs: np.ndarray) -> np.ndarray:
    """Without the last axis if y was flat and there is one output."""
    return outputs[..., 0] if setup.flat and setup.n_outputs == 1 else outputs


def _padded(values: np.ndarray, size: int, dtype: str) -> np.ndarray:
    if len(values) >= size:
        return values[:size].astype(dtype, copy=False)
    padded = np.zeros((size, *values.shape[1:]), dtype)
    padded[: len(values)] = values
    return padded


_apply = jax.jit(outputs_of, static_argnames=("model", "method"))


@partial(jax.jit, static_argnums=0)
def _apply_each(model: Model, params: Params, x: Any, h: Any) -> jax.Array:
    return jax.vmap(lambda own: outputs_of(model, own, x, h))(params)
