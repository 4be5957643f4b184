"""Figures of modulated networks. A plain prediction function here takes `(x, h)`."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from jaxnn.data import as_table
from jaxnn.datasets import BOOLEAN_FUNCTIONS
from jaxnn.plot import style


def output_against_h(fits: object, x: ArrayLike) -> Figure:
    """A panel per fit: its first output for each row of `x`, as `h` goes from 0 to 1.

    `x` is `(rows, inputs)`. A plain prediction function here takes `(x, h)`.

    >>> from jaxnn import plot
    >>> figure = plot.output_against_h(lambda x, h: (1 + h) * x[:, 0], x=[[1], [2]])
    >>> [text.get_text() for text in figure.legends[0].texts]
    ['x = (1)', 'x = (2)']
    """
    predictors, x, levels = style.predictors(fits), as_table("x", x), np.linspace(0, 1, 101)
    figure, [row] = style.panels(len(predictors), size=(3.8, 3.6), sharey=True)
    legend = {}
    for axes, (name, predict) in zip(row, predictors.items(), strict=True):
        for inputs, look in zip(x, cycle(style.LINES)):
            outputs = predict(np.tile(inputs, (len(levels), 1)), levels).reshape(len(levels), -1)
            label = f"x = ({', '.join(f'{value:g}' for value in inputs)})"
            [legend[style.text(label)]] = axes.plot(levels, outputs[:, 0], **look)
        axes.set_title(name)
        style.finish(axes, "h", "output" if axes is row[0] else "")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    return figure


def transitions(fits: object, levels: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)) -> Figure:
    """A row per fit of two inputs: its output over the unit square at each level of `h`.

    >>> from jaxnn import plot
    >>> figure = plot.transitions(lambda x, h: h * x[:, 0] * x[:, 1], levels=(0, 1))
    >>> [axes.get_title() for axes in figure.axes[:2]]
    ['h = 0', 'h = 1']
    """
    predictors, side = style.predictors(fits), np.linspace(0, 1, 64)
    figure, grid = style.panels(len(levels), len(predictors), (2.1, 2.0), sharex=True, sharey=True)
    for row, (name, predict) in zip(grid, predictors.items(), strict=True):
        row[0].set_ylabel(name, fontsize=11)
        for axes, level in zip(row, levels, strict=True):
            outputs = style.on_grid(predict, side, side, level)[..., 0]
            image = axes.imshow(
                outputs, origin="lower", extent=(0, 1, 0, 1), vmin=0, vmax=1, cmap="cividis"
            )
            axes.set(xticks=[0, 1], yticks=[0, 1])
            if row[0] is grid[0, 0]:
                axes.set_title(f"h = {level:g}")
    figure.supxlabel("first input across, second input up", fontsize=10)
    figure.colorbar(image, ax=grid, label="output", shrink=0.7)
    return figure


def boolean_map(shares: ArrayLike, title: str = "") -> Figure:
    """A heat map of `(16, 16)` success rates, with the function at h = 0 down the side.

    The rates run from 0 to 1, and the functions are numbered as in `datasets.boolean`.

    >>> from jaxnn import plot
    >>> plot.boolean_map(np.eye(16)).axes[0].get_yticklabels()[6].get_text()
    'xor (6)'
    """
    shares = np.asarray(shares)
    if shares.shape != (16, 16):
        raise ValueError(f"shares must have shape (16, 16), got {shares.shape}")
    figure, [[axes]] = style.panels(size=(8.6, 7.6))
    image = axes.imshow(shares, vmin=0, vmax=1, cmap="viridis")
    names = [
        f"{name.replace('_', ' ')} ({number})" for number, name in enumerate(BOOLEAN_FUNCTIONS)
    ]
    axes.set_xticks(range(16), names, rotation=50, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(16), names)
    axes.set(xlabel="function at h = 1", ylabel="function at h = 0", title=style.text(title))
    style.label_cells(axes, np.round(100 * shares).astype(int), shares < 0.6, 8)
    figure.colorbar(image, label="networks correct", shrink=0.8, format=PercentFormatter(1))
    return figure
