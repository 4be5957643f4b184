"""Applies fitted parameters to new rows, in pieces of a few fixed sizes."""

from functools import partial
from typing import Any

import jax
import numpy as np

from jaxnn.data import as_per_row, as_table, in_column_order, require_finite
from jaxnn.models import (
    Layer,
    LinearRegression,
    LogisticRegression,
    Params,
    is_built_in,
    output_kind,
    outputs_of,
)
from jaxnn.models.protocol import require_matching_h
from jaxnn.runtime.meaning import Keyed, meaning_of
from jaxnn.runtime.memory import aligned_empty, for_each_chunk
from jaxnn.runtime.precision import precision
from jaxnn.training.setup import Setup

REGRESSIONS = (LinearRegression, LogisticRegression)
_MOST_ROWS = 16_384  # Per piece, which bounds the memory of its activations.


def as_inputs(setup: Setup, x: Any, h: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """All but the test for NaN, which is made as the rows are read."""
    require_matching_h(setup.model, h)
    table = as_table("x", in_column_order(x, setup.columns), finite=False)
    if table.shape[1] != setup.n_inputs:
        hint = "; pass one row as [row]" if table.shape == (setup.n_inputs, 1) else ""
        raise ValueError(f"x must have {setup.n_inputs} columns, got shape {np.shape(x)}{hint}")
    return table, as_per_row("h", h, len(table))


def predict_regression(setup: Setup, layer: Layer, x: Any, h: Any, method: str) -> np.ndarray:
    """One BLAS product on the user's own array, which is quicker than handing it to XLA."""
    x, _ = as_inputs(setup, x, h)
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

    Unless the setup is `folded`, `params` are in the descent's coordinates: in float32, folding
    a large shift into the bias would lose the signal.
    """
    scaling, dtype = (None, "float64") if setup.folded else (setup.scaling, setup.dtype)
    # Powers of 4, so that any number of row counts costs at most eight compilations.
    size = 4 ** ((max(len(x) - 1, 0).bit_length() + 1) // 2)
    size = min(size, max(_MOST_ROWS // (members or 1), 16))
    # Scaled targets come back in float64: float32 could not hold a small spread on a large shift.
    rescales = scaling is not None and scaling.scales_targets
    shape = (*([members] if members else []), len(x), setup.n_outputs)
    result = np.empty(shape, np.float64 if rescales else dtype)
    apply = _apply if members is None else _apply_each
    model = _keyed(setup, params, members, size, h is not None, dtype, method)

    def fill(rows: slice) -> None:
        chunk = x[rows]
        require_finite("x", chunk, rows.start)
        piece = _padded(chunk if scaling is None else scaling.inputs(chunk), size, dtype)
        modulator = None if h is None else _padded(h[rows], size, dtype)
        with precision(dtype):
            outputs = np.asarray(apply(model, params, piece, modulator, method))
        result[..., rows, :] = outputs[..., : len(chunk), :]

    for_each_chunk(fill, x, size)
    if scaling is not None and rescales:
        with np.errstate(over="ignore"):  # A diverged member's outputs are huge.
            result *= scaling.y_scale
            result += scaling.y_shift
    return result


def like_targets(setup: Setup, outputs: np.ndarray) -> np.ndarray:
    """Without the last axis if y was flat and there is one output."""
    return outputs[..., 0] if setup.flat and setup.n_outputs == 1 else outputs


def _padded(values: np.ndarray, size: int, dtype: str) -> np.ndarray:
    if len(values) == size <= 16:  # Too small for XLA's own copy to matter.
        return values.astype(dtype, copy=False)
    padded = aligned_empty((size, *values.shape[1:]), dtype)
    padded[: len(values)], padded[len(values) :] = values, 0
    return padded


def _keyed(
    setup: Setup, params: Params, members: Any, size: int, has_h: bool, dtype: str, method: str
) -> Keyed:
    """The model, keyed by what it computes now if the user wrote any of it."""
    model = setup.model
    if is_built_in(model):
        return Keyed(model, model)
    one = params if members is None else jax.tree.map(lambda leaf: leaf[0], params)
    x = jax.ShapeDtypeStruct(
        (size, setup.n_inputs if setup.folded else setup.n_scaled_inputs), dtype
    )
    h = jax.ShapeDtypeStruct((size,), dtype) if has_h else None
    with precision(dtype):
        return Keyed(model, meaning_of(partial(outputs_of, model, method=method), one, x, h))


@partial(jax.jit, static_argnums=(0, 4))
def _apply(model: Keyed, params: Params, x: Any, h: Any, method: str) -> jax.Array:
    return outputs_of(model.value, params, x, h, method)


@partial(jax.jit, static_argnums=(0, 4))
def _apply_each(model: Keyed, params: Params, x: Any, h: Any, method: str) -> jax.Array:
    return jax.vmap(lambda own: outputs_of(model.value, own, x, h, method))(params)
