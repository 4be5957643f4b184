"""How the numbers in the loop relate to the user's."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp

from jaxnn.costs import Cost
from jaxnn.data import Data
from jaxnn.models import Model, Params
from jaxnn.shapes import Array, Number, Scalar
from jaxnn.training.scaling.scaling import Scaling, map_weights
from jaxnn.training.scaling.stand_ins import in_user_units, scaled, with_outputs_scaled


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Units:
    """One member's. A field at None has no effect, and costs the loop nothing."""

    cost: Number  # A cost in the descent, times this, is the user's.
    gain: Number  # Likewise for `Reading.scaled_gain`,
    error: Array  # and for each output's error.
    loss_divisor: Array | None = None  # `()`, or `(outputs,)` to balance the outputs.
    bounds: Array | None = None  # `Scaling.bounds`, for the stored rows.
    scaling: Scaling | None = None  # If the rows are stored raw, and the parameters converted.
    outputs: Scaling | None = (
        None  # If only the inputs are stored scaled, and the outputs converted.
    )
    x_map: Array | None = None  # Puts a first layer's weights in the user's units, for the penalty;
    y_map: Array | None = None  # a last layer's, likewise;
    penalty_divisor: Number | None = None  # and that penalty back in the descent's.
    deferred: bool = field(default=False, metadata={"static": True})  # See `Scaling.deferred`.

    @property
    def balances_outputs(self) -> bool:
        return self.loss_divisor is not None and self.loss_divisor.ndim == 1

    def handed(self, model: Model, params: Params) -> tuple[Params, Model]:
        """The parameters and the model that act on the stored rows."""
        if self.scaling is not None:
            return in_user_units(model, self.scaling, params)
        if self.deferred:
            params = map_weights(model, params, self.x_map, None)
        return params, model if self.outputs is None else with_outputs_scaled(model, self.outputs)

    def bounded(self, data: Data) -> Data:
        if self.bounds is None:
            return data
        low, high = (bound.reshape(1, *data.x.shape[1:]) for bound in self.bounds)
        return replace(data, x=jnp.clip(data.x, low, high))

    def scaled(self, x: jax.Array) -> jax.Array:
        """Stored rows as the descent's own parameters take them."""
        return x if self.scaling is None else scaled(self.scaling, x)

    def of_loss(self, loss: jax.Array) -> jax.Array:
        """In the descent's units, from those of what was `handed` to the cost."""
        return loss if self.loss_divisor is None else loss / self.loss_divisor.max()

    def penalty(self, cost: Cost, model: Model, params: Params, total_weight: Number) -> Scalar:
        """The built-in one."""
        if self.x_map is not None:
            params = map_weights(model, params, self.x_map, self.y_map)
            # In tiny units a square overflows, and 0 × inf is NaN.
            is_used = jnp.any(cost.l2 > 0) | jnp.any(cost.l1 > 0)
            params = jax.tree.map(lambda leaf: jnp.where(is_used, leaf, 0), params)
        penalty = cost.penalty(params, total_weight)
        return penalty if self.penalty_divisor is None else penalty / self.penalty_divisor
