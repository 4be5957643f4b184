"""What one member minimises, and how it is measured. All of it runs while tracing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp

from jaxnn import require
from jaxnn.costs import Cost, row_by_row, takes_whole_batches, targets_like, weighted_mean
from jaxnn.data import Data, picked
from jaxnn.hashing import key_of
from jaxnn.models import Model, Params, outputs_of
from jaxnn.models.state import in_training, next_state, parted, penalised
from jaxnn.ownership import overrides
from jaxnn.shapes import Batch, Count, Scalar
from jaxnn.training.loop.clock import quotient
from jaxnn.training.loop.order import permute
from jaxnn.training.loop.spec import Inputs, Spec

MOST_ACTIVATIONS = 1 << 24  # Beyond this, a whole table's cost is summed in pieces.
_SAMPLE_ROWS = 2048


@dataclass(frozen=True)
class Objective:
    """Costs are in the descent's units: the user's, over `inputs.units.cost`."""

    spec: Spec
    inputs: Inputs
    key: jax.Array | None = None  # With one, the model is in its training mode.

    def __call__(self, params: Params) -> Scalar:
        """The cost on all training rows."""
        return self._mean_loss(params, self._train) + self.penalty(params)

    def on_sample(self, params: Params) -> Scalar:
        """The cost on rows spread over the table, for a rough figure."""
        every = -(-self.spec.n_rows // _SAMPLE_ROWS)
        rows = picked(self._train, slice(None, None, every))
        return self._mean_loss(params, rows) + self.penalty(params)

    def on_batch(self, params: Params, batch: Data, n_real: Scalar) -> tuple[Scalar, Scalar]:
        """An unbiased estimate of the cost, and what the batch adds to the history's mean.

        Weights are relative to the mean over all rows. Normalising them within the batch would
        cancel them at batch size 1. Padding has weight 0, beyond the `n_real` rows.
        """
        loss_sum, penalty = self._loss_sum(params, batch, n_real), self.penalty(params)
        cost, share = loss_sum / n_real + penalty, self.inputs.booked_share
        if share is None:
            return cost, loss_sum
        if self.inputs.units.balances_outputs:
            loss_sum, penalty = (
                self.as_given._loss_sum(params, batch, n_real),
                self.as_given.penalty(params),
            )
        return cost, share * loss_sum + n_real * penalty

    def penalty(self, params: Params) -> Scalar:
        cost, units, total_weight = self._cost, self.inputs.units, self.inputs.total_weight
        model = self.spec.model.value
        if overrides(cost, "penalty"):  # Any scaling then leaves the rows raw.
            own = penalised(model, self._handed(params)[0])
            return units.of_loss(cost.penalty(own, total_weight))
        if not self.spec.has_penalty:
            return jnp.zeros((), self.spec.dtype)
        return units.penalty(cost, model, penalised(model, params), total_weight)

    def gradient(self, params: Params) -> Params:
        """Of the cost on all training rows, without the state."""
        trained, with_state = parted(self.spec.model.value, params)
        return jax.grad(lambda own: self(with_state(own)))(trained)

    def kinks(self, params: Params) -> Params | None:
        """For each trained parameter, the slope of the L1 penalty just above zero; or None."""
        if not self.spec.has_l1:
            return None
        cost, model = require.with_fields(self._cost, l2=0.0), self.spec.model.value
        trained, with_state = parted(model, params)

        def penalty(own: Params) -> Scalar:
            weights = penalised(model, with_state(own))
            return self.inputs.units.penalty(cost, model, weights, self.inputs.total_weight)

        return jax.grad(penalty)(jax.tree.map(jnp.ones_like, trained))

    def next_state(self, params: Params, batch: Data) -> Params:
        """XLA shares this pass through the model with that of the cost."""
        units = self.inputs.units
        return next_state(self._model, params, units.scaled(units.bounded(batch).x), batch.h)

    def validation_loss(self, params: Params) -> Scalar:
        """The cost on all held-out rows, without the penalty; NaN if there are none."""
        held = self.inputs.validation
        if held is None:
            return jnp.full((), jnp.nan, self.spec.dtype)
        return self._mean_loss(params, masked(held, self.inputs.n_held))

    def slice_loss(self, params: Params, turn: Scalar) -> Scalar:
        """The cost on the slice of held-out rows whose `turn` it is."""
        held, n_slices = self.inputs.validation, self.spec.slices
        if held is None or n_slices == 1:
            return self.validation_loss(params)
        n_held = len(held.x)
        # Dealt like cards, so that each slice of a sorted table still sees all of it.
        slots = turn % n_slices + n_slices * jnp.arange(-(-n_held // n_slices), dtype=jnp.int32)
        rows = jnp.minimum(slots, n_held - 1)
        if self.spec.reshuffle:
            laps = turn // n_slices
            rows = jnp.where(
                laps > 0, permute(key_of(~self.inputs.seed, laps), rows, n_held, n_held), rows
            )
        batch = masked(picked(held, rows), (slots < n_held).sum())
        if self.spec.by_row:
            return self._mean_loss(params, batch)
        return self._unpadded_loss(params, batch, (slots < n_held).sum(), n_held // n_slices)

    def errors(self, params: Params) -> tuple[Scalar, Scalar]:
        """The largest and the mean absolute error on the training rows, in the user's units."""
        train = self._train
        outputs, targets = self._outputs_and_targets(params, train)
        errors = jnp.abs(outputs - targets) * self.inputs.units.error[None, :]
        counted = (
            errors if train.weight is None else jnp.where(train.weight[:, None] > 0, errors, 0)
        )
        return counted.max(), weighted_mean(errors.mean(axis=1), train.weight)

    @property
    def n_rows(self) -> Count:
        return self.spec.n_rows if self.inputs.n_rows is None else self.inputs.n_rows

    @property
    def per_epoch(self) -> Count:
        """Steps."""
        if self.spec.is_full_batch or not self.spec.padded:
            return -(-self.spec.n_rows // self.spec.batch_size)
        return quotient(self.n_rows - 1, self.spec.batch_size)[0] + 1

    @property
    def _train(self) -> Data:
        return masked(self.inputs.train, self.inputs.n_rows)

    @property
    def as_given(self) -> Objective:
        units = self.inputs.as_given or self.inputs.units
        return replace(self, inputs=self.inputs._replace(units=units))

    @property
    def _cost(self) -> Cost:
        return self.inputs.cost.value()

    @property
    def _model(self) -> Model:
        return in_training(self.spec.model.value, self.key)

    def _handed(self, params: Params) -> tuple[Params, Model]:
        return self.inputs.units.handed(self._model, params)

    def _loss_sum(self, params: Params, batch: Data, n_real: Scalar) -> Scalar:
        if not self.spec.by_row:
            last_size = self.spec.n_rows % self.spec.batch_size
            return n_real * self._unpadded_loss(params, batch, n_real, last_size)
        losses = self._row_losses(params, batch)
        return (losses if batch.weight is None else batch.weight * losses).sum()

    def _outputs_and_targets(self, params: Params, data: Data) -> tuple[Batch, Batch]:
        params, model = self._handed(params)
        outputs = outputs_of(model, params, data.x, data.h)
        return outputs, targets_like(outputs, data.y, model)

    def _row_losses(self, params: Params, data: Data) -> jax.Array:
        cost, units = self._cost, self.inputs.units
        data = units.bounded(data)
        if units.balances_outputs:
            outputs, targets = self._outputs_and_targets(params, data)
            losses = cost.loss(outputs, targets)
            if losses.shape != outputs.shape:  # A user's loss that has summed the outputs itself.
                return units.of_loss(losses.reshape(len(outputs), -1).sum(axis=1))
            return jnp.sum(losses / units.loss_divisor[None], axis=1)  # type: ignore[index]
        if takes_whole_batches(cost):
            return units.of_loss(row_by_row(cost, *self._handed(params), data))
        return units.of_loss(cost.row_losses(*self._handed(params), data))

    def _mean_loss(self, params: Params, data: Data) -> Scalar:
        if not self.spec.by_row:
            return self.inputs.units.of_loss(self._cost.mean_loss(*self._handed(params), data))
        n_rows, units = len(data.x), self.spec.activations
        if n_rows * units <= max(MOST_ACTIVATIONS, data.x.size):
            return weighted_mean(self._row_losses(params, data), data.weight)
        size = piece_size(units)

        @jax.checkpoint
        def piece(start: jax.Array) -> jax.Array:
            slots = start + jnp.arange(size, dtype=jnp.int32)
            batch = masked(picked(data, jnp.minimum(slots, n_rows - 1)), n_rows - start)
            return (batch.weight * self._row_losses(params, batch)).sum()

        total = jax.lax.map(piece, jnp.arange(0, n_rows, size, dtype=jnp.int32)).sum()
        return total / (n_rows if data.weight is None else data.weight.sum())

    def _unpadded_loss(self, params: Params, batch: Data, n_real: Scalar, short: int) -> Scalar:
        if not self.spec.weighted:
            batch = replace(batch, weight=None)
        return unpadded(partial(self._mean_loss, params), batch, n_real, short)


def piece_size(activations: int) -> int:
    """The rows to take at once from a table that has too many."""
    return max(MOST_ACTIVATIONS // 16 // activations, 1)


def unpadded[Tree](use: Callable[[Data], Tree], batch: Data, n_real: Scalar, short: int) -> Tree:
    """`use` of the real rows of a batch that is either full, or has `short` and then padding."""
    if short in (0, len(batch.x)):
        return use(batch)
    first_rows = picked(batch, slice(short))
    return jax.lax.cond(n_real == short, lambda: use(first_rows), lambda: use(batch))


def masked(data: Data, n_real: Count | None) -> Data:
    """`data` with weight 0 past its first `n_real` rows."""
    if n_real is None:
        return data
    is_real = jnp.arange(len(data.x), dtype=jnp.int32) < n_real
    weight = jnp.where(is_real, 1 if data.weight is None else data.weight, 0)
    return Data(data.x, data.y, data.h, weight.astype(data.y.dtype))
