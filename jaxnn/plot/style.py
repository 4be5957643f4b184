"""What all the figures share."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from jaxnn.shapes import Matrix, PerRow
from jaxnn.wording import plain_number, printable

Predictor = Callable[..., Matrix | PerRow]  # Of `x`, and of `h` if there is one.

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#F0E442")
_DASHES = ("solid", (0, (5, 3)), (0, (1, 2)), (0, (6, 2, 1, 2)))
# Dashes differ as well as colours, since fits that agree lie on top of each other.
LINES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes, "linewidth": 2}
    for colour, dashes in zip(COLOURS, cycle(_DASHES))
]


def panels(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (6.4, 4.2), **options: Any
) -> Any:
    """A figure and its axes `(rows, columns)`. `size` is one panel's, in inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), dpi=120, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def text(label: object) -> str:
    """A user's label as literal text: Matplotlib would read `$a$` as mathematics."""
    label = printable(str(label))
    return (label if len(label) <= 60 else label[:59] + "…").replace("$", r"\$")


def named(fits: object) -> dict[str, Any]:
    if isinstance(fits, Mapping) and not fits:
        raise ValueError("there is nothing to plot: the dict of fits is empty")
    items = fits.items() if isinstance(fits, Mapping) else [("fit", fits)]
    found = {text(name): fit for name, fit in items}
    if len(found) < len(items):  # Long names that were cut to the same.
        return {f"{text(name)} ({at})": fit for at, (name, fit) in enumerate(items, 1)}
    return found


def predictors(fits: object) -> dict[str, Predictor]:
    def outputs(fit: Any, x: ArrayLike, h: ArrayLike | None = None) -> Matrix | PerRow:
        predict = getattr(fit, "predict", fit)
        return np.asarray(predict(x) if h is None else predict(x, h))

    return {name: partial(outputs, fit) for name, fit in named(fits).items()}


def finish(
    axes: Axes, x_label: str, y_label: str, legend: Mapping[str, Artist] | None = None
) -> None:
    axes.set(xlabel=text(x_label), ylabel=text(y_label))
    axes.spines[["top", "right"]].set_visible(False)
    if legend:  # Passed outright, or a label that starts with an underscore would be dropped.
        axes.legend(list(legend.values()), list(legend), framealpha=0.85, edgecolor="none")


def plain_ticks(*axes: Axis) -> None:
    """67,620 in place of an offset or a power of ten in the corner."""
    for axis in axes:
        axis.set_major_formatter(lambda at, _: plain_number(at, 10).replace("-", "−"))


def span(values: Matrix | PerRow, points: int, margin: float = 0.05) -> PerRow:
    """Evenly spaced over the range of `values`, and the share `margin` of it beyond each end."""
    low, high = values.min(), values.max()
    pad = margin * ((high - low) or 1.0)
    return np.linspace(low - pad, high + pad, points)


def on_grid(predict: Predictor, across: PerRow, up: PerRow, h: float | None = None) -> np.ndarray:
    """Outputs `(len(up), len(across), outputs)` of a function of two inputs."""
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    return predict(points, h).reshape(len(up), len(across), -1)


def label_cells(axes: Axes, labels: Matrix, is_dark: Matrix, size: float) -> None:
    for (row, column), label in np.ndenumerate(labels):
        colour = "white" if is_dark[row, column] else "black"
        axes.text(column, row, label, ha="center", va="center", color=colour, fontsize=size)
