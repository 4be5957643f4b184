"""Compares two settings seed by seed, which takes out the luck that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxnn import require
from jaxnn.shapes import PerMember


@dataclass(frozen=True)
class Comparison:
    """The first setting's score less the second's, over the seeds.

    Attributes:
        difference: The mean.
        interval: Student's, for that mean, at `confidence`.
        p_value: Of the paired t-test, two-sided.
        pairs: The seeds that count.
        left_out: The others, for which a member diverged or had no score.
    """

    score: str
    difference: float
    interval: tuple[float, float]
    confidence: float
    p_value: float
    pairs: int
    left_out: int

    def __str__(self) -> str:
        low, high = self.interval
        note = f"; {self.left_out} more diverged or had no score" if self.left_out else ""
        return (
            f"{self.score}, first less second: {self.difference:+.4g} ({self.confidence:.0%} "
            f"interval {low:+.4g} to {high:+.4g}, p = {self.p_value:.2g}, {self.pairs} seeds{note})"
        )


def compared(
    score: str, seeds: Sequence[PerMember], scores: Sequence[PerMember], confidence: float
) -> Comparison:
    """The members of one seed, such as its folds, are not independent, so their mean counts."""
    from scipy import stats  # Late: it is slow to import.

    require.share("confidence", confidence)
    means, found = [], [np.unique(own, return_inverse=True) for own in seeds]
    if len(unpaired := np.setxor1d(found[0][0], found[1][0])):
        raise ValueError(f"both must have the same seeds, but only one has seed {unpaired[0]}")
    for (_, at), own in zip(found, scores, strict=True):
        means.append(np.bincount(at, own) / np.bincount(at))
    with np.errstate(invalid="ignore"):
        differences = means[0] - means[1]
    sound = differences[np.isfinite(differences)]
    if len(sound) < 2:
        raise ValueError(f"a comparison needs 2 seeds with both scores, got {len(sound)}")
    mean, error, law = sound.mean(), stats.sem(sound), stats.t(len(sound) - 1)
    half = law.ppf((1 + confidence) / 2) * error
    p_value = 2 * law.sf(abs(mean) / error) if error else float(mean == 0)
    interval = (float(mean - half), float(mean + half))
    counts = (len(sound), len(differences) - len(sound))
    return Comparison(score, float(mean), interval, confidence, float(p_value), *counts)
