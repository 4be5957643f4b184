"""The change of units between the user's data and the coordinates that the descent sees."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxnn.data import flattened
from jaxnn.models import Layer, Model, Params
from jaxnn.shapes import Array, Matrix, PerColumn


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Scaling:
    """Scaled inputs are `(x - x_shift) @ x_map`; scaled targets are `(y - y_shift) / y_scale`.

    Attributes:
        x_shift: `(inputs,)`.
        x_map: `(inputs,)` for a factor per column, or `(inputs, rank)` for a whitening matrix.
        y_shift: `(outputs,)`.
        y_scale: `(outputs,)`.
        deferred: The descent multiplies the weights by `x_map` and leaves the rows only
            shifted. That saves a product with the whole table, and is as accurate unless
            `x_map` is badly conditioned.
        bounds: `(2, inputs)`, in the user's units. The descent reads an outlier as the nearer of
            its column's bounds. None if there are no outliers.
        x_spread: `(inputs,)`, the root mean square of `x - x_shift`, for a regression.
        columns: For sparse rows, the inputs that the descent sees: those that vary.
        scales_inputs: False for integers that the model takes as they are, such as indices.
        log_link: `y_shift` is added to the logits, and the targets stay as they are.
    """

    x_shift: PerColumn
    x_map: np.ndarray
    y_shift: np.ndarray
    y_scale: np.ndarray
    deferred: bool = field(default=False, metadata={"static": True})
    bounds: np.ndarray | None = None
    x_spread: np.ndarray | None = None
    columns: np.ndarray | None = None
    scales_inputs: bool = field(default=True, metadata={"static": True})
    log_link: bool = field(default=False, metadata={"static": True})

    @property
    def n_scaled(self) -> int:
        """The inputs that the descent sees."""
        return self.x_map.shape[-1] if self.columns is None else len(self.columns)

    @cached_property
    def scales_targets(self) -> bool:
        return bool(self.y_shift.any() or (self.y_scale != 1).any())

    def inputs(self, x: Matrix) -> np.ndarray:
        """Scaled inputs, in float64: centring after a cast would lose a small spread."""
        if not self.scales_inputs:
            return x
        if np.ndim(x) > 2:
            return self.inputs(flattened(x)).reshape(
                x.shape if self.x_map.ndim == 1 else (len(x), -1)
            )
        centred = np.subtract(x, self.x_shift, dtype=np.float64)
        if self.x_map.ndim == 2:
            return centred @ self.x_map
        centred *= self.x_map
        return centred if self.columns is None else centred[:, self.columns]

    def outputs(self, scaled: Any, method: str = "apply") -> Any:
        """What a model's `method` gave, in the user's units. A NumPy array changes in place."""
        lead = (None,) * (scaled.ndim - 1)
        if self.log_link and method == "apply":
            scaled *= scaled.__array_namespace__().exp(self.y_shift)[lead]
        else:
            scaled *= self.y_scale[lead]
            scaled += self.y_shift[lead]
        return scaled

    def to_user(self, model: Any, params: Params) -> Params:
        """Parameters that give the same function in the user's units. Leading axes are kept.

        For NumPy or JAX arrays.
        """

        def first(layer: Layer) -> Layer:
            shift = layer.weight[..., : len(self.x_shift)] @ self.x_shift
            return Layer(layer.weight, layer.bias - shift)

        def last(layer: Layer) -> Layer:
            return Layer(
                layer.weight * self.y_scale[:, None], layer.bias * self.y_scale + self.y_shift
            )

        if self.columns is not None:
            params = params._replace(
                weight=_spread_out(params.weight, self.columns, len(self.x_map))
            )
        return model.map_ends(map_weights(model, params, self.x_map, None), first, last)

    def from_user(self, model: Any, params: Params) -> Params:
        """The inverse of `to_user`, for starting parameters. Leading axes are kept."""

        def first(layer: Layer) -> Layer:
            weight, h_weight = np.split(layer.weight, [len(self.x_shift)], axis=-1)
            if self.x_map.ndim == 1:
                scaled = weight / np.where(self.x_map == 0, np.inf, self.x_map)
                scaled = scaled if self.columns is None else scaled[..., self.columns]
            else:
                size = np.abs(self.x_map).max(axis=1, initial=np.finfo(float).tiny)[:, None]
                used = np.any(self.x_map, axis=1, keepdims=True)
                wanted = np.where(used, weight.reshape(-1, len(used)).T, 0) / size
                scaled = np.linalg.lstsq(self.x_map / size, wanted)[0].T
                scaled = scaled.reshape(*weight.shape[:-1], self.x_map.shape[1])
            bias = layer.bias + weight @ self.x_shift
            return Layer(np.concatenate([scaled, h_weight], axis=-1), bias)

        def last(layer: Layer) -> Layer:
            return Layer(
                layer.weight / self.y_scale[:, None], (layer.bias - self.y_shift) / self.y_scale
            )

        return model.map_ends(params, first, last)


def _spread_out(weight: Any, columns: Array, n_inputs: int) -> Any:
    """With zeros for the other inputs."""
    whole = weight.__array_namespace__().zeros((*weight.shape[:-1], n_inputs), weight.dtype)
    if not isinstance(whole, np.ndarray):
        return whole.at[..., columns].set(weight)
    whole[..., columns] = weight
    return whole


def absorbs_scaling(model: Model) -> bool:
    """Whether a change of units can be folded into the model's first and last layers.

    UESMANN's cannot: it modulates W x but not the bias that would take up the shift.
    """
    return hasattr(model, "map_ends")


def map_weights(model: Any, params: Params, x_map: Any, y_map: Array | None) -> Params:
    """With weights for the user's inputs, and a factor for each output's. The biases stay."""

    def first(layer: Layer) -> Layer:
        weight, of_h = layer.weight[..., : x_map.shape[-1]], layer.weight[..., x_map.shape[-1] :]
        weight = (
            weight @ x_map.T if x_map.ndim == 2 else weight * x_map[(None,) * (weight.ndim - 1)]
        )
        if of_h.size:
            weight = weight.__array_namespace__().concat([weight, of_h], axis=-1)
        return Layer(weight, layer.bias)

    def last(layer: Layer) -> Layer:
        return layer if y_map is None else Layer(layer.weight * y_map[:, None], layer.bias)

    return model.map_ends(params, first, last)
