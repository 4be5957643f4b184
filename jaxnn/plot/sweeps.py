"""Figures of a population's scores against its settings."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from jaxnn import require
from jaxnn.plot import style
from jaxnn.population.paths import PenaltyPath
from jaxnn.training.results.population import PROBLEM, Population, Score

_MOST_LINES = 300
_IN_WORDS = {"cost": "training cost", "validation_cost": "validation cost"}


def heat_map(
    runs: Population,
    down: str,
    across: str,
    by: Score = None,
    *,
    panels: str | None = None,
    label: str | None = None,
) -> Figure:
    """The mean of `runs.scores(by)` for each pair of two settings, as `to_frame` names them.

    A third setting gives `panels`. Members that diverged are counted in their cell, and left out of
    its mean. `label` names the score.

    >>> from jaxnn import plot
    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> rates = [jn.Optimizer(optax.sgd, learning_rate=rate) for rate in (0.01, 0.1)]
    >>> recipes = [jn.Recipe(sgd, steps=10) for sgd in rates]
    >>> costs = [jn.SquaredError(l2) for l2 in (1, 2, 3)]
    >>> runs = jn.fit_many(jn.LinearRegression(), line, costs, recipes)
    >>> plot.heat_map(runs, down="learning_rate", across="l2").axes[0].images[0].get_size()
    (2, 3)
    """
    require.instance("runs", runs, Population)
    frame, scores = runs.to_frame(), runs.scores(by).ravel()
    for name in (down, across, *filter(None, [panels])):
        require.choice("a setting", name, frame.columns)
    (row_at, rows), (column_at, columns) = (_levels(frame[name]) for name in (down, across))
    panel_at, titles = _levels(frame[panels]) if panels else (0 * row_at, [""])
    shape = (len(titles), len(rows), len(columns))
    cells, is_sound = (
        np.ravel_multi_index((panel_at, row_at, column_at), shape),
        np.isfinite(scores),
    )
    sums, counts, lost = (
        np.bincount(cells, own, np.prod(shape)).reshape(shape)
        for own in (np.where(is_sound, scores, 0), is_sound, runs.status.ravel() == "diverged")
    )
    if not counts.any():
        raise ValueError("no member has a score: all have diverged, or none has this one")
    means = np.ma.masked_where(counts == 0, sums / np.maximum(counts, 1))
    norm = LogNorm() if means.min() > 0 and means.max() > 100 * means.min() else Normalize()
    norm.autoscale(means.compressed())

    size = (0.75 * len(columns) + 0.6 + 1.2 / len(titles), 0.55 * len(rows) + 1.3)
    figure, [grid] = style.panels(len(titles), size=size, sharey=True)
    for axes, title, own, own_lost in zip(grid, titles, means, lost, strict=True):
        image = axes.imshow(own, cmap="viridis", norm=norm, aspect="auto")
        texts = np.vectorize(_cell_text)(own.filled(np.nan), own_lost)
        style.label_cells(axes, texts, np.ma.filled(norm(own) < 0.6, False), 8)
        axes.set_xticks(range(len(columns)), columns)
        axes.set_yticks(range(len(rows)), rows)
        axes.set(title=title, xlabel=style.text(across))
    grid[0].set_ylabel(style.text(down))
    name = label or (by if isinstance(by, str) else "score" if by else runs.default_score())
    figure.colorbar(image, ax=grid, label=style.text(name if label else f"mean {name}"))
    return figure


def _levels(values: Any) -> tuple[np.ndarray, list[str]]:
    """Each value's number among the distinct ones, in their given order, and their labels."""
    numbers, distinct = values.factorize(use_na_sentinel=False)
    return numbers, [style.text(_in_short(value)) for value in distinct]


def _in_short(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_in_short, value)) or "none"
    if isinstance(value, float):
        return "none" if np.isnan(value) else f"{value:g}"
    return str(value)


def _cell_text(mean: float, lost: float) -> str:
    lines = [] if np.isnan(mean) else [f"{mean:,.0f}" if 1e3 <= abs(mean) < 1e7 else f"{mean:.3g}"]
    return "\n".join([*lines, f"{lost:.0f} diverged"] if lost else lines)


def learning_curve(populations: object, by: Sequence[str] | str | None = None) -> Figure:
    """Scores against the number of training rows: medians, in a band of 90% of the members.

    Each population is fitted to a list of data of several sizes, such as `datasets.subsets` gives.
    `by` names the scores; by default the cost, and any validation cost.

    >>> from jaxnn import plot
    >>> parts = jn.datasets.subsets(jn.datasets.addition(8), sizes=[6, 8])
    >>> runs = jn.fit_many(jn.LinearRegression(), parts)
    >>> plot.learning_curve(runs).axes[0].lines[0].get_xdata()
    array([6, 8])
    """
    figure, [[axes]] = style.panels()
    named, legend, colours = style.named(populations), {}, cycle(style.COLOURS)
    for label, runs in named.items():
        require.instance("each population", runs, Population)
        sizes = np.array([problem.n_rows or 0 for problem in runs.problems])[
            runs.members[..., PROBLEM]
        ]
        if len(distinct := np.unique(sizes)) < 2:
            raise ValueError("a learning curve needs data of several sizes; see datasets.subsets")
        names = [by] if isinstance(by, str) else by or dict.fromkeys(["cost", runs.default_score()])
        for name in names:
            scores, colour = runs.scores(name), next(colours)
            parts = [scores[(sizes == size) & np.isfinite(scores)] for size in distinct]
            low, median, high = np.transpose(
                [np.percentile(part if len(part) else np.nan, [5, 50, 95]) for part in parts]
            )
            axes.fill_between(distinct, low, high, color=colour, alpha=0.2, linewidth=0)
            words = style.text(_IN_WORDS.get(name, name))
            key = f"{label}, {words}" if len(named) > 1 else words
            [legend[key]] = axes.plot(distinct, median, "o-", color=colour, linewidth=2)
    if distinct[-1] >= 10 * distinct[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xticks(
            ticks := distinct[:: -(-len(distinct) // 8)], [f"{size:,}" for size in ticks]
        )
    style.finish(axes, "training rows", "", legend)
    return figure


def penalty_path(path: PenaltyPath, labels: Sequence[str] | None = None) -> Figure:
    """The coefficients, and the held-out cost with its standard error, against the penalty.

    The first inputs to enter are named, by `labels` or by their columns.

    >>> from jaxnn import plot
    >>> x = np.random.default_rng(0).normal(size=(40, 3))
    >>> data = jn.Data(x, 3 * x[:, 0])  # Only the first input matters.
    >>> path = jn.penalty_path(jn.LinearRegression(), data, penalties=[1000, 10, 1], folds=4)
    >>> [axes.get_ylabel() for axes in plot.penalty_path(path).axes]
    ['coefficient', 'held-out cost, ± a standard error']
    """
    require.instance("path", path, PenaltyPath)
    figure, [[left, right]] = style.panels(2, size=(5.4, 4.2), sharex=True)
    weights, penalties = path.runs[0].params.weight, path.penalties
    names = path.best.problem.columns if labels is None else labels
    is_used = weights.any(axis=1)
    entry = np.lexsort((-np.abs(weights[-1]).max(axis=0), is_used.argmax(axis=0)))
    entry, legend = entry[is_used.any(axis=0)[entry]][:_MOST_LINES], {}
    for column, colour in zip(entry, style.COLOURS[:-1], strict=False):
        name = style.text(f"x{column + 1}" if names is None else names[column])
        legend[name] = left.plot(penalties, weights[:, :, column], color=colour, zorder=3)[0]
    if len(others := entry[len(legend) :]):
        left.plot(
            penalties,
            weights[:, :, others].reshape(len(penalties), -1),
            color="0.75",
            linewidth=0.7,
        )
    means, errors = path.scores.mean(axis=0), path.standard_errors
    right.fill_between(
        penalties, means - errors, means + errors, color=style.COLOURS[0], alpha=0.2, linewidth=0
    )
    right.plot(penalties, means, color=style.COLOURS[0], linewidth=2)
    marks = {}
    for name, at, dashes in (
        ("best", path.best_index, "--"),
        ("sparsest", path.sparsest_index, ":"),
    ):
        left.axvline(penalties[at], color="0.3", linestyle=dashes, linewidth=1)
        label = f"{name}: {is_used[at].sum():,} of {is_used.shape[1]:,} inputs"
        marks[label] = right.axvline(penalties[at], color="0.3", linestyle=dashes, linewidth=1)
    left.set_xscale("log")
    style.finish(left, "penalty", "coefficient", legend)
    style.finish(right, "penalty", "held-out cost, ± a standard error", marks)
    return figure
