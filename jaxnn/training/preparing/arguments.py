"""What `fit` requires of a model, its rows and its starting parameters."""

from typing import Any

import jax
import numpy as np

from jaxnn import require
from jaxnn.costs import Cost, CostLike, as_cost
from jaxnn.data import Data, as_arrays, is_number_list, matched
from jaxnn.models import Linear, Model, Params, outputs_of, weights_of
from jaxnn.models.protocol import require_matching_h
from jaxnn.models.sizes import count_params, param_shapes
from jaxnn.ownership import overrides
from jaxnn.runtime.precision import precision
from jaxnn.targets import require_one_per_output

MAX_PARAMETERS = 200_000_000


def require_model(model: object) -> None:
    if isinstance(model, type) or not (hasattr(model, "init") and hasattr(model, "apply")):
        raise ValueError(
            f"model must be a value with init and apply, such as jaxnn.MLP(), got {model!r}"
        )


def require_fit_to_train(model: Model, cost: CostLike, n_inputs: int, n_outputs: int) -> None:
    shapes, l2 = param_shapes(model, n_inputs, n_outputs), as_cost(cost).l2
    if (size := count_params(shapes)) > MAX_PARAMETERS:
        raise ValueError(f"model has {size:,} parameters; the limit is {MAX_PARAMETERS:,}")
    for each in np.ravel(l2).tolist():  # A subclass may skip `Cost`'s own test.
        require.number("l2", each)
    if isinstance(l2, tuple) and (not isinstance(model, Linear) or len(l2) != n_inputs):
        raise ValueError(
            f"l2 must be one number or, for a regression, one for each of the {n_inputs} inputs, "
            f"got {len(l2)} for {type(model).__name__}"
        )
    if l2 and not weights_of(shapes) and not overrides(cost, "penalty"):
        raise ValueError(f"l2 acts on parameters with two or more axes, and {model!r} has none")


def as_rows(model: Model, data: Data, columns: Any, n_inputs: int | None, name: str = "") -> Data:
    rows = as_arrays(matched(data, *columns, name=name), name, finite_x=bool(name))
    require_matching_h(model, rows.h)
    if n_inputs is not None and rows.x.shape[1] != n_inputs:
        raise ValueError(f"{name} x must have {n_inputs} columns, got {rows.x.shape[1]}".strip())
    return rows


def as_init(model: Model, init: Params, rows: Data) -> tuple[Params, int]:
    """`init` in the model's own structure, and the number of outputs that it has."""
    try:
        leaves = [np.asarray(leaf, np.float64) for leaf in jax.tree.leaves(init, is_number_list)]
        structure = jax.tree.structure(param_shapes(model, rows.x.shape[1], rows.y.shape[1]))
        params = jax.tree.unflatten(structure, leaves)
        h = None if rows.h is None else np.zeros(1)
        with precision("float32"):
            outputs = jax.eval_shape(
                lambda p: outputs_of(model, p, np.zeros_like(rows.x[:1]), h), params
            )
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"init must be parameters of {model!r} for {rows.x.shape[1]} inputs, as model.init "
            f"and fit.params give them (jaxnn.resume continues a Fit): {error}"
        ) from None
    n_outputs = outputs.shape[1]
    wanted = [
        leaf.shape for leaf in jax.tree.leaves(param_shapes(model, rows.x.shape[1], n_outputs))
    ]
    if (given := [leaf.shape for leaf in leaves]) != wanted:
        raise ValueError(f"init must have the shapes {wanted}, got {given}")
    if not all(np.isfinite(leaf).all() for leaf in leaves):
        raise ValueError("init must be finite, got NaN or infinity")
    return params, n_outputs


def require_targets(model: Model, cost: CostLike, data: Data, n_outputs: int, name: str) -> None:
    require_one_per_output(model, data.y, n_outputs, name)
    if isinstance(cost, Cost):
        cost.require_suitable(model, data, n_outputs, name)
