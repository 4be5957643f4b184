"""Applies fitted parameters to new rows: in NumPy, or compiled, in pieces of a few fixed sizes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import data
from jaxnn.data import as_per_row, holds_exactly, in_column_order, require_finite
from jaxnn.models import Layer, Params, is_built_in, output_kind, outputs_of
from jaxnn.models.layers import IN_NUMPY, squash
from jaxnn.models.protocol import require_matching_h
from jaxnn.models.sizes import type_in
from jaxnn.runtime.meaning import meaning_of
from jaxnn.runtime.memory import aligned_empty, for_each_chunk
from jaxnn.runtime.precision import precision
from jaxnn.runtime.programs import program
from jaxnn.shapes import Array, Batch
from jaxnn.sparse import dense
from jaxnn.training.problem import Problem
from jaxnn.training.scaling.scaling import Scaling
from jaxnn.training.scaling.stand_ins import scaled

_MOST_ROWS = 4096  # In a piece,
_MOST_PREDICTIONS, _MOST_ACTIVATIONS = 16_384, 1 << 25  # and for all its members together.
_MOST_ON_HOST = 1 << 24  # Rows times parameters.


def as_inputs(
    problem: Problem, x: ArrayLike, h: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """All but the test for NaN, which is made as the rows are read."""
    require_matching_h(problem.model, h)
    table = problem.as_table(data.as_inputs("x", in_column_order(x, problem.columns)), "x")
    return table, as_per_row("h", h, len(table))


def predict_regression(
    problem: Problem, layer: Layer, x: ArrayLike, h: ArrayLike | None, method: str = "apply"
) -> np.ndarray:
    """One BLAS product on the user's own array, which is quicker than handing it to XLA."""
    x, _ = as_inputs(problem, x, h)
    with np.errstate(invalid="ignore", over="ignore"):
        z = problem.model.net_input(layer, x)  # type: ignore[attr-defined]
        if not layer.weight.all() or not np.isfinite(z).all():  # Else a NaN in x would show in z.
            require_finite("x", x)
        return squash(output_kind(problem.model, problem.n_outputs), z) if method == "apply" else z


def is_light(problem: Problem, n_rows: int) -> bool:
    """Whether NumPy would be done with a network about as soon as XLA had begun."""
    model = problem.model
    is_able = is_built_in(model) and hasattr(model, "net_input") and not problem.is_regression
    return is_able and model.activation in IN_NUMPY and n_rows * problem.n_params <= _MOST_ON_HOST  # type: ignore[attr-defined]


@np.errstate(all="ignore")  # Far rows overflow, as they do in XLA.
def predict_light(
    problem: Problem, params: Params, x: np.ndarray, dtype: str, method: str
) -> np.ndarray:
    """`predict`, for one member that `is_light`."""
    require_finite("x", x := dense(x))
    scaling, model = problem.scaling, problem.model
    x = (x if scaling is None else scaling.inputs(x)).astype(dtype, copy=False)
    z = model.net_input(params, x)  # type: ignore[attr-defined]
    z = squash(output_kind(model, problem.n_outputs), z) if method == "apply" else z
    return _in_user_units(scaling, z, method)


def predict(
    problem: Problem,
    params: Params,
    x: np.ndarray,
    h: np.ndarray | None,
    members: int | None = None,
    method: str = "apply",
) -> np.ndarray:
    """Outputs `(rows, outputs)`, or `(members, rows, outputs)` if `params` has a member axis.

    Unless the problem is `folded`, `params` are in the descent's coordinates: in float32, folding
    a large shift into the bias would lose the signal.
    """
    x = dense(x)
    scaling, dtype = (None, "float64") if problem.folded else (problem.scaling, problem.dtype)
    # Powers of 4, so that any number of row counts costs at most seven compilations.
    size = 4 ** ((max(len(x) - 1, 0).bit_length() + 1) // 2)
    most = min(_MOST_PREDICTIONS, _MOST_ACTIVATIONS // problem.activations) // (members or 1)
    size = min(size, max(most, 16), _MOST_ROWS)
    # A model that has learned from integers may take fractions too, or else says why not.
    x_type = problem.integers if problem.integers and holds_exactly(problem.integers, x) else dtype
    # XLA scales rows ten times as fast as NumPy. It takes float64, which a user's code would see.
    factors = None
    if scaling and _suits_xla(scaling) and is_built_in(problem.model):
        factors = Scaling(scaling.x_shift, scaling.x_map, np.empty(0), np.empty(0))
        x_type = "float32" if x.dtype == np.float32 else "float64"
    shape = (members, len(x), problem.n_outputs) if members else (len(x), problem.n_outputs)
    result = np.empty(shape, dtype)
    piece = jax.ShapeDtypeStruct((size, *problem.kept_signature.row), x_type)
    apply = _applying(problem, params, factors, members, piece, h is not None, dtype, method)

    def fill(rows: slice) -> None:
        chunk = x[rows]
        require_finite("x", chunk, rows.start)
        own = _padded(scaling.inputs(chunk) if scaling and not factors else chunk, size, x_type)
        outputs = apply(
            own.reshape(piece.shape), None if h is None else _padded(h[rows], size, dtype)
        )
        result[..., rows, :] = outputs[..., : len(chunk), :]

    for_each_chunk(fill, x, size)
    return _in_user_units(scaling, result, method)


def _suits_xla(scaling: Scaling) -> bool:
    """It reads subnormal numbers as zero, which would show in columns of extreme units."""
    factors = scaling.x_map[scaling.x_map != 0]
    return scaling.x_map.ndim == 1 and bool(((factors > 1e-300) & (factors < 1e25)).all())


def _in_user_units(scaling: Scaling | None, outputs: np.ndarray, method: str) -> np.ndarray:
    """In float64 if they were scaled: float32 could not hold a small spread on a large shift."""
    if scaling is None or not scaling.scales_targets:
        return outputs
    with np.errstate(over="ignore"):  # A diverged member's outputs are huge.
        return scaling.outputs(outputs.astype(np.float64, copy=False), method)


def like_targets(problem: Problem, outputs: np.ndarray) -> np.ndarray:
    """Without the last axis if y was flat and there is one output."""
    return outputs[..., 0] if problem.flat and problem.n_outputs == 1 else outputs


def _padded(values: np.ndarray, size: int, dtype: str) -> np.ndarray:
    if len(values) == size <= 16:  # Too small for XLA's own copy to matter.
        return values.astype(dtype, copy=False)
    padded = aligned_empty((size, *values.shape[1:]), dtype)
    padded[: len(values)], padded[len(values) :] = values, 0
    return padded


def _applying(
    problem: Problem,
    params: Params,
    factors: Scaling | None,
    members: int | None,
    piece: jax.ShapeDtypeStruct,
    has_h: bool,
    dtype: str,
    method: str,
) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
    """A compiled function of x like `piece`, and its h. It scales x by any `factors`."""
    model, (leaves, structure) = problem.model, jax.tree.flatten(params)
    widest = "float64" if factors else dtype

    def apply(leaves: list[Array], factors: Scaling | None, x: Batch, h: Array | None) -> Batch:
        x = x if factors is None else scaled(factors, x.astype(widest)).astype(dtype)
        one = partial(outputs_of, model, x=x, h=h, method=method)
        typed = [leaf.astype(type_in(dtype, leaf)) for leaf in leaves]
        return (jax.vmap(one) if members else one)(jax.tree.unflatten(structure, typed))

    def run(x: np.ndarray, h: np.ndarray | None) -> np.ndarray:
        with jax.enable_x64(widest == "float64"):  # A compiled program heeds no other setting.
            return np.asarray(compiled.run(leaves, factors, x, h))

    arguments = (
        leaves,
        factors,
        piece,
        jax.ShapeDtypeStruct(piece.shape[:1], dtype) if has_h else None,
    )
    key: Any = (
        model,
        method,
        members,
        piece,
        problem.n_outputs,
        leaves[0].dtype,
        dtype,
        bool(factors),
    )
    if not (stock := is_built_in(model)):
        with precision(dtype):
            key = meaning_of(apply, *arguments)
    compiled = program(key, lambda: (apply, arguments), widest, stock=stock)
    return run
