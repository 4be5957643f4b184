"""Settles how a model meets its rows: their shape and type, its outputs, and any given start."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.costs import CostLike, as_cost, sees_parameters
from jaxnn.data import Data, as_arrays, is_number_list
from jaxnn.models import Linear, Model, Params, has_own_equation, is_built_in, is_dense
from jaxnn.models.sizes import Measures, Signature, assumed, looks_up, param_shapes, traced
from jaxnn.sparse import is_sparse
from jaxnn.targets import count_outputs
from jaxnn.training.preparing import arguments
from jaxnn.training.regression.defaults import MOST_MADE_DENSE
from jaxnn.training.scaling.limits import needs_raw_rows
from jaxnn.training.scaling.sparse import has_near_copies

_FEW_VALUES = 1 << 20


class Starts(NamedTuple):
    """The leaves of starting parameters, with a first axis that has one start for each seed."""

    leaves: list[np.ndarray]


def stays_sparse(model: Model, cost: CostLike, x: Any) -> bool:
    """A small or well-filled table is better dense, where its rank and its optimum are examined."""
    if not is_sparse(x) or not isinstance(model, Linear) or needs_raw_rows(model, cost):
        return False
    if (size := math.prod(x.shape)) <= max(_FEW_VALUES, 3 * x.nnz):
        return False
    return size > MOST_MADE_DENSE or not has_near_copies(x, model.intercept, 1e-3)


def signature_for(model: Model, given: Any, rows: Data, is_scaled: bool) -> Signature:
    """So far with an output for each column of y. `rows.x` is what was `given`, as an array."""
    x, n_rows = rows.x, len(rows.x)
    floats = Signature(
        (math.prod(x.shape[1:]),) if is_dense(model) else x.shape[1:], rows.y.shape[1]
    )
    if is_dense(model) or x.dtype.kind not in "iu":
        return floats
    integers = floats._replace(integers=x.dtype.name)
    choices = [floats, integers]  # One that does not say may square them, and overflow in silence.
    if getattr(model, "takes_integers", False):
        choices = [integers._replace(row=()) if np.ndim(given) == 1 else integers, floats]
        if is_scaled and _can_trace(model, floats, n_rows) and not looks_up(model, floats, n_rows):
            return floats
    return next((own for own in choices if _can_trace(model, own, n_rows)), choices[0])


def with_outputs(model: Model, cost: CostLike, rows: Data, signature: Signature) -> Signature:
    """With those that the targets and the cost call for."""
    count = count_outputs(model, rows.y) * as_cost(cost).outputs_per_target
    return signature._replace(n_outputs=count)


def measured(model: Model, cost: CostLike, signature: Signature, n_rows: int) -> Measures:
    guess = assumed(model, signature)
    if is_dense(model) and not has_own_equation(model):
        return guess
    try:
        return traced(model, signature, guess.shapes, n_rows)
    except Exception:
        if sees_parameters(as_cost(cost)):  # It may have its own way of calling the model.
            return guess
        raise


def leaves_of(init: Params, count: int) -> list[Any]:
    """Its arrays, of which `count` are wanted. A module has other leaves too, such as functions."""
    leaves = jax.tree.leaves(init, is_number_list)
    arrays = [leaf for leaf in leaves if hasattr(leaf, "shape")]
    return arrays if len(arrays) == count else leaves


def ranks_of(model: Model, data: Data) -> list[int]:
    """How many axes each leaf of the parameters has."""
    arguments.require_model(model)
    rows = as_arrays(data, finite_x=False)
    signature = signature_for(model, data.x, rows, is_scaled=False)
    return [len(shape) for shape in _shapes_for(model, signature)]


def as_init(
    model: Model, cost: CostLike, init: Params | Starts, rows: Data, signature: Signature
) -> tuple[Params, Signature]:
    """`init` as `Problem.init` has it, but in the user's units; and the outputs that it is for."""
    try:
        like, structure = jax.tree.flatten(param_shapes(model, signature))
        if not isinstance(init, Starts):
            init = Starts([np.asarray(leaf)[None] for leaf in leaves_of(init, len(like))])
        leaves = [np.asarray(leaf, np.float64) for leaf in init.leaves]
        params, given = jax.tree.unflatten(structure, leaves), [leaf.shape[1:] for leaf in leaves]
        shapes = tuple(map(jax.ShapeDtypeStruct, given, [own.dtype for own in like], strict=True))
        count = _remembered_outputs if is_built_in(model) else _outputs
        outputs = count(model, signature, structure, shapes)  # type: ignore[arg-type]
        signature = signature._replace(n_outputs=outputs)
    except Exception as error:
        raise ValueError(
            f"init must be parameters of {model!r} for {rows.x.shape[1]} inputs, as model.init "
            f"and fit.params give them (jaxnn.resume continues a Fit): {error}"
        ) from None
    if _shapes_for(model, signature) != given and not is_dense(model):
        signature = with_outputs(model, cost, rows, signature)  # It gives more than it is asked.
    if (wanted := _shapes_for(model, signature)) != given:
        raise ValueError(f"init must have the shapes {wanted}, got {given}")
    if not all(np.isfinite(leaf).all() for leaf in leaves):
        raise ValueError("init must be finite, got NaN or infinity")
    return params, signature


def _outputs(model: Model, signature: Signature, structure: Any, shapes: tuple[Any, ...]) -> int:
    return traced(model, signature, structure.unflatten(shapes), 1).n_outputs


_remembered_outputs = lru_cache(maxsize=256)(_outputs)  # Each member may bring a start.


def _shapes_for(model: Model, signature: Signature) -> list[tuple[int, ...]]:
    return [leaf.shape for leaf in jax.tree.leaves(param_shapes(model, signature))]


def _can_trace(model: Model, signature: Signature, n_rows: int) -> bool:
    try:
        traced(model, signature, param_shapes(model, signature), n_rows)
    except Exception:  # Each library refuses in its own way.
        return False
    return True
