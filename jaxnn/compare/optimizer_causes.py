"""Finds the changes to Keras's optimizer after which it takes jaxnn's steps."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxnn.compare.gaps import TRAJECTORY_SLACK, moved, relative_gap, step_floor
from jaxnn.compare.keras_probe import KerasProbe
from jaxnn.data import Data
from jaxnn.models import Params
from jaxnn.runtime.signatures import signature_of
from jaxnn.training.recipe.optimizer import Optimizer, OptimizerLike

_MOST_CAUSES = 3
_OPTAX_EPSILON = 1e-8
_OPTAX_NAMES = {
    "momentum": "momentum",
    "nesterov": "nesterov",
    "weight_decay": "weight_decay",
    "beta_1": "b1",
    "beta_2": "b2",
    "rho": "decay",
    "centered": "centered",
}
_CAN_BE_OFF = (
    *("clipnorm", "global_clipnorm", "clipvalue", "weight_decay", "gradient_accumulation_steps"),
    *("use_ema", "amsgrad", "centered", "nesterov", "momentum"),
)


class _Correction(NamedTuple):
    setting: str  # Of Keras's optimizer.
    value: Any  # For "epsilon" it is Optax's, which Keras's can only match step by step.
    cause: str


_EXACT = _Correction(
    "exact", True, "Keras rounds its optimizer's settings, such as momentum, to float32."
)


@dataclass(frozen=True)
class Replay:
    """Runs Keras again from `start`, against jaxnn's weights after some of the steps."""

    keras: KerasProbe
    batch_of: Callable[[int], Data]
    start: Params
    ours: Mapping[int, Params]
    tolerance: float

    def agrees(self, corrections: Sequence[_Correction]) -> bool:
        keras, start = self.keras, self.start
        changes = {each.setting: each.value for each in corrections}
        is_exact = changes.pop(_EXACT.setting, False)
        keras.params, optimizer = start, keras.fresh_optimizer(**changes)
        if is_exact:  # Keras casts a Python float by way of float32, but not a NumPy one.
            settings = vars(optimizer)
            settings.update({k: np.float64(v) for k, v in settings.items() if type(v) is float})
        floor = step_floor(start, keras.dtype, self.tolerance)
        for step in range(max(self.ours) + 1):
            if "epsilon" in changes:
                correction = math.sqrt(1 - optimizer.beta_2 ** (step + 1))
                optimizer.epsilon = changes["epsilon"] * correction
            keras.step_with(optimizer, self.batch_of(step))
            if step in self.ours:
                # Against the distance moved: beside the weights, any small steps look alike.
                gap = relative_gap(moved(self.ours[step], start), moved(keras.params, start), floor)
                if gap > self.tolerance * (TRAJECTORY_SLACK if step else 1):
                    return False
        return True


def explain_steps(replay: Replay, optimizer: OptimizerLike, first_ratio: float) -> str:
    """The fewest causes that account for the steps; empty if no known ones do.

    `optimizer` is jaxnn's, and Keras's first step was about `first_ratio` times as long as its.
    """
    corrections = list(_corrections(replay.keras, _settings_of(optimizer), first_ratio))
    # The empty set is first: if that agrees, the cause lies outside the optimizer.
    for count in range(_MOST_CAUSES + 1):
        for chosen in itertools.combinations(corrections, count):
            if len({each.setting for each in chosen}) == count and replay.agrees(chosen):
                return " ".join(each.cause for each in chosen)
    return ""


def _settings_of(optimizer: OptimizerLike) -> dict[str, Any]:
    """With its factory's defaults. A ready-made Optax optimizer shows none."""
    if not isinstance(optimizer, Optimizer):
        return {}
    bound = signature_of(optimizer.factory).bind(**optimizer.arguments)
    bound.apply_defaults()
    return {k: v for k, v in bound.arguments.items() if v is None or isinstance(v, int | float)}


def _corrections(
    keras: KerasProbe, ours: Mapping[str, Any], first_ratio: float
) -> Iterator[_Correction]:
    """All that is worth a try. A rate comes last, since over one step it can mimic the others."""
    theirs = keras.optimizer
    for name in dict.fromkeys((*_CAN_BE_OFF, *_OPTAX_NAMES)):
        if not hasattr(theirs, name):
            continue
        value, wanted = getattr(theirs, name), ours.get(_OPTAX_NAMES.get(name, ""))
        if wanted and wanted != value:
            cause = f"Keras's optimizer has {name}={value}, and jaxnn's {wanted}."
            yield _Correction(name, wanted, cause)
        elif value and not wanted and name in _CAN_BE_OFF:
            off = 0.0 if name == "momentum" else None
            yield _Correction(name, off, f"Only Keras's optimizer has {name}={value}.")
    if not ours and not getattr(theirs, "nesterov", True):
        yield _Correction("nesterov", True, "Only jaxnn's optimizer has Nesterov momentum.")
    if hasattr(theirs, "beta_2") and hasattr(theirs, "epsilon"):
        yield from _epsilons(theirs, ours)
    if keras.dtype == "float64":
        yield _EXACT
    yield from _rates(keras.learning_rate, ours.get("learning_rate"), first_ratio)


def _epsilons(theirs: Any, ours: Mapping[str, Any]) -> Iterator[_Correction]:
    acts_like = theirs.epsilon / math.sqrt(1 - theirs.beta_2)
    cause = (
        "Adam's epsilon: Keras adds it before the bias correction and Optax after, so on the first "
        f"step Keras's {theirs.epsilon:g} acts like {acts_like:.3g} in Optax. "
        "Make both tiny to compare the rest."
    )
    candidates = [ours["eps"]] if "eps" in ours else [_OPTAX_EPSILON, theirs.epsilon]
    for epsilon in candidates:
        yield _Correction("epsilon", epsilon, cause)


def _rates(theirs: Any, ours: float | None, first_ratio: float) -> Iterator[_Correction]:
    if callable(theirs):
        if ours:
            cause = "Only Keras's learning rate follows a schedule."
            yield _Correction("learning_rate", float(ours), cause)
        return
    rates = [ours] if ours else []
    if ours is None and np.isfinite(first_ratio) and first_ratio > 0:
        estimate = theirs / first_ratio
        rates = [float(f"{estimate:.2g}"), estimate]  # Other causes blur it, and rates are round.
    for rate in rates:
        if rate and theirs and not math.isclose(rate, theirs, rel_tol=1e-7):
            cause = (
                f"Keras's step is {theirs / rate:.4g} times jaxnn's throughout: "
                "the learning rates differ."
            )
            yield _Correction("learning_rate", float(rate), cause)
