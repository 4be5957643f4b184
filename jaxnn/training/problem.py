"""What is to be fitted, as the host has settled it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxnn import require
from jaxnn.costs import CostLike
from jaxnn.data import Data, flattened
from jaxnn.models import Linear, Model, Params, is_built_in, is_dense
from jaxnn.models.sizes import Signature, count_params, param_shapes
from jaxnn.models.state import has_training_mode
from jaxnn.ownership import is_stock
from jaxnn.shapes import Matrix, RowNumbers
from jaxnn.sparse import as_csr, dense
from jaxnn.training.loop.spec import Spec
from jaxnn.training.recipe.optimizer import is_stock_call, searches
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.watch import Watch
from jaxnn.training.scaling.scaling import Scaling

EDITION = 2
_ABSENT: Any = None
_UNSAVED = {"saved": False}


@dataclass(frozen=True, eq=False)
class Rows:
    """The user's own arrays, and which of their rows serve for what. None stands for all."""

    data: Data
    train_at: RowNumbers | None = None
    held_from: Data | None = None  # `data` again, or validation rows of the user's.
    held_at: RowNumbers | None = None
    watched: dict[str, Data] = field(default_factory=dict)  # For watches with rows of their own.

    @property
    def train(self) -> Data:
        return self.data if self.train_at is None else self.data.take(self.train_at)

    @property
    def n_train(self) -> int:
        return len(self.data.x if self.train_at is None else self.train_at)

    @property
    def n_held(self) -> int:
        if self.held_from is None:
            return 0
        return len(self.held_from.x if self.held_at is None else self.held_at)

    @property
    def held(self) -> Data | None:
        return self.held_from if self.held_at is None else self.data.take(self.held_at)


@dataclass(frozen=True, eq=False)
class Problem:
    """A `Fit` and its file remember all but the last few fields."""

    model: Model
    cost: CostLike
    recipe: Recipe
    n_inputs: int  # The values in a row of x.
    n_outputs: int
    flat: bool  # Whether y was flat.
    columns: tuple[str, ...] | None  # The names in x, and in y if it has several.
    target_columns: tuple[str, ...] | None
    fingerprint: int  # Of the data, to tell whether a resumed fit is on the same rows.
    edition: int  # Of the rules for the held-out rows, the scaling and the fingerprint.
    scaling: Scaling | None = None
    dtype: str = _ABSENT
    folded: bool = False  # The kept parameters are stored in the user's units, in float64.
    steps_per_epoch: int = _ABSENT
    interval: int = _ABSENT  # Steps from one check to the next.
    origin: int = 0  # The step at which these rows were first seen.
    epochs_before: float = 0.0  # Those done by then.
    small_width: int | None = None  # A small regression's scaled inputs, with any padding.
    meaning: str = ""  # What the user's own code in the model and the cost computed.
    row_shape: tuple[int, ...] | None = None  # Of a row of x, if that is not `(n_inputs,)`.
    integers: str | None = None  # The type of x, if the model gets it as integers.
    sparse: bool = False  # The rows stay sparse.
    n_asked: int | None = None  # The outputs that the model was started for, if it gives others.
    activations: int = 1  # Roughly, for one row.
    n_rows: int | None = None  # The training rows of a weight above 0.
    watches: dict[str, Any] = field(default_factory=dict)  # None where a file lacks the function.
    layouts: tuple[Any, ...] = ()  # The pytree that each gives, with a number for each leaf.

    rows: Rows = field(default=_ABSENT, metadata=_UNSAVED)
    # In the descent's coordinates. A first axis has one start, or one for each seed.
    init: Params | None = field(default=_ABSENT, metadata=_UNSAVED)
    total_steps: int = field(default=_ABSENT, metadata=_UNSAVED)
    spec: Spec = field(default=_ABSENT, metadata=_UNSAVED)
    # A regression that differs only in row weights and l1, and whose scaling serves this one too.
    family: Problem | None = field(default=None, metadata=_UNSAVED)
    condensed: Data | None = field(default=None, metadata=_UNSAVED)  # What the loop reads instead.
    watched_bytes: int = field(default=0, metadata=_UNSAVED)  # At most, for one member.
    watched_shapes: dict[str, list[Any]] = field(default_factory=dict, metadata=_UNSAVED)

    def remembered(self) -> Problem:
        return require.with_fields(
            self, **dict.fromkeys(("rows", "init", "total_steps", "spec", "family", "condensed"))
        )

    @property
    def first_start(self) -> Params:
        return jax.tree.map(lambda leaf: leaf[0], self.init)

    @property
    def is_regression(self) -> bool:
        return isinstance(self.model, Linear)

    @cached_property
    def predicts_on_host(self) -> bool:
        return self.is_regression and is_built_in(self.model) and self.folded

    @cached_property
    def has_stock_cost(self) -> bool:
        """Whether the model and the cost hold none of the user's code."""
        return is_built_in(self.model) and is_stock(type(self.cost))

    @cached_property
    def is_stock(self) -> bool:
        """Whether the optimizer, the rules and the watches hold none either."""
        return (
            self.has_stock_cost
            and is_stock_call(self.recipe.optimizer)
            and all(is_stock(type(rule)) for rule in self.recipe.rules)
            and all(watch.is_ready_made for watch in self.watches.values())
        )

    def period_of(self, watch: Watch) -> int:
        """The steps between two of its points."""
        steps = {"checks": self.interval, "epochs": self.steps_per_epoch, "steps": 1}[watch.unit]
        return min(watch.every * steps, require.INT32_MAX)

    @property
    def is_stepwise(self) -> bool:
        """See `Spec.stepwise`."""
        return self.checks_each_step and not has_training_mode(self.model)

    @property
    def checks_each_step(self) -> bool:
        """On a full batch. scikit-learn measures a cost before its step, not after."""
        checks_after = self.recipe.conventions == "jaxnn" or searches(self.recipe.optimizer)
        return self.steps_per_epoch == self.interval == 1 and checks_after

    @property
    def mixes_rows(self) -> bool:
        """See `Spec.mixes_rows`."""
        return has_training_mode(self.model) and not is_built_in(self.model)

    @property
    def n_scaled_inputs(self) -> int:
        return self.n_inputs if self.scaling is None else self.scaling.n_scaled

    @cached_property
    def kept_signature(self) -> Signature:
        """That of the kept parameters."""
        return self.signature(self.n_inputs if self.folded else self.n_scaled_inputs)

    @property
    def padded_inputs(self) -> int:
        """The inputs that a penalty sees, with as much padding as the scaled inputs have."""
        return self.n_scaled_inputs if self.sparse else max(self.n_inputs, self.small_width or 0)

    def as_table(self, x: np.ndarray, name: str) -> Matrix:
        """Further rows `(rows, ...)`, flattened. They must have the shape that the first had."""
        wanted = self.row_shape or (self.n_inputs,)
        if x.shape[1:] == wanted or (x.shape[1:] == (self.n_inputs,) and is_dense(self.model)):
            return flattened(x)
        needs = (
            f"an axis of rows, each of shape {wanted}"
            if self.row_shape
            else f"{self.n_inputs} columns"
        )
        if x.shape in (wanted, (*wanted, 1)):
            raise ValueError(f"{name} must have {needs}, got shape {wanted}; pass one row as [row]")
        raise ValueError(f"{name} must have {needs}, got shape {x.shape}")

    def in_its_form(self, table: Matrix) -> Matrix:
        """Sparse or dense, as the first rows were."""
        return as_csr(table) if self.sparse else dense(table)

    def signature(self, n_inputs: int) -> Signature:
        """`n_inputs` are those that dense layers see."""
        is_flat = self.row_shape is None or is_dense(self.model)
        row: Any = (n_inputs,) if is_flat else self.row_shape
        return Signature(row, self.n_asked or self.n_outputs, self.integers)

    @cached_property
    def shapes(self) -> Params:
        """Of the parameters, in the descent's coordinates."""
        return param_shapes(self.model, self.signature(self.n_scaled_inputs))

    @cached_property
    def n_params(self) -> int:
        return count_params(self.shapes)
