"""The change of units between the user's data and the coordinates that the descent sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxnn.models import Layer, Model, Params
from jaxnn.training.chunks import row_chunks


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
    """

    x_shift: np.ndarray
    x_map: np.ndarray
    y_shift: np.ndarray
    y_scale: np.ndarray
    deferred: bool = False

    @cached_property
    def scales_targets(self) -> bool:
        return bool(self.y_shift.any() or (self.y_scale != 1).any())

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """Scaled inputs, in float64: centring after a cast would lose a small spread."""
        centred = np.subtract(x, self.x_shift, dtype=np.float64)
        if self.x_map.ndim == 2:
            return centred @ self.x_map
        centred *= self.x_map
        return centred

    def to_user(self, model: Any, params: Params) -> Params:
        """Parameters that give the same function in the user's units. Leading axes are kept."""

        def first(layer: Layer) -> Layer:
            scaled, h_weight = np.split(layer.weight, [self.x_map.shape[-1]], axis=-1)
            weight = times_map(scaled, self.x_map)
            bias = layer.bias - weight @ self.x_shift
            return Layer(np.concatenate([weight, h_weight], axis=-1), bias)

        def last(layer: Layer) -> Layer:
            return Layer(
                layer.weight * self.y_scale[:, None], layer.bias * self.y_scale + self.y_shift
            )

        return model.map_ends(params, first, last)

    def from_user(self, model: Any, params: Params) -> Params:
        """The inverse of `to_user`, for starting parameters."""

        def first(layer: Layer) -> Layer:
            weight, h_weight = np.split(layer.weight, [len(self.x_shift)], axis=-1)
            if self.x_map.ndim == 1:
                scaled = weight / np.where(self.x_map == 0, np.inf, self.x_map)
            else:
                size = np.abs(self.x_map).max(axis=1, initial=np.finfo(float).tiny)[:, None]
                used = self.x_map.any(axis=1)[:, None]
                scaled = np.linalg.lstsq(self.x_map / size, weight.T * used / size)[0].T
            bias = layer.bias + weight @ self.x_shift
            return Layer(np.concatenate([scaled, h_weight], axis=-1), bias)

        def last(layer: Layer) -> Layer:
            return Layer(
                layer.weight / self.y_scale[:, None], (layer.bias - self.y_shift) / self.y_scale
            )

        return model.map_ends(params, first, last)


def absorbs_scaling(model: Model) -> bool:
    """Whether a change of units can be folded into the model's first and last layers.

    UESMANN's cannot: it modulates W x but not the bias that would take up the shift.
    """
    return hasattr(model, "map_ends")


def times_map(weight: Any, x_map: Any) -> Any:
    """Weights on scaled inputs as weights on the user's inputs. For NumPy or JAX arrays."""
    return weight @ x_map.T if x_map.ndim == 2 else weight * x_map[(None,) * (weight.ndim - 1)]


def column_means(table: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Means under row weights `share` that sum to 1. Exact for a constant column."""
    if table.dtype == np.float64:
        mean = share @ table
    else:
        mean = sum(share[rows] @ table[rows].astype(np.float64) for rows in row_chunks(table))
    # Rounding would otherwise leave such a column a tiny spread, which scaling would blow up.
    sample = table[share.argmax()].astype(np.float64)
    for column in np.flatnonzero((mean != sample) & (abs(mean - sample) <= 1e-9 * abs(mean))):
        if (table[share > 0, column] == sample[column]).all():
            mean[column] = sample[column]
    return mean


def column_spreads(table: np.ndarray, shift: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The root mean square of each column about `shift`."""
    spread = np.zeros(table.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in row_chunks(table):
            centred = np.subtract(table[rows], shift, dtype=np.float64)
            spread += share[rows] @ np.square(centred, out=centred)
    spread = np.sqrt(spread)
    # Only float64 columns can hold values whose squares overflow or underflow.
    extreme = ~((spread > 1e-140) & (spread < 1e140))
    if table.dtype == np.float64 and extreme.any():
        centred = (table[:, extreme] - shift[extreme]) * np.sqrt(share)[:, None]
        peak = np.abs(centred).max(axis=0)
        spread[extreme] = peak * np.linalg.norm(centred * reciprocal(peak), axis=0)
    return spread


def with_ranges_of_flags(
    spread: np.ndarray, table: np.ndarray, mean: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """`spread`, but the range for a column of two values, whose rare one would be blown up."""
    used = table if share.all() else table[share > 0]
    low, high = (extreme.astype(np.float64) for extreme in (used.min(axis=0), used.max(axis=0)))
    # Only a column of two values has a variance as large as this.
    widest = np.sqrt(np.abs(high - mean)) * np.sqrt(np.abs(mean - low))
    return np.where(spread >= (1 - 1e-6) * widest, high - low, spread)


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 for a zero, which makes the descent ignore a constant column."""
    return 1 / np.where(values == 0, np.inf, values)
