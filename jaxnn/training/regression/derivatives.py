"""Each row's loss and its derivatives against the logits, by automatic differentiation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import require
from jaxnn.costs import Cost
from jaxnn.data import Data
from jaxnn.models import output_kind
from jaxnn.models.layers import squash
from jaxnn.ownership import is_stock
from jaxnn.runtime.meaning import meaning_of
from jaxnn.runtime.precision import precision
from jaxnn.runtime.programs import program
from jaxnn.shapes import Batch, Matrix

_ROWS = 4096  # At a time, so that one program serves tables of any length.
Derivatives = Callable[[Matrix, Matrix], tuple[np.ndarray, ...]]


def row_derivatives(
    cost: Cost, output: str, n_outputs: int, n_targets: int, *, full: bool
) -> Derivatives:
    """A function from logits and targets to losses `(rows,)`, slopes `(rows, outputs)` and more.

    The last is each row's Hessian if `full`. Else it is the diagonal, for a loss by output.
    """
    cost = require.with_fields(cost, l2=0.0, l1=0.0)

    def derivatives(logits: Batch, targets: Batch) -> tuple[jax.Array, ...]:
        def losses(own: Batch) -> jax.Array:
            return cost.row_losses(None, _Logits(output), Data(own, targets))

        slopes, bend = jax.linearize(jax.grad(lambda own: losses(own).sum()), logits)
        if not full:
            return losses(logits), slopes, bend(jnp.ones_like(logits))
        moves = jnp.broadcast_to(jnp.eye(n_outputs)[:, None], (n_outputs, *logits.shape))
        return losses(logits), slopes, jax.vmap(bend, out_axes=1)(moves)

    size = max(_ROWS // n_outputs, 16)
    likes = tuple(jax.ShapeDtypeStruct((size, n), "float64") for n in (n_outputs, n_targets))
    key: Any = ("derivatives", cost, output, n_outputs, n_targets, full)
    if not (stock := is_stock(type(cost))):
        with precision("float64"):
            key = meaning_of(derivatives, *likes)
    compiled = program(key, lambda: (derivatives, likes), "float64", stock=stock)

    def of_rows(logits: Matrix, targets: Matrix) -> tuple[np.ndarray, ...]:
        # Copies of the last row fill the last piece, since its loss is finite if any is.
        rows = np.arange(-(-len(logits) // size) * size).reshape(-1, size)
        pieces = (
            own.astype(float, copy=False).take(rows, 0, mode="clip") for own in (logits, targets)
        )
        with precision("float64"):
            parts = list(map(compiled.run, *pieces, strict=True))
            return tuple(np.concatenate(own)[: len(logits)] for own in zip(*parts, strict=True))

    return of_rows


@dataclass(frozen=True)
class _Logits:
    """A model whose inputs are its logits."""

    output: str

    def init(self, key: jax.Array, n_inputs: int, n_outputs: int) -> None:
        return None

    def logits(self, params: None, x: Any) -> Batch:
        return x

    def apply(self, params: None, x: Any) -> Batch:
        return squash(output_kind(self, x.shape[1]), x)
