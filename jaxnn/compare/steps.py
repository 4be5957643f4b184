"""A step-by-step comparison of a jaxnn problem with a compiled Keras model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxnn import require
from jaxnn.compare.cost_causes import explain_cost
from jaxnn.compare.gaps import TRAJECTORY_SLACK, best_ratio, moved, relative_gap, step_floor
from jaxnn.compare.keras_probe import KerasProbe, Term
from jaxnn.compare.optimizer_causes import Replay, explain_steps
from jaxnn.costs import CostLike
from jaxnn.data import Data
from jaxnn.models import Model, Params, outputs_of
from jaxnn.models.sizes import param_shapes
from jaxnn.plot import style
from jaxnn.population.resuming import resume
from jaxnn.runtime.precision import precision
from jaxnn.testing.differences import Difference, worst_difference
from jaxnn.training.assembling.block import assemble
from jaxnn.training.fit import fit
from jaxnn.training.loop.objective import Objective
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import Diverged

TOLERANCES = {"float32": 1e-4, "float64": 1e-9}
"""The largest gap that counts as rounding, relative to the largest value in a stage."""
_REPLAYED_STEPS = 32  # A cause is tried on these, and on to the first step that differs.


@dataclass(frozen=True)
class Stage:
    name: str
    gap: float  # The worst difference, relative to the largest value.
    tolerance: float
    worst: Difference  # Its `actual` is jaxnn's and its `expected` is Keras's.
    hint: str = ""  # For the first stage that differs: what closes its gap, if that is known.

    @property
    def agrees(self) -> bool:
        return self.gap <= self.tolerance


_Finding = tuple[Stage, Callable[[], str] | None]  # With a way to look for its cause.


@dataclass(frozen=True, eq=False)
class StepReport:
    """What `compare_steps` gives. Printing it gives a table.

    It is true if every stage agrees, so `assert report` works.

    Attributes:
        stages: Outputs, cost, gradient, one update and the trajectory. Each has a `name`, a
            relative `gap`, a `tolerance`, whether it `agrees`, and perhaps a `hint` at the cause.
        gaps: `(steps,)`: the relative gap between the two sets of weights after each step.

    >>> import keras
    >>> from jaxnn.compare import compare_steps
    >>> theirs = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    >>> theirs.compile(keras.optimizers.SGD(0.1), lambda y, output: (output - y) ** 2 / 2)
    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> recipe = jn.Recipe(jn.Optimizer(optax.sgd, learning_rate=0.1), steps=3)
    >>> report = compare_steps(jn.LinearRegression(), line, theirs, recipe=recipe)
    >>> bool(report), report.gaps.shape
    (True, (3,))
    """

    stages: tuple[Stage, ...]
    gaps: np.ndarray

    @property
    def first_difference(self) -> Stage | None:
        """The first stage that does not agree, or None."""
        return next((stage for stage in self.stages if not stage.agrees), None)

    def __bool__(self) -> bool:
        return self.first_difference is None

    def assert_agrees(self) -> None:
        """Raise `AssertionError`, with the table, unless every stage agrees."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(f"jaxnn and Keras differ\n{self}")

    def __repr__(self) -> str:
        lines = [f"{'stage':<12}{'gap':>9}{'tolerance':>11}  verdict"]
        lines += [
            f"{s.name:<12}{s.gap:>9.1e}{s.tolerance:>11.0e}  {'agrees' if s.agrees else 'DIFFERS'}"
            for s in self.stages
        ]
        if first := self.first_difference:
            place, ours, theirs = first.worst
            lines.append(
                f"First difference: {first.name}. "
                f"At worst, {place} is {ours:.9g} in jaxnn and {theirs:.9g} in Keras."
            )
            lines.append(first.hint or "No known convention closes this gap.")
        return "\n".join(lines)

    def plot(self) -> Figure:
        """The gap between the weights against steps."""
        figure, [[axes]] = style.panels()
        steps, floor = np.arange(1, len(self.gaps) + 1), np.finfo(np.float64).eps / 10
        [gap] = axes.semilogy(steps, np.maximum(self.gaps, floor), **style.LINES[0])
        limit = axes.axhline(self.stages[-1].tolerance, color="0.4", linestyle="dashed")
        legend = {"jaxnn against Keras": gap, "tolerance": limit}
        style.finish(axes, "step", "largest gap between weights, relative", legend)
        return figure


def compare_steps(
    model: Model,
    data: Data,
    keras_model: Any,
    cost: CostLike | None = None,
    *,
    recipe: Recipe,
    init: Params | None = None,
) -> StepReport:
    """Run both from the same weights on the same batches, and find where they first part.

    Both take the rows in their given order, for all of the recipe's steps, in the Keras model's
    dtype. They start from `init`, or from the Keras model's weights, with fresh optimizers. The
    Keras model is left as it was. For a modulated network it takes the pair `(x, h)`. A cause is
    named only if correcting for it closes the gap. It gives a `StepReport`.

    >>> import keras
    >>> from jaxnn.compare import compare_steps
    >>> theirs = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    >>> theirs.compile(keras.optimizers.SGD(0.1), "mse")
    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> recipe = jn.Recipe(jn.Optimizer(optax.sgd, learning_rate=0.1), steps=3)
    >>> report = compare_steps(jn.LinearRegression(), line, theirs, recipe=recipe)
    >>> report.first_difference.name  # Keras does not halve the squared error.
    'cost'
    """
    require.instance("recipe", recipe, Recipe)
    if recipe.scale or recipe.validation is not None:
        raise ValueError("recipe must not scale or hold out rows, since Keras would see other data")
    if getattr(model, "dropout", 0):
        raise ValueError("model must have no dropout, since Keras would drop other units")
    recipe = replace(recipe, shuffle="none", stop=None, keep="last")
    problem = prepare(model, data, cost, recipe, init)
    require.count("the recipe's steps", problem.total_steps)
    like = param_shapes(model, problem.signature(problem.n_inputs))
    with KerasProbe(keras_model, like, getattr(model, "intercept", True)) as keras:
        if init is not None:
            keras.params = init
        recipe = replace(recipe, dtype=recipe.dtype or keras.dtype)
        problem = prepare(model, data, cost, recipe, keras.params)
        # Keras keeps its loss and its rate in its global float type, whatever its layers use.
        types = (problem.dtype, keras.dtype, str(keras.optimizer.learning_rate.dtype))
        tolerance = max(TOLERANCES["float64" if "64" in each else "float32"] for each in types)
        findings = _before_stepping(problem, keras, tolerance)
        later, gaps = _stepping(problem, keras, tolerance)
        return StepReport(_with_first_cause([*findings, *later]), gaps)


def _with_first_cause(findings: list[_Finding]) -> tuple[Stage, ...]:
    """Later stages inherit the first difference, so any cause named for them would be wrong."""
    stages = [stage for stage, _ in findings]
    for at, (stage, explain) in enumerate(findings):
        if not stage.agrees:
            stages[at] = replace(stage, hint=explain() if explain else "")
            break
    return tuple(stages)


def _batch(problem: Problem, step: int) -> Data:
    start = step % problem.steps_per_epoch * problem.spec.batch_size
    return problem.rows.data.take(slice(start, start + problem.spec.batch_size))


def _before_stepping(problem: Problem, keras: KerasProbe, tolerance: float) -> list[_Finding]:
    model, size = problem.model, min(problem.spec.batch_size, problem.rows.n_train)
    with precision(problem.dtype):
        inputs = assemble([problem]).inputs
        objective, batch = Objective(problem.spec, inputs), inputs.train.take(slice(size))
        params = jax.tree.map(
            lambda leaf: jax.numpy.asarray(leaf, problem.dtype), problem.first_start
        )
        method = "logits" if keras.gives_logits and hasattr(model, "logits") else "apply"
        outputs = outputs_of(model, params, batch.x, batch.h, method)
        with_gradient = jax.value_and_grad(objective.on_batch, has_aux=True)
        (value, _), gradient = with_gradient(params, batch, size)
        cost = Term(*jax.device_get((value, gradient)))
        penalty = Term(*jax.device_get(jax.value_and_grad(objective.penalty)(params)))
    rows = _batch(problem, 0)
    keras_cost = keras.cost(rows)

    def explain() -> str:
        keras.params = problem.first_start
        return explain_cost(cost, penalty, keras, problem, rows, tolerance)

    return [
        (_stage("outputs", outputs, keras.outputs(rows), tolerance), None),
        (_stage("cost", cost.value, keras_cost.value, tolerance), explain),
        (_stage("gradient", cost.gradient, keras_cost.gradient, tolerance), explain),
    ]


def _stepping(
    problem: Problem, keras: KerasProbe, tolerance: float
) -> tuple[list[_Finding], np.ndarray]:
    start, data = problem.first_start, problem.rows.data
    no_steps = replace(problem.recipe, steps=0, epochs=None)
    ours = fit(problem.model, data, problem.cost, no_steps, init=start)
    trajectory: list[Stage] = []
    kept: dict[int, Params] = {}
    has_parted = False
    for step in range(problem.total_steps):
        keras.step(_batch(problem, step))
        try:
            ours = resume(ours, data, steps=1, progress=False)
        except Diverged as error:
            ours = error.fit
        if step == 0:
            updates = moved(ours.params, start), moved(keras.params, start)
        stage = _stage("trajectory", ours.params, keras.params, TRAJECTORY_SLACK * tolerance)
        trajectory.append(stage)
        if step < _REPLAYED_STEPS or not (stage.agrees or has_parted):
            kept[step] = ours.params
        has_parted = has_parted or not stage.agrees
        if ours.status == "diverged":
            break
    gaps = np.array([stage.gap for stage in trajectory])
    update = _stage("one update", *updates, tolerance, step_floor(start, keras.dtype, tolerance))
    replay = Replay(keras, partial(_batch, problem), start, kept, tolerance)
    explain = partial(explain_steps, replay, problem.recipe.optimizer, best_ratio(*updates))
    return [(update, explain), (trajectory[gaps.argmax()], explain)], gaps


def _stage(name: str, ours: Params, theirs: Params, tolerance: float, floor: float = 0) -> Stage:
    return Stage(name, relative_gap(ours, theirs, floor), tolerance, worst_difference(ours, theirs))
