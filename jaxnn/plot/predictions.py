"""Figures of what fits predict."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxnn import metrics
from jaxnn.data import as_table
from jaxnn.plot import style
from jaxnn.shapes import Matrix, PerRow
from jaxnn.wording import plain_number

_MOST_POINTS = 5000
_Classes = Sequence[object] | np.ndarray | None  # Their names, by class number.


def fitted(fits: object, x: ArrayLike, y: ArrayLike, labels: Sequence[str] | None = None) -> Figure:
    """Fitted lines over one input, or surfaces over two, seen from the front and edge on.

    `x` is `(rows,)` or `(rows, 2)`, and `y` is `(rows,)`.
    `labels` names the inputs and then the target.

    >>> from jaxnn import plot
    >>> figure = plot.fitted(lambda x: 2 * x + 1, [0, 1, 2], [1, 4, 5], labels=("day", "height"))
    >>> figure.savefig("line.png")
    >>> figure.axes[0].get_ylabel()
    'height'
    """
    x, y = as_table("x", x), as_table("y", y)[:, 0]
    if x.shape[1] == 2:
        return _surfaces(fits, x, y, labels or ("x1", "x2", "y"))
    if x.shape[1] != 1:
        raise ValueError(f"x must have one or two columns to be drawn, got {x.shape[1]}")
    figure, [[axes]] = style.panels()
    legend = {"data": axes.scatter(*_thinned(x[:, 0], y), s=16, color="0.45")}
    line = style.span(x, 200)
    for (name, predict), look in zip(style.predictors(fits).items(), cycle(style.LINES)):
        [legend[name]] = axes.plot(line, predict(line[:, None]).reshape(200, -1)[:, 0], **look)
    x_label, y_label = labels or ("x", "y")
    style.finish(axes, x_label, y_label, legend)
    return figure


def _surfaces(fits: object, x: Matrix, y: PerRow, labels: Sequence[str]) -> Figure:
    predictors = style.predictors(fits)
    figure, [views] = style.panels(2, size=(5.4, 4.8), subplot_kw={"projection": "3d"})
    across, up = style.span(x[:, 0], 13), style.span(x[:, 1], 13)
    heights = [style.on_grid(predict, across, up)[..., 0] for predict in predictors.values()]
    # Looking along the first surface's level lines shows it as a line.
    rise_up, rise_across = (np.diff(heights[0], axis=axis).mean() for axis in (0, 1))
    level = np.degrees(np.arctan2(rise_up, rise_across)) + 90
    front = (level + 90) // 90 * 90 + 45  # From a corner, so that no axis is seen end on.
    angles = {"From the front": (20, front), "Edge on": (0, level)}
    mesh = np.meshgrid(across, up)
    for axes, title in zip(views, angles, strict=True):
        axes.scatter(*_thinned(*x.T, y), s=10, color="0.25")
        for height, look in zip(heights, cycle(style.LINES)):
            axes.plot_surface(*mesh, height, color=look["color"], alpha=0.15, shade=False)
            axes.plot_wireframe(*mesh, height, **{**look, "linewidth": 0.8})
        axes.set_proj_type("ortho")
        axes.view_init(*angles[title])
        axes.set_box_aspect(None, zoom=0.9)
        axes.set_title(title)
        for axis, label in zip((axes.xaxis, axes.yaxis, axes.zaxis), labels, strict=True):
            _label_in_depth(axis, label)
    views[1].set(xticks=[], yticks=[], xlabel="", ylabel="")  # Edge on, these would overlap.
    patches = [Patch(color=colour) for colour, _ in zip(cycle(style.COLOURS), heights)]
    figure.legend(patches, list(predictors), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _label_in_depth(axis: Any, label: str) -> None:
    """In 3-D Matplotlib centres each text at a fixed distance, however wide its neighbours are."""
    low, high = axis.get_view_interval()
    margin = 0.08 * (high - low)  # Two axes' numbers would meet in a corner.
    ticks = [
        at for at in MaxNLocator(4).tick_values(low, high) if low + margin < at < high - margin
    ]
    texts = [f"{at:,.10g}".replace("-", "−") for at in ticks]
    width = max(map(len, texts), default=1)
    axis.set_ticks(ticks, texts)
    axis.set_tick_params(labelsize=8, pad=2 * width - 5)
    axis.set_rotate_label(True)
    axis.set_label_text(style.text(label))
    axis.labelpad = 4 * width - 4


def decision_boundaries(
    fits: object,
    x: ArrayLike,
    y: ArrayLike,
    labels: Sequence[str] = ("x1", "x2"),
    classes: _Classes = None,
) -> Figure:
    """Where each fit's predicted class changes, over the rows of a table with two inputs.

    `x` is `(rows, 2)`, and `y` holds class numbers. `labels` and `classes` name those.

    >>> from jaxnn import plot
    >>> data = jn.datasets.boolean("and")
    >>> rule = {"sum": lambda x: x.sum(axis=1) / 3}  # Class 1 where this is above 0.5
    >>> figure = plot.decision_boundaries(rule, data.x, data.y, classes=("off", "on"))
    >>> figure.axes[0].get_xlabel()
    'x1'
    """
    x, y = as_table("x", x), metrics.labels(y)
    if x.shape[1] != 2:
        raise ValueError(f"x must have two columns to be drawn, got {x.shape[1]}")
    figure, [[axes]] = style.panels(size=(6.4, 5))
    legend: dict[str, Artist] = {}
    for label, marker, shade in zip(np.unique(y), cycle("o^sDv"), cycle(("white", "0.25", "0.7"))):
        name = style.text(f"class {label}" if classes is None else classes[label])
        points = _thinned(*x[y == label].T)
        legend[name] = axes.scatter(*points, s=26, marker=marker, color=shade, edgecolor="0.25")
    across, up = style.span(x[:, 0], 300), style.span(x[:, 1], 300)
    for (name, predict), look in zip(style.predictors(fits).items(), cycle(style.LINES)):
        for lead in _leads(style.on_grid(predict, across, up)):
            if lead.min() < 0 < lead.max():
                pen = {"colors": look["color"], "linestyles": [look["linestyle"]], "linewidths": 2}
                axes.contour(across, up, lead, levels=[0], **pen)
        legend[name] = Line2D([], [], **look)
    style.finish(axes, labels[0], labels[1], legend)
    return figure


def _leads(outputs: np.ndarray) -> Sequence[Matrix]:
    """Fields that cross zero on the boundaries, each boundary once so that its dashes show."""
    if outputs.shape[-1] == 1 and outputs.max() <= 1:
        return [outputs[..., 0] - 0.5]
    if outputs.shape[-1] == 1:  # Class numbers.
        outputs = (outputs == np.unique(outputs)).astype(float)
    winner, leads = outputs.argmax(axis=-1), []
    for label in np.unique(winner)[:-1]:
        lead = outputs[..., label] - outputs[..., label + 1 :].max(axis=-1)
        leads.append(np.ma.masked_where(winner < label, lead))
    return leads


def predicted_against_actual(
    fits: object, x: ArrayLike, y: ArrayLike, h: ArrayLike | None = None, label: str = "y"
) -> Figure:
    """A panel per fit, of its predictions for `x` against `y`. A perfect one lies on the diagonal.

    `h` is for modulated networks, and `label` names the target.

    >>> from jaxnn import plot
    >>> x = np.arange(4.0)
    >>> plot.predicted_against_actual({"double": lambda x: 2 * x}, x, 2 * x + 1).axes[0].get_title()
    'double: RMSE 1'
    """
    predictors, actual = style.predictors(fits), as_table("y", y)
    figure, [row] = style.panels(len(predictors), size=(4, 4), sharex=True, sharey=True)
    for axes, (name, predict), colour in zip(row, predictors.items(), cycle(style.COLOURS)):
        predicted = predict(x, h).reshape(actual.shape)
        axes.scatter(*_thinned(actual.ravel(), predicted.ravel()), s=14, color=colour, alpha=0.6)
        axes.axline((actual.mean(), actual.mean()), slope=1, color="0.5", linewidth=1)
        axes.set_title(f"{name}: RMSE {plain_number(metrics.mse(actual, predicted) ** 0.5)}")
        axes.locator_params(nbins=4)
        style.plain_ticks(axes.xaxis, axes.yaxis)
        style.finish(axes, f"actual {label}", f"predicted {label}" if axes is row[0] else "")
    return figure


def confusion(
    fits: object,
    x: ArrayLike,
    y: ArrayLike,
    h: ArrayLike | None = None,
    classes: _Classes = None,
) -> Figure:
    """A confusion matrix per fit, with actual classes down and predicted ones across.

    A cell is shaded by its share of its actual class, so that a rare class shows too.
    `y` holds class numbers, and `classes` their names.

    >>> from jaxnn import plot
    >>> figure = plot.confusion({"rule": lambda x: x > 0}, np.arange(4), [0, 0, 1, 1])
    >>> figure.axes[0].get_title()
    'rule: 75.0% right'
    """
    predictors = style.predictors(fits)
    figure, [row] = style.panels(len(predictors), size=(4.6, 5))
    for axes, (name, predict) in zip(row, predictors.items(), strict=True):
        counts = metrics.confusion(y, predict(x, h), None if classes is None else len(classes))
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        if len(counts) <= 20:
            shown = range(len(counts)) if classes is None else classes
            names = [style.text(each) for each in shown]
            tilt = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 32 else {}
            axes.set_xticks(range(len(names)), names, **tilt)
            axes.set_yticks(range(len(names)), names)
            style.label_cells(axes, counts, shares > 0.5, min(100 / len(counts), 12))
        axes.set(xlabel="predicted", ylabel="actual")
        axes.set_title(f"{name}: {np.trace(counts) / counts.sum():.1%} right")
    return figure


def _thinned(*columns: PerRow) -> list[PerRow]:
    """Evenly spaced rows, no more than a figure can show."""
    return [column[:: -(-len(column) // _MOST_POINTS) or 1] for column in columns]
