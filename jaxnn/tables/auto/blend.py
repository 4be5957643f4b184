"""A fitted auto model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, cast

import numpy as np

from jaxnn.data import as_columns
from jaxnn.models.binned import BinnedMLP, centred_features
from jaxnn.models.layers import squash
from jaxnn.runtime.memory import for_each_chunk, row_chunks
from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables.auto.effects import Effects
from jaxnn.tables.auto.encoding import Encoding
from jaxnn.tables.auto.intervals import Errors
from jaxnn.tables.auto.logarithms import LogScale
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population

_PIECE, _CACHED_ROWS = 4096, 512


@dataclass(frozen=True, eq=False)
class Blend:
    """Its logits are `shift + scale * Σ weight * (a kind's mean logits - base)`.

    The kinds are the regression, and then each habit's networks.
    """

    effects: Effects
    encoding: Encoding
    regression: Fit
    networks: Sequence[Sequence[Fit]]
    logs: Sequence[LogScale | None]  # For each habit, any that its networks learned on.
    weights: np.ndarray
    base: np.ndarray  # `(outputs,)`: the logits of a model without inputs.
    shift: np.ndarray
    scale: float
    errors: Errors | None  # A regression's.

    def predict(self, values: Matrix, weights: Sequence[float] | None = None) -> PerRow | Matrix:
        """In the shape of `Fit.predict`."""
        logits = np.zeros((len(values), len(self.base)))
        of_regression, *of_networks = self.weights if weights is None else weights

        def fill(rows: slice) -> None:
            own = np.hstack([values[rows], self.effects.of(values[rows])])
            plain = self.regression.logits(self.encoding.for_regression(own))
            logits[rows] = of_regression * (as_columns(plain) - self.base)
            if not any(of_networks):
                return
            x = self.encoding.for_networks(own)
            for weight, fits, log in zip(of_networks, self.networks, self.logs, strict=True):
                if weight:
                    mean = logits_of(fits, x).mean(axis=0)
                    mean = (log.targets(mean) - self.shift) / self.scale if log else mean
                    logits[rows] += weight * (mean - self.base)

        for_each_chunk(fill, values, _PIECE)
        with np.errstate(over="ignore"):
            outputs = squash(self.output, self.shift + self.scale * logits)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def regression_alone(self, values: Matrix) -> PerRow | Matrix:
        return self.predict(values, [1.0] + [0.0] * len(self.networks))

    @property
    def output(self) -> str:
        return self.networks[0][0].model.output  # type: ignore[attr-defined]

    @property
    def fits(self) -> list[Fit]:
        return [self.regression, *(fit for fits in self.networks for fit in fits)]

    def to_notes(self) -> dict[str, Any]:
        """All but the `fits`."""
        parts = {name: getattr(self, name) for name in ("effects", "encoding", "errors")}
        numbers = {name: getattr(self, name) for name in ("weights", "base", "shift", "scale")}
        numbers["logs"] = [log and asdict(log) for log in self.logs]
        return {name: part and asdict(part) for name, part in parts.items()} | numbers

    @classmethod
    def restored(
        cls, fits: Population, effects: Any, encoding: Any, errors: Any, logs: Any, **numbers: Any
    ) -> Blend:
        regression, *networks = fits
        folds = len(networks) // (len(numbers["weights"]) - 1)
        return cls(
            Effects(**effects),
            Encoding.restored(**encoding),
            regression,
            [networks[start : start + folds] for start in range(0, len(networks), folds)],
            [log and LogScale(**log) for log in logs],
            errors=errors and Errors(**errors),
            **numbers,
        )


def logits_of(networks: Sequence[Fit], x: Matrix) -> np.ndarray:
    """`(networks, rows, outputs)`, for networks with the same bins.

    In float32, a row's last digit would depend on how many others came with it.
    """
    model, members = cast(BinnedMLP, networks[0].model), [fit.params for fit in networks]
    logits = np.empty((len(members), len(x), networks[0].problem.n_outputs))
    for rows in row_chunks(x, _CACHED_ROWS):
        features = centred_features(members[0].bins, x[rows].astype(float))
        logits[:, rows] = [model.from_features(params, features) for params in members]
    return logits
