"""`resume`."""

from jaxnn import require
from jaxnn.costs import CostLike
from jaxnn.data import Data
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.results.fit import Fit
from jaxnn.training.resume import More, resume_fit


def resume(
    fit: Fit,
    data: Data,
    *,
    steps: int | None = None,
    epochs: int | None = None,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    progress: bool | None = None,
) -> Fit:
    """Continue `fit` for more `steps` or `epochs`."""
    require.instance("fit", fit, Fit)
    return resume_fit(fit, More(data, steps, epochs, cost, recipe), progress)
