"""What the loop takes. A new `Spec` compiles; `Inputs` are traced, and so change for free."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax

from jaxnn.data import Data
from jaxnn.models import Params
from jaxnn.models.sizes import Signature
from jaxnn.runtime.meaning import Keyed
from jaxnn.shapes import Array, Count, Number
from jaxnn.training.loop.clock import Clock
from jaxnn.training.loop.order import Cycle
from jaxnn.training.loop.state import Named
from jaxnn.training.recipe.setting import Setting
from jaxnn.training.scaling.scaling import Scaling
from jaxnn.training.scaling.units import Units


@dataclass(frozen=True)
class Spec:
    """Whatever shapes the compiled program, beyond the structure and shapes of its arguments."""

    model: Keyed  # Without a key if the user wrote any of it.
    meaning: str  # What all code of the user's computes; empty if there is none.
    dtype: str
    signature: Signature  # As the parameters see the inputs, after any whitening and padding.
    activations: int  # Roughly, for one row.
    n_rows: int  # As stored, with any padding.
    n_held: int
    batch_size: int
    shuffle: str
    stride: int
    padded: bool  # `Inputs` has the true counts of rows.
    keep_best: bool
    every_check: bool  # Something acts at each check. Else only those that are logged are made.
    exact: bool  # Checks measure the training cost afresh, not as the batches' running mean.
    stepwise: bool  # Full batch with a check at every step, whose gradient the next step uses.
    searches: bool  # The optimizer leaves that gradient in its state.
    slices: int
    reshuffle: bool
    has_penalty: bool  # False only where the books would otherwise cost a pass over the weights.
    has_l1: bool
    weighted: bool
    by_row: bool  # The cost is a mean over rows, so rows can be weighted and padded.
    training_mode: bool  # Steps use another model than checks do, and may move its state.
    mixes_rows: bool  # That model may look across its batch, which must then hold no padding.
    width: int = 1  # Members. With one there is no member axis, and no `vmap`.
    axes: tuple[int | None, ...] = ()  # Per leaf of `Inputs`: its member axis, or None if shared.
    on_cpu: bool = True

    @property
    def is_full_batch(self) -> bool:
        return self.batch_size == self.n_rows


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Watching:
    """A watch as the loop takes it. It has its own rows, so it changes nothing in the descent."""

    period: Count  # Steps from one point to the next.
    scaling: Scaling | None  # From the descent's parameters to the user's.
    rows: Data | None  # In the user's units, without padding.
    function: Keyed = field(metadata={"static": True})


class Inputs(NamedTuple):
    """One member's rows and numbers."""

    seed: Array  # First, for `assemble`.
    cost: Setting
    optimizer: Setting
    stop: tuple[Setting, ...]
    units: Units
    as_given: Units | None  # If they differ: far values stay far, and each output in its own units.
    total_weight: Number
    margin: Number | None  # `Validation.margin`.
    booked_share: Number | None  # Of a batch's loss, where the history is kept as scikit-learn's.
    n_rows: Count | None  # Before any padding; None if there can be none.
    n_held: Count | None
    least_start: Number = 1.0  # A starting cost below this is no measure of the problem's size.
    train: Data = None  # type: ignore[assignment]  # Row weights have a mean of 1.
    validation: Data | None = None
    cycle: Cycle | None = None
    watches: tuple[Watching, ...] = ()


class Block(NamedTuple):
    """The members that run side by side in one compiled program."""

    spec: Spec
    inputs: Inputs
    clock: Clock
    init: Params | None = None
    carried: Named | None = None  # What a resumed block takes over of an earlier state.
