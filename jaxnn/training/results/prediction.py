"""Applies fitted parameters to new rows, in pieces of a few fixed sizes."""

from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import data
from jaxnn.data import as_per_row, holds_exactly, in_column_order, require_finite
from jaxnn.models import Layer, Params, is_built_in, output_kind, outputs_of
from jaxnn.models.layers import squash
from jaxnn.models.protocol import require_matching_h
from jaxnn.models.sizes import type_in
from jaxnn.runtime.meaning import meaning_of
from jaxnn.runtime.memory import aligned_empty, for_each_chunk
from jaxnn.runtime.precision import precision
from jaxnn.runtime.programs import Program, program
from jaxnn.shapes import Array, Batch
from jaxnn.sparse import dense
from jaxnn.training.problem import Problem

_MOST_ROWS, _MOST_ACTIVATIONS = 16_384, 1 << 25  # Per piece.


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
    # Powers of 4, so that any number of row counts costs at most eight compilations.
    size = 4 ** ((max(len(x) - 1, 0).bit_length() + 1) // 2)
    most = min(_MOST_ROWS, _MOST_ACTIVATIONS // problem.activations) // (members or 1)
    size = min(size, max(most, 16))
    # A model that has learned from integers may take fractions too, or else says why not.
    x_type = problem.integers if problem.integers and holds_exactly(problem.integers, x) else dtype
    piece_shape = (size, *problem.kept_signature.row)
    # Scaled targets come back in float64: float32 could not hold a small spread on a large shift.
    rescales = scaling is not None and scaling.scales_targets
    shape = (members, len(x), problem.n_outputs) if members else (len(x), problem.n_outputs)
    result = np.empty(shape, np.float64 if rescales else dtype)
    leaves, structure = jax.tree.flatten(params)
    apply = _program(
        problem, leaves, structure, members, (piece_shape, x_type), h is not None, dtype, method
    )

    def fill(rows: slice) -> None:
        chunk = x[rows]
        require_finite("x", chunk, rows.start)
        piece = _padded(chunk if scaling is None else scaling.inputs(chunk), size, x_type)
        modulator = None if h is None else _padded(h[rows], size, dtype)
        with jax.enable_x64(dtype == "float64"):  # A compiled program heeds no other setting.
            outputs = np.asarray(apply.run(leaves, piece.reshape(piece_shape), modulator))
        result[..., rows, :] = outputs[..., : len(chunk), :]

    for_each_chunk(fill, x, size)
    if scaling is not None and rescales:
        with np.errstate(over="ignore"):  # A diverged member's outputs are huge.
            return scaling.outputs(result, method)
    return result


def like_targets(problem: Problem, outputs: np.ndarray) -> np.ndarray:
    """Without the last axis if y was flat and there is one output."""
    return outputs[..., 0] if problem.flat and problem.n_outputs == 1 else outputs


def _padded(values: np.ndarray, size: int, dtype: str) -> np.ndarray:
    if len(values) == size <= 16:  # Too small for XLA's own copy to matter.
        return values.astype(dtype, copy=False)
    padded = aligned_empty((size, *values.shape[1:]), dtype)
    padded[: len(values)], padded[len(values) :] = values, 0
    return padded


def _program(
    problem: Problem,
    leaves: list[Array],
    structure: Any,
    members: int | None,
    piece: tuple[tuple[int, ...], str],
    has_h: bool,
    dtype: str,
    method: str,
) -> Program:
    """A function of the parameters' `leaves`, x in the shape and type of `piece`, and its h."""
    model = problem.model

    def apply(leaves: list[Array], x: Batch, h: Array | None) -> Batch:
        one = partial(outputs_of, model, x=x, h=h, method=method)
        return (jax.vmap(one) if members else one)(
            structure.unflatten(leaf.astype(type_in(dtype, leaf)) for leaf in leaves)
        )

    def arguments() -> tuple[object, ...]:
        h = jax.ShapeDtypeStruct(piece[0][:1], dtype) if has_h else None
        return leaves, jax.ShapeDtypeStruct(*piece), h

    key: Any = (model, method, members, piece, problem.n_outputs, leaves[0].dtype)
    if not (stock := is_built_in(model)):
        with precision(dtype):
            key = meaning_of(apply, *arguments())
    return program(key, lambda: (apply, arguments()), dtype, stock=stock)
