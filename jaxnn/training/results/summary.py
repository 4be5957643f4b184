"""Donald Tveter's figures for repeated trials, with a median and a confidence interval."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from jaxnn import require


@dataclass(frozen=True)
class Summary:
    """How often a method succeeds, and how fast. An iteration is one pass over the rows.

    Attributes:
        successes, failures: How many members succeeded, and how many did not.
        success_rate: NaN, like its interval, if no member had a rule that it could succeed by.
        success_interval: Wilson's interval for the success rate, at `confidence`.
        mean_iterations: Over the successes, like the next two; NaN if there are none.
        std_iterations: The population standard deviation.
        median_iterations: The median.
        seconds: Wall-clock time, shared among members by their steps.
    """

    successes: int
    failures: int
    success_rate: float
    success_interval: tuple[float, float]
    confidence: float
    mean_iterations: float
    std_iterations: float
    median_iterations: float
    seconds: float

    @property
    def seconds_per_success(self) -> float:
        """The time for each success; or for each failure, if none succeeded."""
        return self.seconds / (self.successes or self.failures or math.nan)

    def __str__(self) -> str:
        if math.isnan(self.success_rate):
            return (
                "No success rate: the recipe has no stop rule to succeed by. "
                f"Give it one, or pass a mask as success=.\nseconds: {self.seconds:.3g}"
            )
        low, high = self.success_interval
        lines = [
            f"successes: {self.successes}, failures: {self.failures}",
            f"success rate: {self.success_rate:.1%} "
            f"({self.confidence:.0%} interval {low:.1%} to {high:.1%})",
        ]
        if self.successes:
            lines.append(
                f"iterations to succeed: {self.mean_iterations:.2f} ± {self.std_iterations:.2f}, "
                f"median {self.median_iterations:g}"
            )
        each = "success" if self.successes else "failure"
        return "\n".join([*lines, f"seconds per {each}: {self.seconds_per_success:.3g}"])


def summarise(
    success: np.ndarray, iterations: np.ndarray, seconds: float, confidence: float = 0.95
) -> Summary:
    require.share("confidence", confidence)
    tries, successes = len(success), int(success.sum())
    if not tries:
        nan = math.nan
        return Summary(0, 0, nan, (nan, nan), confidence, nan, nan, nan, float(seconds))
    rate, z = successes / tries, NormalDist().inv_cdf((1 + confidence) / 2)
    centre, shrink = rate + z**2 / (2 * tries), 1 + z**2 / tries
    half = z * math.sqrt(rate * (1 - rate) / tries + z**2 / (4 * tries**2))
    interval = (max((centre - half) / shrink, 0.0), min((centre + half) / shrink, 1.0))
    won = iterations[success] if successes else np.array([np.nan])
    spread = (float(won.mean()), float(won.std()), float(np.median(won)))
    return Summary(
        successes, tries - successes, rate, interval, confidence, *spread, float(seconds)
    )
