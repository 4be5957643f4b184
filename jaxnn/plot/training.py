"""Figures of how fits got there: their costs, what was watched, and their success rates."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxnn.plot import style
from jaxnn.training.recipe.status import Status
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population

_MOST_CURVES, _MOST_POINTS = 2000, 2000
_RUNAWAY = 100  # A cost that ends at this many times its lowest, and above its first, has run away.
Curve = tuple[np.ndarray, np.ndarray]  # Steps, and a value at each.


def cost_curves(fits: object) -> Figure:
    """Training and validation costs against steps. A plain sequence counts as a cost per step.

    A cost that runs away leaves the top of the figure, whose scale suits the others.

    >>> from jaxnn import plot
    >>> figure = plot.cost_curves({"slow": [8, 7, 6], "fast": [8, 4, 2]})
    >>> len(figure.axes[0].lines)
    2
    """
    figure, [[axes]] = style.panels()
    legend, in_view = {}, []
    for (name, fit), look in zip(style.named(fits).items(), cycle(style.LINES)):
        history = getattr(fit, "history", fit)
        costs = np.asarray(history, float)
        if costs.ndim != 1:
            raise ValueError("cost_curves takes single fits; use cost_spread for a population")
        steps = getattr(history, "steps", range(len(history)))
        curves = {name: (costs, look)}
        if (held_out := getattr(history, "validation_cost", None)) is not None:
            curves[f"{name}, validation"] = (held_out, {**look, "linewidth": 1, "alpha": 0.6})
        has_run_away = getattr(fit, "status", None) == Status.diverged or _runs_away(costs)
        for label, (values, pen) in curves.items():
            label += " (diverged)" if has_run_away else ""
            [legend[label]] = axes.plot(steps, np.asarray(values, float).clip(-1e100, 1e100), **pen)
            in_view += [] if has_run_away else [values]
    _finish_costs(axes, legend, in_view)
    return figure


def _runs_away(costs: np.ndarray) -> bool:
    if not np.isfinite(costs).all():
        return True
    return len(costs) > 0 and costs[-1] > max(costs[0], _RUNAWAY * abs(costs.min()))


def cost_spread(populations: object) -> Figure:
    """A panel per population: the median cost against steps, in bands of 50% and 90% of members.

    A member that has stopped keeps its last cost. Diverged members are left out.

    >>> from jaxnn import plot
    >>> xor, net = jn.datasets.boolean("xor"), jn.MLP((4,), "tanh", "sigmoid")
    >>> adam = jn.Optimizer(optax.adam, learning_rate=0.1)
    >>> recipe = jn.Recipe(adam, steps=500, stop=jn.MaxError(0.1))
    >>> runs = jn.fit_many(net, xor, recipe=recipe, seeds=range(20))
    >>> plot.cost_spread({"XOR": runs}).axes[0].get_title()
    'XOR'
    """
    named = style.named(populations)
    figure, [row] = style.panels(len(named), size=(4.4, 3.8), sharey=True)
    for axes, (name, runs), colour in zip(row, named.items(), cycle(style.COLOURS)):
        curves = _curves(runs, lambda fit: (fit.history.steps, fit.history.cost))
        legend = _bands(axes, curves, colour)
        axes.set_title(_with_diverged(name, runs))
        _finish_costs(axes, legend if axes is row[0] else {}, [])
    return figure


def watched(results: object, *names: str | Sequence[str], log_steps: bool = False) -> Figure:
    """A panel for each of `names`, or for each list of them; by default for each watched number.

    `results` are fits or populations. A population is its median, in bands of 50% and 90% of its
    members. One that has stopped keeps its last value, and those that diverged are left out.
    `log_steps` puts the steps on a logarithmic axis.

    >>> from jaxnn import plot
    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe, watch = jn.Recipe(sgd, steps=3), {"error": jn.Watch("mse", every=2)}
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe, watch=watch)
    >>> plot.watched(fit, "error").axes[0].get_ylabel()
    'error'
    """
    named = style.named(results)
    known = next(iter(named.values())).watched.scalars()
    panels = [[each] if isinstance(each, str) else list(each) for each in names or known]
    if not panels or (unknown := [name for panel in panels for name in panel if name not in known]):
        missing = f", and not {unknown[0]!r}" if panels else ""
        raise ValueError(f"only watches that give one number can be drawn: {known}{missing}")
    figure, [row] = style.panels(len(panels), size=(5.2, 4))
    in_order = sorted(named.items(), key=lambda item: _is_lost(item[1]))
    for axes, panel in zip(row, panels, strict=True):
        legend, colours = {}, cycle(style.COLOURS)
        if log_steps:
            axes.set_xscale("log")
        for (label, result), name in itertools.product(in_order, panel):
            if _is_lost(result) and axes.lines:  # It leaves the scale that suits the others.
                axes.set_ylim(axes.get_ylim())
            curves = _curves(result, partial(_watched_curve, name, log_steps))
            parts = [_with_diverged(label, result)] if len(named) > 1 else []
            parts += [style.text(name)] if len(panel) > 1 else []
            legend[", ".join(parts)] = _bands(axes, curves, next(colours))["median"]
        style.finish(
            axes, "step", panel[0] if len(panel) == 1 else "", legend if len(legend) > 1 else None
        )
    if any(isinstance(result, Population) for result in named.values()):
        note = "median, with bands of 50% and 90% of members"
        [first, *others] = named.values()
        figure.supxlabel(note if others else _with_diverged(note, first), fontsize=9, color="0.35")
    return figure


def _watched_curve(name: str, log_steps: bool, fit: Fit) -> Curve:
    own = fit.watched[name]
    if not log_steps:
        return own.steps, own.values
    shown = own.steps >= min(own.steps[-1], 1)
    return np.maximum(own.steps[shown], 1), own.values[shown]


def _curves(result: Any, curve: Callable[[Fit], Curve]) -> list[Curve]:
    if not isinstance(result, Population):
        return [curve(result)]
    sound = result.ensemble().members
    return [curve(fit) for fit in sound[:: -(-len(sound) // _MOST_CURVES)]]


def _bands(axes: Axes, curves: list[Curve], colour: str) -> dict[str, Artist]:
    steps = max((steps for steps, _ in curves), key=lambda own: own[-1])
    steps = steps[steps >= max(own[0] for own, _ in curves)]  # Before that, some have no value.
    if len(steps) * len(curves) > _MOST_CURVES * _MOST_POINTS:
        steps = steps[np.linspace(0, len(steps) - 1, _MOST_POINTS).astype(int)]
    values = [np.interp(steps, *curve) for curve in curves]
    lowest, low, median, high, highest = np.percentile(values, [5, 25, 50, 75, 95], axis=0)
    band = partial(axes.fill_between, steps, color=colour, linewidth=0)
    return {
        "90% of members": band(lowest, highest, alpha=0.15),
        "50%": band(low, high, alpha=0.35),
        "median": axes.plot(steps, median, color=colour, linewidth=2)[0],
    }


def _is_lost(result: Any) -> bool:
    return isinstance(result, Fit) and result.status == Status.diverged


def _with_diverged(name: str, result: Any) -> str:
    if _is_lost(result):
        return f"{name} (diverged)"
    diverged = np.sum(result.status == Status.diverged)
    return f"{name} ({diverged} diverged)" if diverged else name


def _finish_costs(axes: Any, legend: dict[str, Artist], in_view: list[np.ndarray]) -> None:
    """The scale suits the costs `in_view`, or without any all that are drawn."""
    costs = np.concatenate(in_view or [line.get_ydata() for line in axes.lines])
    costs = costs[np.isfinite(costs)]
    is_log = len(costs) and costs.min() > 0 and costs.max() > 20 * costs.min()
    if is_log:
        axes.set_yscale("log")
    if 0 < len(in_view) < len(axes.lines) and len(costs):
        low, high = np.log([costs.min(), costs.max()]) if is_log else (costs.min(), costs.max())
        limits = np.array([low, high]) + np.array([-0.05, 0.3]) * ((high - low) or 1.0)
        axes.set_ylim(np.exp(limits) if is_log else limits)
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=5)
    style.plain_ticks(axes.xaxis, *([] if is_log else [axes.yaxis]))
    style.finish(axes, "step", "cost", legend)


def share_solved(populations: object) -> Figure:
    """The share of each population that has met its stop, against steps.

    >>> from jaxnn import plot
    >>> xor, net = jn.datasets.boolean("xor"), jn.MLP((4,), "tanh", "sigmoid")
    >>> adam = jn.Optimizer(optax.adam, learning_rate=0.1)
    >>> recipe = jn.Recipe(adam, steps=500, stop=jn.MaxError(0.1))
    >>> runs = jn.fit_many(net, xor, recipe=recipe, seeds=range(20))
    >>> plot.share_solved({"XOR": runs}).axes[0].get_ylabel()
    'share solved'
    """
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
