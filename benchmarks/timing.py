"""A job, and how one side of it is timed."""

import resource
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits


class NotInstalled(Exception):
    """A peer is missing, and its row reads "not run"."""


@dataclass(frozen=True)
class Run:
    """`call` is what is timed. `quality` turns its result into a figure that all sides share."""

    call: Callable
    quality: Callable
    share: float = 1.0  # Of the job's work, for a peer that would take hours over all of it.


@dataclass(frozen=True)
class Job:
    """Each of `sides` turns what `data()` gives into a `Run`. Ours are named "jaxnn..."."""

    title: str
    data: Callable
    sides: dict = field(default_factory=dict)
    quality: str = ""
    tolerance: float = 0.0  # How far a peer's quality may be from jaxnn's.
    target: float | None = None
    against: str | tuple = (
        ""  # How the names of the target's peers begin. By default it counts all.
    )

    def time(self, side):
        warnings.simplefilter("ignore")  # Peers that are stopped at a set epoch warn of it.
        data = self.data()
        try:
            run = self.sides[side](*data)
        except NotInstalled as reason:
            return {"not_run": str(reason)}
        before = _peak_megabytes()
        first, result = _clock(run.call)
        growth = _peak_megabytes() - before
        later = _median_time(run.call, first)
        if (
            side.startswith("scikit-learn") and later < 1.5
        ):  # Small products are faster on one thread.
            with threadpool_limits(1):
                later = min(later, _median_time(run.call, first))
        times = {"first": first / run.share, "later": later / run.share}
        return {**times, "quality": float(run.quality(result)), "megabytes": growth}


def _clock(call):
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def _median_time(call, first):
    """At least three calls, or one if they are long, and then as many as fit in a second."""
    times = [_clock(call)[0] for _ in range(3 if first < 3 else 1)]
    while sum(times) < 1:
        times.append(_clock(call)[0])
    return statistics.median(times)


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
