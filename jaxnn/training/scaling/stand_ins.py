"""The model that a user's cost is handed while the descent runs in scaled coordinates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn.models import Model, Params, has_own_equation
from jaxnn.models.layers import input_rows
from jaxnn.shapes import Array, Batch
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
            lambda own, rows: member(own, rows, *h, **named), params, input_rows(x)
        )

    def _outputs(self, method: Callable[..., Batch], params: Params, x: Batch) -> Batch:
        raise NotImplementedError


class _Scaled(_StandIn):
    """For a model whose parameters cannot take up the scaling."""

    def __init__(self, model: Model, scaling: Scaling) -> None:
        super().__init__(model)
        self._scaling = scaling

    def _outputs(self, method: Callable[..., Batch], params: Params, x: Batch) -> Batch:
        scaling = self._scaling
        outputs = method(params, (x - scaling.x_shift[None]) * scaling.x_map[None])
        rescaled = input_rows(outputs) * scaling.y_scale[None] + scaling.y_shift[None]
        return rescaled.reshape(outputs.shape)


class _Centred(_StandIn):
    """Takes the shift from the rows: folded into a bias, its rounding would stall a line search."""

    def __init__(self, model: Model, shift: Array, folded: Params, centred: Params) -> None:
        super().__init__(model)
        self._shift, self._folded, self._centred = shift, folded, centred

    def _outputs(self, method: Callable[..., Batch], params: Params, x: Batch) -> Batch:
        if params is self._folded:
            return method(self._centred, x - self._shift[None])
        return method(params, x)
