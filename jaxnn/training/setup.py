"""What a fit remembers of its problem."""

from dataclasses import dataclass

import optax

from jaxnn.costs import CostLike
from jaxnn.models import Linear, Model
from jaxnn.training.newton import newton
from jaxnn.training.recipe import Recipe
from jaxnn.training.scaling import Scaling

EDITION = 2


@dataclass(frozen=True, eq=False)
class Setup:
    """What a fit remembers of its problem. It holds no training rows."""

    model: Model
    cost: CostLike
    recipe: Recipe
    scaling: Scaling | None
    dtype: str
    n_inputs: int
    n_outputs: int
    flat: bool  # Whether y was flat.
    columns: tuple[str, ...] | None  # The names in x, and in y if it has several.
    target_columns: tuple[str, ...] | None
    fingerprint: int  # Of the data, to tell whether a resumed fit is on the same rows.
    steps_per_epoch: int
    interval: int  # Steps from one check to the next.
    origin: int = 0  # The step at which these rows were first seen.
    # These defaults describe a file of format 1, which lacks the fields.
    edition: int = 1  # Of the rules for the held-out rows, the scaling and the fingerprint.
    folded: bool = False  # The kept parameters are stored in the user's units, in float64.
    meaning: str = ""  # What the user's own code in the model and the cost computed.

    @property
    def promises_optimum(self) -> bool:
        """Whether `converged` says more than that a rule was met: so for Newton's method."""
        recipe = self.recipe
        return (
            isinstance(self.model, Linear)
            and getattr(recipe.optimizer, "factory", None) is newton
            and recipe.seeks_convergence
            and self.folded
            and self.steps_per_epoch == 1
            and not recipe.keeps_best
        )

    @property
    def is_stepwise(self) -> bool:
        """See `Program.stepwise`. scikit-learn measures a cost before its step, not after."""
        searches = getattr(self.recipe.optimizer, "factory", None) is optax.lbfgs
        checks_after = self.recipe.conventions == "jaxnn" or searches
        return self.steps_per_epoch == self.interval == 1 and checks_after

    @property
    def n_scaled_inputs(self) -> int:
        return self.n_inputs if self.scaling is None else self.scaling.x_map.shape[-1]
