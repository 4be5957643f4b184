"""Repeated trials towards a goal, after Donald Tveter's Backprop."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optax

from jaxnn import checks
from jaxnn.costs import CostLike
from jaxnn.data import Data, checked
from jaxnn.io.atomic import PathLike, write_atomically
from jaxnn.io.saving import save
from jaxnn.models import Model, Network
from jaxnn.population.fitting import MAX_MEMBERS, fit_many
from jaxnn.population.results import GROUP, Population
from jaxnn.population.summary import Summary, summarise
from jaxnn.training.fitting import resume
from jaxnn.training.optimizer import Optimizer
from jaxnn.training.recipe import Recipe
from jaxnn.training.result import Fit
from jaxnn.training.status import Status
from jaxnn.training.stopping import MaxError, MeanError, StopRule
from jaxnn.training.task import prepare

_REPORT_VERSION = 1
_REPORT_NAME = "report.json"


@dataclass(frozen=True)
class Try:
    """One network's line in the report, measured on its training rows.

    A row is right if all its outputs are within the tolerance. `error` is the mean absolute one.
    """

    seed: int
    iterations: int
    percent_right: float
    error: float
    success: bool


@dataclass(frozen=True)
class TrialReport:
    """The tries in order. Printing it gives a line for each, then their statistics."""

    tries: tuple[Try, ...]
    seconds: float

    def summary(self) -> Summary:
        success = np.array([each.success for each in self.tries])
        return summarise(success, np.array([each.iterations for each in self.tries]), self.seconds)

    def __str__(self) -> str:
        lines = [f"{'try':>5} {'seed':>10} {'iterations':>10} {'right':>8} {'error':>9}"]
        lines += [
            f"{number:>5} {each.seed:>10} {each.iterations:>10} {each.percent_right:>7.2f}% "
            f"{each.error:>9.5f}  {'success' if each.success else 'failure'}"
            for number, each in enumerate(self.tries, 1)
        ]
        return "\n".join([*lines, "", str(self.summary())])

    @classmethod
    def load(cls, folder: PathLike) -> "TrialReport":
        """The report that `Trials.save` left in `folder`."""
        path = Path(folder) / _REPORT_NAME
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] != _REPORT_VERSION:
                raise ValueError(f"its format version is {stored['format_version']}")
            report = cls(tuple(Try(**each) for each in stored["tries"]), stored["seconds"])
            str(report)  # Printing reads every field.
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(
                f"{path} is not a trials report that this jaxnn reads: {error}"
            ) from None
        return report


@dataclass(frozen=True, eq=False)
class Trials:
    """What `trials` returns. `runs.ensemble()` averages the networks' outputs."""

    report: TrialReport
    runs: Population
    data: Data
    tolerance: float

    def __str__(self) -> str:
        return str(self.report)

    def averaged(self) -> tuple[float, float]:
        """The percent right and the error of the networks' averaged outputs."""
        train = _training_rows(self.runs[0], self.data)
        right, error = _score(self.runs.ensemble().predict(train.x, train.h), train, self.tolerance)
        return float(right), float(error)

    def status(self, index: int, every: int) -> Iterator[Try]:
        """How try `index` stood after each `every` iterations, by replaying its seed."""
        final: Fit = self.runs[index]
        every = checks.count("the status interval", every)
        bare = replace(final.recipe, epochs=0, stop=None, keep="last")
        fit = fit_many(final.model, self.data, final.cost_function, bare, seeds=[final.seed])[0]
        train = _training_rows(final, self.data)
        for done in range(every, self.report.tries[index].iterations, every):
            fit = resume(fit, self.data, epochs=every, progress=False)
            right, error = _score(fit.predict(train.x, train.h), train, self.tolerance)
            yield Try(final.seed, done, float(right), float(error), success=False)

    def save(self, folder: PathLike, *, networks: bool = False, notes: Any = None) -> None:
        """Write the report and, if asked, each network as `network-1.safetensors` and so on."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for number, fit in enumerate(self.runs if networks else (), 1):
            save(fit, Path(folder) / f"network-{number}.safetensors", notes=notes)
        stored = {"format_version": _REPORT_VERSION, **asdict(self.report)}
        write_atomically(Path(folder) / _REPORT_NAME, json.dumps(stored, indent=1).encode())


def trials(
    model: Model,
    data: Data,
    cost: CostLike | None = None,
    recipe: Recipe | None = None,
    *,
    goal: int | None = None,
    max_tries: int | None = None,
    seeds: Iterable[int] | None = None,
    tolerance: float = 0.1,
    mean_tolerance: float | None = None,
    iterations: int | None = None,
    init_range: float | None = None,
    progress: bool | None = None,
) -> Trials:
    """Train from one seed after another until `goal` networks succeed or the tries are spent.

    The seeds run side by side, and the result is cut off where trying them in turn would stop.

    Args:
        recipe: By default, full-batch descent at rate 0.5 with momentum 0.9, in float64 so that
            a replay agrees to the iteration. The tolerances are added to its stop rules.
        goal: The successes to stop at. By default all tries are made.
        max_tries: By default 100, or as many as `seeds` lists.
        seeds: By default 0, 1, 2 and so on.
        tolerance: A network succeeds once every output on every row is this close.
        mean_tolerance: It also succeeds once its mean absolute error is this small.
        iterations: The most passes over the rows. By default the recipe's, or 1000.
        init_range: Weights start uniform in ± this, in place of the network's own range.
    """
    goal = None if goal is None else checks.count("goal", goal)
    if max_tries is None:
        max_tries = 100 if seeds is None else MAX_MEMBERS
    max_tries = checks.count("max_tries", max_tries, most=MAX_MEMBERS)
    if init_range is not None:
        checks.instance("a model with init_range", model, Network)
        model = replace(model, init_range=init_range)  # type: ignore[type-var]
    recipe = _with_goal(recipe or plain_backprop(), tolerance, mean_tolerance, iterations)

    waiting = itertools.islice(itertools.count() if seeds is None else seeds, max_tries)
    batches: list[Population] = []
    size = max_tries if goal is None else 2 * goal
    while (goal is None or sum(_met(batch).sum() for batch in batches) < goal) and (
        (next_seeds := list(itertools.islice(waiting, size))) or not batches
    ):
        batches.append(fit_many(model, data, cost, recipe, seeds=next_seeds, progress=progress))
        size *= 1 if len(batches) < 4 else 2  # A new size compiles again, so change it seldom.
    runs = _chained(batches)
    seconds = sum(batch.summary().seconds for batch in batches)
    if goal is not None:
        runs = runs[: int(np.searchsorted(np.cumsum(_met(runs)), goal)) + 1]

    train = _training_rows(runs[0], data)
    step = max((1 << 22) // train.y.size, 1)
    parts = (runs[at : at + step].predict(train.x, train.h) for at in range(0, len(runs), step))
    right, error = np.concatenate([_score(outputs, train, tolerance) for outputs in parts], axis=1)
    columns = (runs.seeds, np.ceil(runs.epochs).astype(int), right, error, _met(runs))
    tries = tuple(map(Try, *(column.tolist() for column in columns)))
    return Trials(TrialReport(tries, seconds), runs, data, tolerance)


def plain_backprop(learning_rate: float = 0.5, momentum: float = 0.9) -> Recipe:
    """The default recipe of `trials`."""
    optimizer = Optimizer(optax.sgd, learning_rate=learning_rate, momentum=momentum)
    return Recipe(optimizer, epochs=1000, dtype="float64")


def _with_goal(
    recipe: Recipe, tolerance: float, mean_tolerance: float | None, iterations: int | None
) -> Recipe:
    checks.instance("recipe", recipe, Recipe)
    rules: list[StopRule] = [MaxError(tolerance)]
    if mean_tolerance is not None:
        rules.append(MeanError(mean_tolerance))
    recipe = replace(recipe, stop=(*rules, *recipe.rules))
    if iterations is None:
        return recipe
    return replace(recipe, steps=None, epochs=checks.count("iterations", iterations))


def _met(runs: Population) -> np.ndarray:
    return runs.status == Status.target_met


def _chained(batches: list[Population]) -> Population:
    """Populations of one problem, end to end."""
    members = [batch.members + np.eye(4, dtype=int)[GROUP] * at for at, batch in enumerate(batches)]
    groups = tuple(batch.groups[0] for batch in batches)
    return replace(batches[0], members=np.concatenate(members), groups=groups)


def _training_rows(fit: Fit, data: Data) -> Data:
    """The rows that were trained on, with one column of y per output."""
    train = prepare(fit.model, data, fit.cost_function, fit.recipe, earlier=fit.setup).train
    train = train if train.weight is None else train.take(train.weight > 0)
    if train.y.shape[1] != fit.setup.n_outputs:
        train = replace(train, y=train.y == np.arange(fit.setup.n_outputs))
    return checked(train)


def _score(outputs: np.ndarray, train: Data, tolerance: float) -> np.ndarray:
    """Percent right and error, stacked, for outputs that may have a member axis in front."""
    if outputs.shape[-2:] != train.y.shape:
        outputs = outputs[..., None]
    with np.errstate(over="ignore", invalid="ignore"):  # A diverged network's outputs.
        errors = np.abs(outputs - train.y)
        right = 100 * (errors <= tolerance).all(axis=-1).mean(axis=-1)
        return np.stack([right, np.average(errors.mean(axis=-1), -1, train.weight)])
