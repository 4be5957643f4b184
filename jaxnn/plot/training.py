"""Figures of how fits got there: their costs, parameters and success rates."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import jax
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxnn.models import Layer, Params
from jaxnn.plot import style
from jaxnn.training.recipe.status import Status

_MOST_BARS = 40
_MOST_CURVES = 2000


def cost_curves(fits: object) -> Figure:
    """Training and validation costs against steps. A plain sequence counts as a cost per step."""
    figure, [[axes]] = style.panels()
    legend = {}
    for (name, fit), look in zip(style.named(fits).items(), cycle(style.LINES)):
        history = getattr(fit, "history", fit)
        steps = getattr(history, "steps", range(len(history)))
        [legend[name]] = axes.plot(steps, np.asarray(history), **look)
        if (held_out := getattr(history, "validation_cost", None)) is not None:
            faint = {**look, "linewidth": 1, "alpha": 0.6}
            [legend[f"{name}, validation"]] = axes.plot(steps, held_out, **faint)
    _finish_costs(axes, legend)
    return figure


def cost_spread(populations: object) -> Figure:
    """A panel per population: the median cost against steps, in bands of 50% and 90% of members.

    A member that has stopped keeps its last cost. Diverged members are left out.
    """
    named = style.named(populations)
    figure, [row] = style.panels(len(named), size=(4.4, 3.8), sharey=True)
    for axes, (name, runs), colour in zip(row, named.items(), cycle(style.COLOURS)):
        sound = runs.ensemble().members
        histories = [fit.history for fit in sound[:: -(-len(sound) // _MOST_CURVES)]]
        steps = max((history.steps for history in histories), key=lambda own: own[-1])
        costs = [np.interp(steps, history.steps, history.cost) for history in histories]
        lowest, low, median, high, highest = np.percentile(costs, [5, 25, 50, 75, 95], axis=0)
        band = partial(axes.fill_between, steps, color=colour, linewidth=0)
        legend = {
            "90% of members": band(lowest, highest, alpha=0.15),
            "50%": band(low, high, alpha=0.35),
        }
        [legend["median"]] = axes.plot(steps, median, color=colour, linewidth=2)
        diverged = (runs.status == Status.diverged).sum()
        axes.set_title(f"{name} ({diverged} diverged)" if diverged else name)
        _finish_costs(axes, legend if axes is row[0] else {})
    return figure


def _finish_costs(axes: Any, legend: dict[str, Artist]) -> None:
    costs = np.concatenate([line.get_ydata() for line in axes.lines])
    costs = costs[np.isfinite(costs)]
    if len(costs) and costs.min() > 0 and costs.max() > 20 * costs.min():
        axes.set_yscale("log")
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=5)
    style.finish(axes, "step", "cost", legend)


def share_solved(populations: object) -> Figure:
    """The share of each population that has met its stop, against steps."""
    figure, [[axes]] = style.panels()
    legend = {}
    for (name, runs), look in zip(style.named(populations).items(), cycle(style.LINES)):
        steps, counts = np.unique(runs.steps[runs.succeeded], return_counts=True)
        shares = np.cumsum([0, *counts, 0]) / runs.size
        [legend[name]] = axes.step([0, *steps, runs.steps.max()], shares, where="post", **look)
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=5)
    style.finish(axes, "step", "share solved", legend)
    return figure


def parameters(
    fits: object, labels: Sequence[str] | None = None, classes: Sequence[object] | None = None
) -> Figure:
    """Parameters side by side, from fits or plain parameters of one shape.

    Up to 40 are drawn as bars; more, as each fit's values against the first's. `labels` names
    a regression's inputs, and `classes` its outputs.
    """
    trees = {name: getattr(fit, "params", fit) for name, fit in style.named(fits).items()}
    values = {
        name: np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
        for name, tree in trees.items()
    }
    if len(counts := {len(own) for own in values.values()}) > 1:
        raise ValueError(f"the fits must have equally many parameters, got {sorted(counts)}")
    (first_name, first), legend = next(iter(values.items())), {}
    if len(first) > _MOST_BARS:
        figure, [[axes]] = style.panels(size=(5, 4.6))
        alone = len(values) == 1
        for (name, own), colour, marker in zip(values.items(), cycle(style.COLOURS), cycle(".x+")):
            across = np.arange(len(own)) if alone else first
            legend[name] = axes.scatter(across, own, color=colour, marker=marker, linewidth=0.8)
        style.finish(axes, "parameter", "value", legend)
        if not alone:
            axes.set_xlabel(f"value in {first_name}")  # The name is literal text already.
        return figure

    figure, [[axes]] = style.panels(size=(6.4, 1.4 + len(first) * (0.14 + 0.06 * len(values))))
    thickness = 0.8 / len(values)
    for place, ((name, own), colour) in enumerate(zip(values.items(), cycle(style.COLOURS))):
        offset = (place + 0.5) * thickness - 0.4
        legend[name] = axes.barh(np.arange(len(own)) + offset, own, thickness, color=colour)
    axes.set_yticks(range(len(first)), map(style.text, _names(trees[first_name], labels, classes)))
    axes.set_ylim(len(first) - 0.4, -0.6)
    axes.axvline(0, color="0.3", linewidth=0.8)
    style.finish(axes, "value", "", legend if len(legend) > 1 else None)
    return figure


def _names(
    params: Params, inputs: Sequence[str] | None, classes: Sequence[object] | None
) -> list[str]:
    if isinstance(params, Layer):
        n_outputs, n_inputs = np.shape(params.weight)
        if inputs is None:
            inputs = [f"x{column + 1}" for column in range(n_inputs)]
        outputs = [""]
        if n_outputs != 1:
            outputs = [
                f" → {output}" for output in (range(n_outputs) if classes is None else classes)
            ]
        return [a + b for b in outputs for a in inputs] + ["intercept" + b for b in outputs]
    return [
        f"{jax.tree_util.keystr(path)}{list(index) or ''}"
        for path, leaf in jax.tree.leaves_with_path(params)
        for index in np.ndindex(np.shape(leaf))
    ]
