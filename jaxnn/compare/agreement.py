"""Checks a conversion against the other library's model on a few made-up rows."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxnn.models import Layer, Linear, Model, outputs_of
from jaxnn.shapes import Matrix

Layers = Sequence[Layer]

_SPREADS = (0.1, 1.0, 10.0, 1e3, 1e6, 1e9)  # Of what enters the first layer's units.
_ROWS_PER_SPREAD = 12
_MOST_VALUES = 1 << 22  # Very wide models get fewer rows.
_MOST_CENTRED_UNITS = 256
_ROUNDING_DRAWS = 6
_SINGLE = float(np.finfo(np.float32).eps)

_outputs_of = jax.jit(outputs_of, static_argnums=(0, 4))


@dataclass(frozen=True)
class Counterpart:
    """The other library's side of a conversion.

    Attributes:
        name: What an error calls it.
        advice: What an error says of the likely cause.
        outputs: Its outputs for some rows.
        outputs_with: The same with other weights in place of its own, if it can take any.
        dtypes: The float types that it computes in.
        input_dtype: The type that it takes rows in.
    """

    name: str
    advice: str
    outputs: Callable[[Matrix], ArrayLike]
    outputs_with: Callable[[Layers, Matrix], ArrayLike] | None
    dtypes: Sequence[str]
    input_dtype: str = "float64"


def require_agreement(
    model: Model, layers: Layers, other: Counterpart, method: str = "apply"
) -> None:
    """Raise `ValueError` unless `other` gives the outputs of `model`, up to its own rounding.

    The real weights show that they were carried over. But they may saturate a unit on every row,
    or cancel so that rounding swamps a difference. So moderate ones are tried in their place too.
    """
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(layers)):
        raise ValueError("the weights hold NaN or infinity, so no conversion can be checked")
    trial = _Trial(model, method, other)
    finding = trial.difference(layers, other.outputs, "a test row")
    if not finding and other.outputs_with is not None:
        moderate = [_moderate(layer) for layer in layers]
        outputs = partial(other.outputs_with, moderate)
        finding = trial.difference(moderate, outputs, "a test row with test weights")
    if finding:
        raise ValueError(
            f"the conversion does not agree with {other.name}: {finding}. {other.advice}"
        )


@dataclass(frozen=True)
class _Trial:
    model: Model
    method: str
    other: Counterpart

    def difference(self, layers: Layers, outputs: Callable[[Matrix], ArrayLike], where: str) -> str:
        """How `outputs` differs from the model's; empty if by no more than rounding."""
        layers = [Layer(*(np.asarray(leaf, np.float64) for leaf in layer)) for layer in layers]
        x = self._telling(_rows_for(layers[0]), layers)
        if not len(x):
            return ""
        ours = self._outputs(layers, x)
        with np.errstate(all="ignore"):
            theirs = np.asarray(outputs(x)).astype(np.float64)
        if theirs.shape[:1] != ours.shape[:1] or theirs.size != ours.size:
            return f"its outputs have shape {theirs.shape}, and jaxnn's {ours.shape}"
        theirs = theirs.reshape(ours.shape)
        agrees = np.abs(theirs - ours) <= self._rounding(layers, x, ours)
        if agrees.all():
            return ""
        at = np.unravel_index(agrees.argmin(), ours.shape)
        return f"on {where} it gives {theirs[at]:.7g}, and jaxnn {ours[at]:.7g}"

    def _outputs(self, layers: Layers, x: Matrix) -> Matrix:
        params = layers[0] if isinstance(self.model, Linear) else tuple(layers)
        with jax.enable_x64():
            return np.asarray(_outputs_of(self.model, params, x, None, self.method))

    def _telling(self, x: Matrix, layers: Layers) -> Matrix:
        """The rows as the other side takes them, less those that overflow or cancel there."""
        dtype = np.dtype(self.other.input_dtype)
        largest = min(float(jnp.finfo(each).max) for each in self.other.dtypes) / 256
        if dtype.kind in "iu":
            x = x.clip(np.iinfo(dtype).min, np.iinfo(dtype).max // 2)
        x = x[np.abs(x).max(axis=1) < largest].astype(dtype).astype(np.float64)
        weight, bias = layers[0]
        terms = (np.abs(x) @ np.abs(weight).T + np.abs(bias)).max(axis=1)
        sums = np.abs(x @ weight.T + bias).max(axis=1)
        outputs = np.abs(self._outputs(layers, x)).max(axis=1)
        overflows = ~(np.maximum(terms, outputs) < largest)
        cancels = self._eps * terms > (1 + sums) / 32
        return x[~overflows & ~cancels]

    @property
    def _eps(self) -> float:
        return max(float(jnp.finfo(each).eps) for each in self.other.dtypes)

    def _rounding(self, layers: Layers, x: Matrix, outputs: Matrix) -> Matrix:
        """How far rounding could move each output, found by shaking the weights.

        A worst-case bound would grow so fast with depth that it hid everything.
        """
        eps, rng, moved = self._eps, np.random.default_rng(0), np.zeros_like(outputs)
        for _ in range(_ROUNDING_DRAWS):
            noise = [_noise(layer, eps, at == 0, rng) for at, layer in enumerate(layers)]
            for shake in (np.add, np.subtract):
                shaken = self._outputs(jax.tree.map(shake, layers, noise), x)
                moved = np.maximum(moved, np.nan_to_num(np.abs(shaken - outputs), nan=np.inf))
        # The last term is for probabilities, which libraries round to 0 at different points.
        return 4 * moved + 4 * eps * (np.abs(outputs) + 1)


def _rows_for(first: Layer) -> Matrix:
    """Rows around the point where the first layer's units are nearest to zero.

    The biases show where the inputs lie, and each column's weights show its unit, so a network
    for Unix times is tried on Unix times.
    """
    n_inputs = first.weight.shape[1]
    reach = np.abs(first.weight).max(axis=0)
    unit = 1 / np.where(reach > np.finfo(np.float32).tiny, reach, 1)
    weight, bias = (leaf[:_MOST_CENTRED_UNITS] for leaf in first)
    centre = np.linalg.lstsq(weight * unit, -bias)[0]
    repeats = np.clip(_MOST_VALUES // (len(_SPREADS) * n_inputs), 1, _ROWS_PER_SPREAD)
    spreads = np.repeat(_SPREADS, repeats)[:, None] / np.sqrt(n_inputs)
    draws = np.random.default_rng(0).normal(size=(len(spreads), n_inputs))
    return unit * (centre + spreads * draws)


def _moderate(layer: Layer) -> Layer:
    """Weights that saturate nothing. A shared layer stays shared, and an unused bias zero."""
    rng = np.random.default_rng(zlib.crc32(layer.weight.tobytes()))
    weight = rng.normal(size=layer.weight.shape) / np.sqrt(layer.weight.shape[1])
    bias = np.where(layer.bias == 0, 0, rng.normal(scale=0.5, size=layer.bias.shape))
    return Layer(weight.astype(layer.weight.dtype), bias.astype(layer.bias.dtype))


def _noise(layer: Layer, eps: float, is_first: bool, rng: np.random.Generator) -> Layer:
    """Changes to a layer that are several times as large as rounding at `eps`."""
    # TensorFlow holds the constants of some activations in float32, whatever it computes in.
    coarse = max(eps, _SINGLE)
    weight, bias = np.abs(layer.weight), eps * np.abs(layer.bias)
    if is_first:
        sizes = eps * weight, bias + coarse
    else:
        sizes = coarse * weight, bias + coarse * np.linalg.norm(weight, axis=1)
    margin = 4 + np.sqrt(weight.shape[1]) / 4  # Long sums round more.
    return Layer(*(margin * size * rng.normal(size=size.shape) for size in sizes))
