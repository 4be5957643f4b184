"""A step-by-step comparison of a jaxnn problem with a compiled Keras model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxnn import checks
from jaxnn.compare import conventions
from jaxnn.compare.keras_probe import KerasProbe
from jaxnn.costs import CostLike
from jaxnn.data import Data
from jaxnn.models import Model, Params, outputs_of
from jaxnn.plot import style
from jaxnn.testing.differences import Difference, worst_difference
from jaxnn.training.block import assemble
from jaxnn.training.fitting import fit, resume
from jaxnn.training.objective import Objective
from jaxnn.training.precision import precision
from jaxnn.training.recipe import Recipe
from jaxnn.training.status import Diverged
from jaxnn.training.task import Task, param_shapes, prepare

TOLERANCES = {"float32": 1e-4, "float64": 1e-9}
"""The largest gap that counts as rounding, relative to the largest value in a stage."""


@dataclass(frozen=True)
class Stage:
    name: str
    gap: float  # The worst difference, relative to the largest value.
    tolerance: float
    worst: Difference  # Its `actual` is jaxnn's and its `expected` is Keras's.
    hint: str

    @property
    def agrees(self) -> bool:
        return self.gap <= self.tolerance


@dataclass(frozen=True, eq=False)
class StepReport:
    """Printing it gives a table. It is true if every stage agrees, so `assert report` works.

    Attributes:
        stages: Outputs, cost, gradient, one update and the trajectory.
        gaps: `(steps,)`: the relative gap between the two sets of weights after each step.
    """

    stages: tuple[Stage, ...]
    gaps: np.ndarray

    @property
    def first_difference(self) -> Stage | None:
        return next((stage for stage in self.stages if not stage.agrees), None)

    def __bool__(self) -> bool:
        return self.first_difference is None

    def assert_agrees(self) -> None:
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
            lines += [first.hint] if first.hint else []
        return "\n".join(lines)

    def plot(self) -> Figure:
        """The gap between the weights against steps."""
        figure, [[axes]] = style.panels()
        steps, floor = np.arange(1, len(self.gaps) + 1), np.finfo(np.float64).eps / 10
        [gap] = axes.semilogy(steps, np.maximum(self.gaps, floor), **next(style.line_styles()))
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
    Keras model is left as it was. For a modulated network it takes the pair `(x, h)`.
    """
    checks.instance("recipe", recipe, Recipe)
    if recipe.scale or recipe.validation is not None:
        raise ValueError("recipe must not scale or hold out rows, since Keras would see other data")
    recipe = replace(recipe, shuffle="none", stop=None, keep="last")
    task = prepare(model, data, cost, recipe, init)
    checks.count("the recipe's steps", task.total_steps)
    like = param_shapes(model, task.setup.n_inputs, task.setup.n_outputs)
    with KerasProbe(keras_model, like, getattr(model, "intercept", True)) as keras:
        if init is not None:
            keras.params = init
        recipe = replace(recipe, dtype=recipe.dtype or keras.dtype)
        task = prepare(model, data, cost, recipe, keras.params)
        # Keras keeps its loss and its rate in its global float type, whatever its layers use.
        types = (task.setup.dtype, keras.dtype, str(keras.optimizer.learning_rate.dtype))
        tolerance = max(TOLERANCES["float64" if "64" in each else "float32"] for each in types)
        stages, gradient = _before_stepping(task, keras, tolerance)
        later, gaps = _stepping(task, keras, tolerance, gradient)
    return StepReport((*stages, *later), gaps)


def _batch(task: Task, step: int) -> Data:
    start = step % task.setup.steps_per_epoch * task.program.batch_size
    return task.data.take(slice(start, start + task.program.batch_size))


def _before_stepping(task: Task, keras: KerasProbe, tolerance: float) -> tuple[list[Stage], Params]:
    model, size = task.setup.model, task.program.batch_size
    keras_outputs, keras_cost, keras_penalty, keras_gradient = keras.measure(_batch(task, 0))
    with precision(task.setup.dtype):
        problem = assemble([task]).problems
        objective, batch = Objective(task.program, problem), problem.train.take(slice(size))
        params = jax.tree.map(lambda leaf: jax.numpy.asarray(leaf, task.setup.dtype), task.init)
        method = "logits" if keras.gives_logits and hasattr(model, "logits") else "apply"
        outputs = outputs_of(model, params, batch.x, batch.h, method)
        (value, _), gradient = jax.value_and_grad(objective.on_batch, has_aux=True)(
            params, batch, size
        )
        penalty = float(objective.penalty(params))
    parts = (float(value) - penalty, penalty), (keras_cost - keras_penalty, keras_penalty)
    stages = [
        _stage("outputs", outputs, keras_outputs, tolerance, lambda: ""),
        _stage(
            "cost",
            value,
            keras_cost,
            tolerance,
            lambda: conventions.explain_cost(*parts, size, outputs.shape[1]),
        ),
        _stage(
            "gradient",
            gradient,
            keras_gradient,
            tolerance,
            lambda: conventions.explain_gradient(gradient, keras_gradient),
        ),
    ]
    return stages, keras_gradient


def _stepping(
    task: Task, keras: KerasProbe, tolerance: float, gradient: Params
) -> tuple[list[Stage], np.ndarray]:
    setup, start = task.setup, task.init
    ours = fit(
        setup.model, task.data, setup.cost, replace(setup.recipe, steps=0, epochs=None), init=start
    )
    trajectory: list[Stage] = []
    for step in range(task.total_steps):
        keras.step(_batch(task, step))
        try:
            ours = resume(ours, task.data, steps=1, progress=False)
        except Diverged as error:
            ours = error.fit
        if step == 0:
            update = _first_update(start, ours.params, keras, tolerance, gradient)
        explain = partial(conventions.explain_trajectory, keras.optimizer)
        trajectory.append(_stage("trajectory", ours.params, keras.params, 10 * tolerance, explain))
        if ours.status == "diverged":
            break
    gaps = np.array([stage.gap for stage in trajectory])
    return [update, trajectory[gaps.argmax()]], gaps


def _first_update(
    start: Params, after: Params, keras: KerasProbe, tolerance: float, gradient: Params
) -> Stage:
    ours, theirs = (jax.tree.map(np.subtract, params, start) for params in (after, keras.params))
    # A small step on a large weight is known only to the weight's rounding.
    floor = 4 * np.finfo(keras.dtype).eps * _largest(start) / tolerance
    explain = partial(conventions.explain_update, ours, theirs, gradient, keras.optimizer)
    return _stage("one update", ours, theirs, tolerance, explain, floor)


def _stage(
    name: str,
    ours: Any,
    theirs: Any,
    tolerance: float,
    explain: Callable[[], str],
    floor: float = 0,
) -> Stage:
    worst = worst_difference(ours, theirs)
    scale = max(_largest(ours), _largest(theirs)) + floor
    gap = worst.size if worst.size in (0, np.inf) else worst.size / scale
    return Stage(name, gap, tolerance, worst, explain() if gap > tolerance else "")


def _largest(tree: Any) -> float:
    return max(float(np.abs(np.asarray(leaf)).max(initial=0)) for leaf in jax.tree.leaves(tree))
