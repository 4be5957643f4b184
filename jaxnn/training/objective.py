"""What one member minimises, and how it is measured. All of it runs while tracing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.costs import SquaredError, row_by_row, takes_whole_batches, targets_like, weighted_mean
from jaxnn.data import Data
from jaxnn.hashing import key_of
from jaxnn.models import Linear, Model, Params, outputs_of, weights_of
from jaxnn.ownership import overrides
from jaxnn.training.order import permute
from jaxnn.training.program import Problem, Program
from jaxnn.training.scaling import absorbs_scaling, times_map
from jaxnn.training.stepper import Stepper
from jaxnn.training.user_units import in_user_units

_MOST_ACTIVATIONS = 1 << 24  # Beyond this, a whole table's cost is summed in pieces.
_SAMPLE_ROWS = 2048


@dataclass(frozen=True)
class Objective:
    """Costs are in the descent's units: the user's, over `problem.cost_unit`."""

    program: Program
    problem: Problem
    as_given: bool = False  # Far values stay far, and each output counts in its own units.

    def __call__(self, params: Params) -> jax.Array:
        """The cost on all training rows."""
        return self._mean_loss(params, self.problem.train) + self.penalty(params)

    def on_sample(self, params: Params) -> jax.Array:
        """The cost on rows spread over the table, for a rough figure."""
        every = -(-self.program.n_rows // _SAMPLE_ROWS)
        rows = jax.tree.map(lambda field: field[::every], self.problem.train)
        return self._mean_loss(params, rows) + self.penalty(params)

    def on_batch(self, params: Params, batch: Data, n_real: Any) -> tuple[jax.Array, jax.Array]:
        """An unbiased estimate of the cost, and the sum of the batch's losses.

        Weights are relative to the mean over all rows. Normalising them within the batch would
        cancel them at batch size 1. Padding has weight 0, beyond the `n_real` rows.
        """
        if self.program.by_row:
            losses = self._row_losses(params, batch)
            loss_sum = (losses if batch.weight is None else batch.weight * losses).sum()
        else:
            last_size = self.program.n_rows % self.program.batch_size
            loss_sum = n_real * self._unpadded_loss(params, batch, n_real, last_size)
        penalty = self.penalty(params)
        if not self.program.as_sklearn:
            return loss_sum / n_real + penalty, loss_sum
        booked = penalty
        if self.program.uneven_targets:
            booked = replace(self, as_given=True).penalty(params)
        return loss_sum / n_real + penalty, self._booked(params, batch, loss_sum) + n_real * booked

    def penalty(self, params: Params) -> jax.Array:
        cost, problem = self._cost, self.problem
        if overrides(cost, "penalty"):  # Any scaling then leaves the rows unscaled.
            return self._in_unit(cost.penalty(self._handed(params)[0], problem.total_weight))
        if not self.program.has_l2:
            return jnp.zeros((), self.program.dtype)
        model = self.program.model
        if self.program.as_sklearn and problem.scaling is not None and absorbs_scaling(model):
            converted = problem.scaling.to_user(model, params)
            unit = problem.cost_unit
            if self.program.uneven_targets and not self.as_given:
                # Each output's own weights are balanced as its loss is.
                unit = problem.output_units.max()
                factors = jnp.sqrt(unit / problem.output_units)[:, None]
                converted = model.map_ends(  # type: ignore[attr-defined]
                    converted,
                    lambda same: same,
                    lambda last: last._replace(weight=last.weight * factors),
                )
            return cost.penalty(converted, problem.total_weight) / unit
        if problem.x_map is not None:
            # In tiny units a square overflows, and 0 × inf is NaN.
            weight = times_map(params.weight, problem.x_map)
            params = params._replace(weight=jnp.where(jnp.any(cost.l2 > 0), weight, 0))
        penalty = cost.penalty(params, problem.total_weight)
        if self.program.unscaled and isinstance(model, Linear):
            return self._in_unit(penalty * problem.scaling.y_scale[0] ** 2)  # type: ignore[union-attr]
        return penalty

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
        batch = batch_of(held, rows, slots < n_held)
        if self.program.by_row:
            return self._mean_loss(params, batch)
        return self._unpadded_loss(params, batch, (slots < n_held).sum(), n_held // n_slices)

    def errors(self, params: Params) -> tuple[jax.Array, jax.Array]:
        """The largest and the mean absolute error on the training rows, in the user's units."""
        train = self.problem.train
        outputs, targets = self._outputs_and_targets(params, train)
        errors = jnp.abs(outputs - targets) * self.problem.error_unit[None, :]
        counted = (
            errors if train.weight is None else jnp.where(train.weight[:, None] > 0, errors, 0)
        )
        return counted.max(), weighted_mean(errors.mean(axis=1), train.weight)

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.problem.optimizer.value())

    @property
    def _cost(self) -> Any:
        return self.problem.cost.value()

    def _booked(self, params: Params, batch: Data, loss_sum: jax.Array) -> jax.Array:
        """The batch's summed loss as scikit-learn reports it."""
        if self.program.uneven_targets:
            losses = Objective(self.program, self.problem, as_given=True)._row_losses(params, batch)
            loss_sum = (losses if batch.weight is None else batch.weight * losses).sum()
        return loss_sum / self.program.n_outputs if type(self._cost) is SquaredError else loss_sum

    def _outputs_and_targets(self, params: Params, data: Data) -> tuple[jax.Array, jax.Array]:
        params, model = self._handed(params)
        outputs = outputs_of(model, params, data.x, data.h)
        return outputs, targets_like(outputs, data.y, model)

    def _row_losses(self, params: Params, data: Data) -> jax.Array:
        cost, data = self._cost, self._bounded(data)
        if self.program.uneven_targets:
            outputs, targets = self._outputs_and_targets(params, data)
            losses, units = cost.loss(outputs, targets), self.problem.output_units[None]
            if losses.shape != outputs.shape:  # A user's loss that has summed the outputs itself.
                losses, units = losses.reshape(len(outputs), -1), units.max()
            if self.as_given and not self.program.unscaled:
                losses = losses * units
            elif self.program.unscaled and not self.as_given:
                losses = losses / units
            return losses.sum(axis=1)
        if takes_whole_batches(cost):
            return self._in_unit(row_by_row(cost, *self._handed(params), data))
        return self._in_unit(cost.row_losses(*self._handed(params), data))

    def _mean_loss(self, params: Params, data: Data) -> jax.Array:
        if not self.program.by_row:
            return self._in_unit(self._cost.mean_loss(*self._handed(params), data))
        n_rows, units = len(data.x), count_units(params)
        if n_rows * units <= max(_MOST_ACTIVATIONS, data.x.size):
            return weighted_mean(self._row_losses(params, data), data.weight)
        size = max(_MOST_ACTIVATIONS // 16 // units, 1)

        @jax.checkpoint
        def piece(start: jax.Array) -> jax.Array:
            slots = start + jnp.arange(size, dtype=jnp.int32)
            batch = batch_of(data, jnp.minimum(slots, n_rows - 1), slots < n_rows)
            return (batch.weight * self._row_losses(params, batch)).sum()

        total = jax.lax.map(piece, jnp.arange(0, n_rows, size, dtype=jnp.int32)).sum()
        return total / (n_rows if data.weight is None else data.weight.sum())

    def _unpadded_loss(self, params: Params, batch: Data, n_real: Any, short: int) -> jax.Array:
        """The mean loss of a batch that is either full, or has `short` rows and then padding."""
        if not self.program.weighted:
            batch = replace(batch, weight=None)
        if short in (0, len(batch.x)):
            return self._mean_loss(params, batch)
        return jax.lax.cond(
            n_real == short,
            lambda: self._mean_loss(params, jax.tree.map(lambda field: field[:short], batch)),
            lambda: self._mean_loss(params, batch),
        )

    def _handed(self, params: Params) -> tuple[Params, Model]:
        """The parameters and the model that act on the stored rows."""
        model, problem = self.program.model, self.problem
        if self.program.unscaled and problem.scaling is not None:
            return in_user_units(model, problem.scaling, params)
        if self.program.deferred:
            return params._replace(weight=times_map(params.weight, problem.x_map)), model
        return params, model

    def _bounded(self, data: Data) -> Data:
        bounds = self.problem.bounds
        if bounds is None or self.as_given:
            return data
        return replace(data, x=jnp.clip(data.x, bounds[:1], bounds[1:]))

    def _in_unit(self, cost: jax.Array) -> jax.Array:
        return cost / self.problem.cost_unit if self.program.unscaled else cost


def count_units(params: Params) -> int:
    """Roughly the activations that one row takes."""
    return sum(weight.shape[0] for weight in weights_of(params)) or 1


def batch_of(data: Data, rows: jax.Array, is_real: jax.Array | None = None) -> Data:
    """`rows` of `data`, with weight 0 where they are only padding."""
    batch = jax.tree.map(lambda field: _take(field, rows), data)
    if is_real is None:
        return batch
    weight = jnp.where(is_real, 1 if batch.weight is None else batch.weight, 0)
    return Data(batch.x, batch.y, batch.h, weight.astype(batch.x.dtype))


def _take(field: jax.Array, rows: jax.Array) -> jax.Array:
    return field.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
