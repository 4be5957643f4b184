"""The model that a user's cost or watch is handed while the descent runs in scaled coordinates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.data import as_columns
from jaxnn.models import Model, Params, has_own_equation, is_modulated
from jaxnn.models.layers import input_rows
from jaxnn.shapes import Array, Batch
from jaxnn.sparse import SparseRows
from jaxnn.training.scaling.scaling import Scaling, absorbs_scaling


def in_user_units(model: Model, scaling: Scaling, params: Params) -> tuple[Params, Model]:
    """Parameters as `Fit.params` gives them, and a model that maps raw inputs to raw outputs."""
    if not absorbs_scaling(model):
        return params, _Scaled(model, scaling)
    folded = scaling.to_user(model, params)
    if has_own_equation(model):
        return folded, model
    centred = replace(scaling, x_shift=np.zeros(scaling.x_shift.shape)).to_user(model, params)
    return folded, _Centred(model, scaling.x_shift, folded, centred)


def scaled(scaling: Scaling, x: jax.Array) -> jax.Array:
    """`Scaling.inputs` while tracing, for a factor per value."""
    if not scaling.scales_inputs:
        return x
    x = as_columns(x)
    shift, factor = (own.reshape(1, *x.shape[1:]) for own in (scaling.x_shift, scaling.x_map))
    return (x - shift) * factor


def with_outputs_scaled(model: Model, scaling: Scaling) -> Any:
    return _Scaled(model, scaling)


def in_pieces(model: Model, size: int) -> Any:
    """`model`, taking `size` rows at a time so that its activations fit in memory."""
    return model if is_modulated(model) else _InPieces(model, size)


def _traceable(x: Any) -> Any:
    return x if isinstance(x, SparseRows) else jnp.asarray(x)


class _StandIn:
    """Passes for a model in every way but how it works out `apply` and `logits`."""

    def __init__(self, model: object) -> None:
        self._model = model

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._model, name)
        if name not in ("apply", "logits"):
            return member
        return lambda params, x, *h, **named: self._outputs(
            lambda own, rows: member(own, rows, *h, **named), params, _traceable(x), name
        )

    def _outputs(self, method: Callable[..., Batch], params: Params, x: Batch, name: str) -> Batch:
        raise NotImplementedError


class _Scaled(_StandIn):
    """For a model whose parameters cannot take up the scaling."""

    def __init__(self, model: Model, scaling: Scaling) -> None:
        super().__init__(model)
        self._scaling = scaling

    def _outputs(self, method: Callable[..., Batch], params: Params, x: Batch, name: str) -> Batch:
        scaling = self._scaling
        outputs = method(params, scaled(scaling, x))
        if isinstance(outputs, tuple | list):  # More outputs than targets, which are not scaled.
            return outputs
        return scaling.outputs(input_rows(outputs), name).reshape(outputs.shape)


class _Centred(_StandIn):
    """Takes the shift from the rows: folded into a bias, its rounding would stall a line search."""

    def __init__(self, model: Model, shift: Array, folded: Params, centred: Params) -> None:
        super().__init__(model)
        self._shift, self._folded, self._centred = shift, folded, centred

    def _outputs(self, method: Callable[..., Batch], params: Params, x: Batch, name: str) -> Batch:
        if params is self._folded:
            return method(self._centred, input_rows(x) - self._shift[None])
        return method(params, x)


class _InPieces(_StandIn):
    def __init__(self, model: Model, size: int) -> None:
        super().__init__(model)
        self._size = size

    def _outputs(self, method: Callable[..., Batch], params: Params, x: Batch, name: str) -> Batch:
        def on_row(row: jax.Array) -> Any:
            return jax.tree.map(lambda outputs: outputs[0], method(params, row[None]))

        if len(x) <= self._size or isinstance(x, SparseRows):
            return method(params, x)
        return jax.lax.map(on_row, x, batch_size=self._size)
