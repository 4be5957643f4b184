"""A population's members as one predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.data import count_rows

if TYPE_CHECKING:
    from jaxnn.training.results.population import Population


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Predicts the mean of its members' outputs."""

    members: "Population"

    def predict(self, x: Any, h: ArrayLike | None = None) -> np.ndarray:
        """The mean of the members' outputs, in the shape of `Fit.predict`."""
        return self._mean(lambda outputs: outputs, x, h)

    def spread(self, x: Any, h: ArrayLike | None = None) -> np.ndarray:
        """The standard deviation of the members' outputs about `predict`, in its shape."""
        mean = self.predict(x, h)
        return np.sqrt(self._mean(lambda outputs: (outputs - mean) ** 2, x, h))

    def _mean(self, of: Callable[[np.ndarray], np.ndarray], x: Any, h: ArrayLike | None) -> Any:
        # A few members at a time, so that memory does not grow with members times rows.
        size = max((1 << 22) // max(count_rows(x), 1), 1)
        parts = (self.members[start : start + size] for start in range(0, len(self.members), size))
        total = sum(of(part.predict(x, h)).sum(axis=0, dtype=float) for part in parts)
        return total / len(self.members)
