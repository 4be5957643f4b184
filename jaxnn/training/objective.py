"""What one member minimises, and how it is measured. All of it runs while tracing."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxnn.costs import targets_like, weighted_mean
from jaxnn.data import Data
from jaxnn.hashing import key_of
from jaxnn.models import Params, outputs_of
from jaxnn.training.order import permute
from jaxnn.training.program import Problem, Program
from jaxnn.training.scaling import times_map

_MOST_ACTIVATIONS = 1 << 24  # Beyond this, a whole table's cost is summed in pieces.


@dataclass(frozen=True)
class Objective:
    program: Program
    problem: Problem

    def __call__(self, params: Params) -> jax.Array:
        """The cost on all training rows."""
        return self._mean_loss(params, self.problem.train) + self.penalty(params)

    def on_batch(self, params: Params, batch: Data, n_real: Any) -> tuple[jax.Array, jax.Array]:
        """An unbiased estimate of the cost, and the sum of the batch's losses.

        Weights are relative to the mean over all rows. Normalising them within the batch would
        cancel them at batch size 1. Padding has weight 0, beyond the `n_real` rows.
        """
        losses = self._cost.row_losses(self._applied(params), self.program.model, batch)
        loss_sum = (losses if batch.weight is None else batch.weight * losses).sum()
        return loss_sum / n_real + self.penalty(params), loss_sum

    def penalty(self, params: Params) -> jax.Array:
        cost, weights = self._cost, self._on_user_inputs(params)
        if self.problem.x_map is not None:  # In tiny units a square overflows, and 0 × inf is NaN.
            weights = jax.tree.map(lambda leaf: jnp.where(cost.l2 > 0, leaf, 0), weights)
        return cost.penalty(weights, self.problem.total_weight)

    def validation_loss(self, params: Params) -> jax.Array:
        """The cost on all held-out rows, without the penalty; NaN if there are none."""
        held = self.problem.validation
        if held is None:
            return jnp.full((), jnp.nan, self.program.dtype)
        return self._mean_loss(params, held)

    def slice_loss(self, params: Params, seed: jax.Array, turn: jax.Array) -> jax.Array:
        """The cost on the slice of held-out rows whose `turn` it is."""
        held, n_slices = self.problem.validation, self.program.slices
        if held is None or n_slices == 1:
            return self.validation_loss(params)
        n_held = len(held.x)
        # Dealt like cards, so that each slice of a sorted table still sees all of it.
        slots = turn % n_slices + n_slices * jnp.arange(-(-n_held // n_slices), dtype=jnp.int32)
        rows = jnp.minimum(slots, n_held - 1)
        if self.program.reshuffle:
            laps = turn // n_slices
            rows = jnp.where(laps > 0, permute(key_of(~seed, laps), rows, n_held, n_held), rows)
        return self._mean_loss(params, batch_of(held, rows, slots < n_held))

    def errors(self, params: Params) -> tuple[jax.Array, jax.Array]:
        """The largest and the mean absolute error on the training rows, in the user's units."""
        model, train = self.program.model, self.problem.train
        outputs = outputs_of(model, self._applied(params), train.x, train.h)
        errors = jnp.abs(outputs - targets_like(outputs, train.y, model))
        errors *= self.problem.error_unit[None, :]
        counted = (
            errors if train.weight is None else jnp.where(train.weight[:, None] > 0, errors, 0)
        )
        return counted.max(), weighted_mean(errors.mean(axis=1), train.weight)

    def update(
        self, params: Params, state: Any, value: jax.Array, gradient: Params, value_fn: Any
    ) -> tuple[Params, Any]:
        """One step of the optimizer, with the extra arguments that line searches take."""
        optimizer = optax.with_extra_args_support(self.problem.optimizer.value())
        updates, new_state = optimizer.update(
            gradient, state, params, value=value, grad=gradient, value_fn=value_fn
        )
        # Some optimizers promote their state on the first step, but a loop's types are fixed.
        new_state = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), new_state, state)
        return optax.apply_updates(params, updates), new_state

    @property
    def _cost(self) -> Any:
        return self.problem.cost.value()

    def _mean_loss(self, params: Params, data: Data) -> jax.Array:
        params, model, n_rows = self._applied(params), self.program.model, len(data.x)
        units = count_units(params)
        if n_rows * units <= max(_MOST_ACTIVATIONS, data.x.size):
            return self._cost.mean_loss(params, model, data)
        size = max(_MOST_ACTIVATIONS // 16 // units, 1)

        @jax.checkpoint
        def piece(start: jax.Array) -> jax.Array:
            slots = start + jnp.arange(size, dtype=jnp.int32)
            batch = batch_of(data, jnp.minimum(slots, n_rows - 1), slots < n_rows)
            return (batch.weight * self._cost.row_losses(params, model, batch)).sum()

        total = jax.lax.map(piece, jnp.arange(0, n_rows, size, dtype=jnp.int32)).sum()
        return total / (n_rows if data.weight is None else data.weight.sum())

    def _on_user_inputs(self, params: Params) -> Params:
        if self.problem.x_map is None:
            return params
        return params._replace(weight=times_map(params.weight, self.problem.x_map))

    def _applied(self, params: Params) -> Params:
        """The parameters that act on the stored rows."""
        return self._on_user_inputs(params) if self.program.deferred else params


def count_units(params: Params) -> int:
    """Roughly the activations that one row takes."""
    return sum(leaf.shape[0] for leaf in jax.tree.leaves(params) if leaf.ndim >= 2) or 1


def batch_of(data: Data, rows: jax.Array, is_real: jax.Array | None = None) -> Data:
    """`rows` of `data`, with weight 0 where they are only padding."""
    batch = jax.tree.map(lambda field: _take(field, rows), data)
    if is_real is None:
        return batch
    weight = jnp.where(is_real, 1 if batch.weight is None else batch.weight, 0)
    return Data(batch.x, batch.y, batch.h, weight.astype(batch.x.dtype))


def _take(field: jax.Array, rows: jax.Array) -> jax.Array:
    return field.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
