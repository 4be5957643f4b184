"""Figures of parameters: side by side, as images, and on their way down the cost."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from matplotlib.figure import Figure

from jaxnn import require
from jaxnn.costs import as_cost
from jaxnn.data import Data
from jaxnn.models import Layer, Params, is_dense, weights_of
from jaxnn.models.adapters.base import Adapter
from jaxnn.models.sizes import type_in
from jaxnn.models.state import parted
from jaxnn.plot import style
from jaxnn.runtime import trees
from jaxnn.runtime.precision import precision
from jaxnn.shapes import Matrix
from jaxnn.training.preparing.arguments import as_further_rows
from jaxnn.training.results.fit import Fit
from jaxnn.training.scaling.scaling import absorbs_scaling
from jaxnn.training.scaling.stand_ins import in_user_units

_MOST_BARS = 40
_MOST_IMAGES = 100
_GRID = 48


def parameters(
    fits: object, labels: Sequence[str] | None = None, classes: Sequence[object] | None = None
) -> Figure:
    """Parameters side by side, from fits or plain parameters of one shape.

    Up to 40 are drawn as bars; more, as each fit's values against the first's. `labels` names
    a regression's inputs, and `classes` its outputs.

    >>> from jaxnn import plot
    >>> layer = jn.Layer(weight=np.array([[2.0, -1.0]]), bias=np.array([0.5]))
    >>> figure = plot.parameters(layer, labels=["age", "dose"])
    >>> [text.get_text() for text in figure.axes[0].get_yticklabels()]
    ['age', 'dose', 'intercept']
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


def weight_images(
    weights: Any, shape: Sequence[int] | None = None, labels: Sequence[object] | None = None
) -> Figure:
    """An image for each unit of a fit's first layer, up to 100. Red is positive and blue negative.

    `weights` may also be an array with a row for each image. `shape` is that of one image: by
    default that of a row of x, or a square. `labels` gives the titles.

    >>> from jaxnn import plot
    >>> figure = plot.weight_images(np.ones((3, 64)))  # Three units of 64 inputs
    >>> figure.axes[0].images[0].get_size()
    (8, 8)
    """
    if isinstance(weights, Fit):
        shape, weights = shape or weights.problem.row_shape, _first_layer(weights)
    images = np.asarray(weights, float)
    size = images[0].size
    shape = tuple(shape or (images.shape[1:] if images.ndim > 2 else [math.isqrt(size)] * 2))
    if math.prod(shape) != size or not 1 < np.count_nonzero(np.array(shape) > 1) <= 3:
        raise ValueError(f"shape must be a height and width for {size} weights, got {shape}")
    images = images.reshape(len(images), *(length for length in shape if length > 1))
    if images.ndim == 4:  # Channels, first or last, go side by side.
        images = np.concatenate(np.moveaxis(images, 1 if shape[0] < shape[-1] else 3, 0), axis=2)
    shown = images[:_MOST_IMAGES]
    columns = min(len(shown), max(math.ceil(len(shown) ** 0.5), 5))
    aspect = np.clip(shown.shape[2] / shown.shape[1], 0.5, 3)
    figure, grid = style.panels(
        columns, -(-len(shown) // columns), (1.25 * aspect + 1 / columns, 1.3)
    )
    # A few huge weights must not wash out the rest.
    limit = np.percentile(np.abs(shown), 99) or 1.0
    for axes in grid.flat:
        axes.set_axis_off()
    for number, (axes, image) in enumerate(zip(grid.flat, shown, strict=False)):
        drawn = axes.imshow(image, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
        axes.set_title(style.text(number if labels is None else labels[number]), fontsize=8, pad=2)
    figure.colorbar(drawn, ax=grid, label="weight", shrink=0.8, extend="both")
    if len(shown) < len(images):
        figure.suptitle(f"the first {len(shown)} of {len(images):,} units", fontsize=10)
    return figure


def _first_layer(fit: Fit) -> Matrix:
    """`(units, inputs)`, whichever way round the model has it."""
    n_inputs = fit.problem.n_inputs
    if is_dense(fit.model):
        return np.asarray(weights_of(fit.params)[0])[:, :n_inputs]  # Without any weights of h.
    found = []
    for name, weight in trees.named(fit.params).items():
        turns = [weight.T] if "kernel" in name else [weight]  # Flax's way, or Equinox's.
        turns = turns if isinstance(fit.model, Adapter) else [weight, weight.T]
        found += [own for own in turns if own.ndim == 2 and own.shape[1] == n_inputs]
    if len(found) != 1:
        raise ValueError(
            f"{len(found)} of the fit's matrices could be that of its {n_inputs} inputs; pass the "
            "weights as an array with a row for each image"
        )
    return found[0]


def cost_contours(fits: object, data: Data, labels: Sequence[str] | None = None) -> Figure:
    """The first fit's cost on `data` as contours, with the path of each fit across them.

    Each needs snapshots, as from `watch={"path": jn.Watch("params")}`. With more than two
    parameters, the plane is that through the first fit's end in which the paths vary most.
    `labels` names a regression's inputs.

    >>> from jaxnn import plot
    >>> line = jn.Data([0, 1, 2, 3], [1, 3, 5, 7])  # y = 2x + 1
    >>> sgd = jn.Optimizer(optax.sgd, learning_rate=0.1)
    >>> recipe, watch = jn.Recipe(sgd, steps=2), {"path": jn.Watch("params")}
    >>> fit = jn.fit(jn.LinearRegression(), line, recipe=recipe, watch=watch)
    >>> axes = plot.cost_contours(fit, line).axes[0]
    >>> axes.get_xlabel(), axes.get_ylabel()
    ('x1', 'intercept')
    """
    named = style.named(fits)
    first, paths = next(iter(named.values())), [_path(fit) for fit in named.values()]
    if len(sizes := {path.shape[1] for path in paths}) > 1 or min(sizes) < 2:
        raise ValueError(f"the fits must have equally many parameters, at least 2; got {sizes}")
    # A path that runs away would shrink all else to a dot.
    pairs = zip(paths, named.values(), strict=True)
    reach = np.concatenate(
        [path for path, fit in pairs if fit.status != "diverged"] or [paths[0][:3]]
    )
    origin, basis, names = (
        np.zeros(2),
        np.eye(2),
        _names(parted(first.model, first.params)[0], labels, None),
    )
    if reach.shape[1] > 2:
        origin, names = paths[0][-1], ["main direction of the path", "second direction"]
        basis = np.linalg.svd(np.vstack([reach - origin, 0 * origin]), full_matrices=False)[2][:2]
    across, up = (style.span(own, _GRID, 0.25) for own in ((reach - origin) @ basis.T).T)
    plane = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    # A scaled network's penalty is on other weights than the user's.
    is_bare = first.scaling is not None and not first.problem.is_regression
    costs = _costs_at(first, data, is_bare, origin, basis, plane).reshape(_GRID, _GRID)

    figure, [[axes]] = style.panels(size=(6.4, 5))
    levels = np.unique(np.nanquantile(costs, np.linspace(0.05, 1, 14) ** 2))
    lines = axes.contour(across, up, costs, levels, colors="0.6", linewidths=0.8)
    axes.clabel(lines, levels[::2], fmt="%.3g", fontsize=8, colors="0.35")
    legend = {}
    for name, path, look in zip(named, paths, cycle(style.LINES)):
        x, y = np.clip((path - origin) @ basis.T, -1e30, 1e30).T
        marker = "." if len(path) <= 100 else ""
        [legend[name]] = axes.plot(x, y, marker=marker, color=look["color"], linewidth=1.4)
        axes.plot(x[:1], y[:1], "o", color=look["color"], markerfacecolor="white")
        axes.plot(x[-1:], y[-1:], "*", color=look["color"], markersize=12)
    cost = as_cost(first.cost_function)
    what = "cost without its penalty" if is_bare and (cost.l2 or cost.l1) else "cost"
    axes.set(xlim=across[[0, -1]], ylim=up[[0, -1]], title=f"{what}, from the start ○ to the end ★")
    style.finish(axes, names[0], names[1], legend if len(legend) > 1 else None)
    return figure


def _path(fit: Fit) -> Matrix:
    """`(points, parameters)`, without any state."""
    require.instance("each of fits", fit, Fit)
    kept = jax.tree.leaves(fit.params)
    for name, own in fit.watched.items():
        watch, leaves = fit.problem.watches[name], jax.tree.leaves(own.kept)
        is_alike = list(map(np.shape, leaves)) == list(map(np.shape, kept))
        is_same = is_alike and all(
            map(
                partial(np.allclose, rtol=1e-3, atol=1e-5, equal_nan=True),
                leaves,
                kept,
                strict=True,
            )
        )
        if is_same or getattr(watch, "function", None) == "params":
            leaves = jax.tree.leaves(parted(fit.model, own.values)[0])
            path = np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves], dtype=float)
            return path[np.isfinite(path).all(axis=1)]
    raise ValueError('each fit needs snapshots: fit it with watch={"path": jaxnn.Watch("params")}')


def _costs_at(
    fit: Fit, data: Data, is_bare: bool, origin: np.ndarray, basis: Matrix, plane: Matrix
) -> np.ndarray:
    problem, model, own = fit.problem, fit.model, as_cost(fit.cost_function)
    rows = as_further_rows(problem, data, "data")
    x = rows.x.reshape(len(rows.x), *problem.signature(problem.n_inputs).row)
    rows = Data(x.astype(problem.integers or float), rows.y.astype(float), rows.h, rows.weight)
    with precision("float64"):
        trained, with_state = parted(
            model, jax.tree.map(lambda leaf: leaf.astype(type_in("float64", leaf)), fit.params)
        )
        unravel = ravel_pytree(trained)[1]
        if problem.scaling is not None and not absorbs_scaling(model):
            model = in_user_units(model, problem.scaling, trained)[1]

        def cost(point: jax.Array) -> jax.Array:
            return (own.mean_loss if is_bare else own)(
                with_state(unravel(origin + point @ basis)), model, jax.device_put(rows)
            )

        return np.asarray(jax.lax.map(cost, plane))
