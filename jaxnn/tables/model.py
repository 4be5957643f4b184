"""A model with its table's encoding: all that the estimators and the commands share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxnn import io, metrics, require
from jaxnn.data import Data
from jaxnn.models import MODULATED
from jaxnn.runtime.atomic import PathLike
from jaxnn.runtime.memory import row_chunks
from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables.auto.blend import Blend
from jaxnn.tables.auto.fitting import fit_blend
from jaxnn.tables.dataset import Dataset
from jaxnn.tables.plain import fit_plain
from jaxnn.tables.schema import Schema
from jaxnn.tables.settings import Settings
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population
from jaxnn.wording import counted

_PIECE = 16_384  # Rows, whose inputs are made at once.


@dataclass(frozen=True, eq=False)
class TableModel:
    """Its rows are a table's values, as `Schema.rows_of` gives them."""

    schema: Schema
    learner: Fit | Blend

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> tuple[TableModel, list[str]]:
        """And notes on what was decided. `settings` are `settled`."""
        schema = dataset.schema
        if settings.model == "auto":
            how = (settings.balanced, settings.seed, settings.progress)
            blend, notes = fit_blend(schema, dataset.training, *how)
            return cls(schema, blend), notes
        fit, notes = fit_plain(dataset, settings)
        named = replace(fit.problem, columns=tuple(schema.inputs))
        return cls(schema, replace(fit, problem=named)), notes

    @property
    def name(self) -> str:
        """As `Settings.model` has it."""
        if isinstance(self.learner, Blend):
            return "auto"
        if self.is_regression:
            return "logistic" if self.schema.classes else "linear"
        names = {kind: name for name, kind in MODULATED.items()}
        return names.get(type(self.learner.model), "mlp")

    @property
    def is_regression(self) -> bool:
        """A linear or a logistic one."""
        return isinstance(self.learner, Fit) and self.learner.problem.is_regression

    def outputs(self, rows: Data) -> PerRow | Matrix:
        """Predictions `(rows,)`, or probabilities `(rows, classes)`."""
        if isinstance(self.learner, Blend):
            return self.shaped(self.learner.predict(rows.x))
        pieces = (self.schema.encoded(rows.take(part)) for part in row_chunks(rows.x, _PIECE))
        outputs = [self.learner.predict(own.x, own.h, dtype="float64") for own in pieces]
        return self.shaped(np.concatenate(outputs))

    def cautions(self, rows: Data) -> list[str]:
        """About rows for which auto's numbers, and so its intervals, stop following the inputs."""
        if not isinstance(self.learner, Blend) or self.schema.classes:
            return []
        return [
            f"{self.schema.columns[at].name!r} has {counted(count, 'value')} far outside its "
            "training range. auto follows no trend so far, so those predictions may be well off."
            for at, count in self.learner.encoding.out_of_reach(rows.x).items()
        ]

    def shaped(self, outputs: PerRow | Matrix) -> PerRow | Matrix:
        return metrics.per_class(outputs) if self.schema.classes else outputs

    @property
    def has_intervals(self) -> bool:
        return isinstance(self.learner, Blend) and self.learner.errors is not None

    def intervals(self, predictions: PerRow, confidence: float) -> Matrix:
        """`(rows, 2)`: the ends between which so large a share of targets should fall."""
        if not self.has_intervals:
            raise ValueError("only the model auto gives intervals, and only for a regression")
        confidence = require.share("confidence", confidence)
        return self.learner.errors.around(predictions, confidence)  # type: ignore[union-attr]

    def save(self, path: PathLike, **notes: Any) -> None:
        notes |= self.schema.to_notes()
        if isinstance(self.learner, Blend):
            notes["auto"] = self.learner.to_notes()
            io.save(Population.of(self.learner.fits), path, notes=notes)
            return
        problem = self.learner.problem
        if isinstance(problem.recipe.validation, Data):  # A model file holds none of the rows.
            problem = replace(problem, recipe=replace(problem.recipe, validation=None))
        io.save(replace(self.learner, problem=problem), path, notes=notes)

    @classmethod
    def restored(cls, result: Any, notes: Any, path: PathLike) -> TableModel:
        """From what `io.load_with_notes` gives."""
        schema = Schema.from_notes(notes, path)
        if "auto" not in notes:
            return cls(schema, result)
        try:
            return cls(schema, Blend.restored(result, **notes["auto"]))
        except (TypeError, LookupError, ArithmeticError) as error:
            raise ValueError(f"cannot load {path}: it is damaged ({error!r})") from None
