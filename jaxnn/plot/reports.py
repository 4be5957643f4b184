"""Figures for the questions that follow a fit: what matters, and where to draw the line."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from jaxnn import metrics
from jaxnn.plot import style

_MOST_BARS = 25


def largest(values: Mapping[str, float], label: str = "value", by_size: bool = True) -> Figure:
    """Named bars for the 25 values that are furthest from 0; or, not `by_size`, the highest.

    >>> from jaxnn import plot
    >>> figure = plot.largest({"age": 0.5, "dose": -2.0, "weight": 1.0}, label="effect")
    >>> [text.get_text() for text in figure.axes[0].get_yticklabels()]
    ['dose', 'weight', 'age']
    """
    ranked = sorted(values.items(), key=lambda pair: -abs(pair[1]) if by_size else -pair[1])
    if not ranked:
        raise ValueError("there is nothing to plot: values is empty")
    names, lengths = zip(*ranked[:_MOST_BARS], strict=True)
    figure, [[axes]] = style.panels(size=(7.2, 1.5 + 0.21 * len(names)))
    axes.barh(range(len(names)), lengths, color=[style.COLOURS[int(own < 0)] for own in lengths])
    axes.set_yticks(range(len(names)), map(style.text, names))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.axvline(0, color="0.3", linewidth=0.8)
    if len(names) < len(ranked):
        axes.set_title(f"the {len(names)} largest of {len(ranked):,}")
    style.finish(axes, label, "")
    axes.locator_params(axis="x", nbins=4)
    style.plain_ticks(axes.xaxis)
    return figure


def thresholds(actual: ArrayLike, probabilities: ArrayLike, name: object = "class 1") -> Figure:
    """Precision and recall, if class 1, `name`, is predicted from each probability up.

    `actual` holds 0 and 1, and `probabilities` those of class 1. Both are `(rows,)`.

    >>> from jaxnn import plot
    >>> plot.thresholds([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9], name="spam").axes[0].get_title()
    'spam: 2 of 4 rows'
    """
    levels, hits, misses = metrics.counts_above(actual, probabilities)
    curves = {
        "recall: the share of its rows that are found": hits / max(hits[-1], 1),
        "precision: the share of such predictions that are right": hits / (hits + misses),
    }
    figure, [[axes]] = style.panels(size=(6.4, 4.6))
    shown = np.unique(np.geomspace(1, len(levels), 2000).round().astype(int) - 1)
    for (label, values), look in zip(curves.items(), cycle(style.LINES)):
        axes.step(levels[shown], values[shown], where="post", label=label, **look)
    axes.set(xlim=(0, min(1.05 * levels[0], 1) or 1), ylim=(0, 1.02))
    axes.set_title(f"{style.text(name)}: {hits[-1]:,.0f} of {hits[-1] + misses[-1]:,.0f} rows")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.finish(axes, "threshold: the least probability at which it is predicted", "")
    figure.legend(loc="outside lower center", frameon=False)
    return figure
