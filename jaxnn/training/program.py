"""What the compiled loop takes and gives.

`Program` is static: a new one compiles. Everything else is traced, so rates, penalties,
tolerances, step counts and seeds change for free.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jaxnn.data import Data
from jaxnn.models import Model, Params
from jaxnn.training.optimizer import TracedCall
from jaxnn.training.order import Cycle
from jaxnn.training.scaling import Scaling
from jaxnn.training.traced import Traced


@dataclass(frozen=True)
class Program:
    """Whatever shapes the compiled code, beyond the shapes of its arguments."""

    model: Model = field(compare=False)
    built_in: Model | None  # The model again, if its equality can be trusted.
    meaning: Hashable  # Of all the user's code in it, or None if there is none. See `identity`.
    dtype: str
    n_inputs: int  # As the parameters see them, after any whitening.
    n_outputs: int
    n_rows: int
    batch_size: int
    shuffle: str
    stride: int
    keep_best: bool
    watched: bool  # A rule, validation or `keep_best` acts at every check.
    exact: bool  # Checks measure the training cost afresh, not as the batches' running mean.
    stepwise: bool  # Full batch with a check at every step, whose gradient the next step uses.
    slices: int
    reshuffle: bool
    deferred: bool  # See `Scaling.deferred`.
    unscaled: bool  # The rows are stored as given, and the parameters are converted to meet them.
    reads_errors: bool  # A rule compares the outputs with the targets.
    as_sklearn: bool  # See `Recipe.conventions`.
    has_l2: bool  # False only where the books would otherwise cost a pass over the weights.
    weighted: bool
    by_row: bool  # The cost is a mean over rows, so rows can be weighted and padded.
    uneven_targets: bool  # Each output is scaled apart, so the descent's cost has no unit.

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.n_rows // self.batch_size)


class Layout(NamedTuple):
    """How a block's members lie in its arrays. Static, like `Program`."""

    width: int  # Members. With one there is no member axis, and no `vmap`.
    axes: tuple[int | None, ...]  # Per leaf of the `Problem`: its member axis, or None if shared.
    shared_seed: bool
    on_cpu: bool


class Problem(NamedTuple):
    """One member's data and numbers."""

    train: Data  # Row weights have a mean of 1.
    validation: Data | None
    cycle: Cycle | None
    total_weight: Any
    x_map: Any  # For a scaled regression, whose penalty is in the user's units. Else None.
    scaling: Scaling | None  # For a program that converts its parameters to the user's units.
    bounds: Any  # `Scaling.bounds`, for one that is not.
    margin: Any  # `Validation.margin`.
    least_start: Any  # A starting cost below this is no measure of the problem's size.
    error_unit: Any  # Turn errors and costs of scaled targets back into the user's units.
    cost_unit: Any
    output_units: Any  # In its place, where the targets are uneven.
    cost: Traced
    optimizer: TracedCall
    stop: tuple[Traced, ...]


class Clock(NamedTuple):
    """The step counts that all members of a block share."""

    step: Any  # Steps done.
    checked: Any  # The step of the last check, or -1 before the first.
    until: Any  # Where this stretch ends.
    total: Any  # Where the run ends.
    interval: Any  # Steps from one check to the next.
    origin: Any  # The step at which epochs start counting.
    dense: Any  # How many checks the history records before it starts to thin out.


class State(NamedTuple):
    """All that one member carries from step to step, and so all that an exact resume needs."""

    params: Params
    optimizer: Any
    gradient: Params | None  # At `params`, in a stepwise program.
    objective: Any  # At the last check, in the descent's units.
    loss_sum: Any  # Of the rows since the last check.
    best: Params | None
    best_score: Any
    checks_without_gain: Any
    start_cost: Any  # Its size, by which to judge divergence. Infinite until it is measured.
    status: Any
    steps: Any


class Log(NamedTuple):
    """The history that one stretch adds. Its first `size` entries are filled."""

    size: Any
    steps: Any
    cost: Any
    validation_cost: Any


class Report(NamedTuple):
    """One member's result, in the user's units but for `params`."""

    params: Params  # The kept ones.
    cost: Any
    validation_cost: Any
    last_cost: Any
    last_validation_cost: Any
