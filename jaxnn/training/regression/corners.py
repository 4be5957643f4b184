"""Finds the optimum of a cost with corners: Huber's, a quantile's, or one with an L1 penalty."""

from dataclasses import replace

import numpy as np

from jaxnn.costs import Huber, Quantile, SquaredError
from jaxnn.models import Layer
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.sparse import dense
from jaxnn.training.regression.hessian import hessian_of, with_intercept
from jaxnn.training.regression.interior import Corners, lowest
from jaxnn.training.regression.likelihood import gaussian
from jaxnn.training.regression.log_link import LogLink, limits_of
from jaxnn.training.regression.surface import Surface
from jaxnn.training.regression.whitening import whitening
from jaxnn.training.scaling.column_stats import column_means, real_spreads, reciprocal

_MOST_ROUNDS = 200
_NEGLIGIBLE = 1e-14  # Of a cost's size.


def piecewise_optimum(
    surface: Surface, cost: Huber | Quantile | SquaredError, log_link: bool, layer: Layer
) -> tuple[Layer, bool]:
    """The parameters, and whether they are certain. Each output is a problem of its own.

    A squared error comes here only under a log link.
    """
    x, share = dense(surface.x), surface.share
    shift, matrix = _coordinates(surface, x, share, mixes=not surface.l1.any())
    design = with_intercept((x - shift) @ matrix, surface.intercept)
    ridge = _with_bias((matrix.T * surface.ridge) @ matrix, surface.intercept)
    l1 = _with_bias(surface.l1 @ np.abs(matrix), surface.intercept)

    def optimum(targets: PerRow, logits: PerRow) -> tuple[PerColumn, bool]:
        point = np.linalg.lstsq(design * share[:, None] ** 0.5, logits * share**0.5)[0]
        if log_link:
            return LogLink(cost, design, 0 * share, targets, share, ridge, 0 * l1, l1).optimum(
                point
            )
        level = np.median(targets) if surface.intercept else 0.0
        targets, point[-1:] = targets - level, point[-1:] - level
        scale = np.median(np.abs(targets)) or np.abs(targets).mean() or 1.0
        rows = Corners(design, targets, *limits_of(cost, share))  # type: ignore[arg-type]
        point, is_lowest = lowest(ridge, 0 * l1, rows, l1, point, scale)
        point[-1:] += level
        return point, is_lowest

    points, certain = zip(
        *map(optimum, surface.targets, surface.logits(layer), strict=True), strict=True
    )
    weight = np.array(points)[:, : matrix.shape[1]] @ matrix.T
    return Layer(weight, np.array(points)[:, matrix.shape[1] :].sum(axis=1) - weight @ shift), all(
        certain
    )


def lasso_optimum(surface: Surface, layer: Layer, most: int) -> tuple[Layer, bool]:
    """Likewise for a smooth loss, by Newton steps on at most so many of the coefficients."""
    scale, was_small = 1.0, False  # That of the logits.
    if surface.likelihood is gaussian:
        level = np.median(surface.targets, axis=1, keepdims=True) * surface.intercept
        scale = np.abs(surface.targets - level).mean() or 1.0
    for _ in range(_MOST_ROUNDS):
        terms = surface.terms(layer)
        pulls = surface.share * terms.slopes
        is_chosen, is_complete = _working_set(surface, layer, pulls)
        if was_small and is_complete:
            return layer, True
        if is_chosen.sum() * len(pulls) > most:
            break
        part = replace(
            surface,
            x=dense(surface.centred[:, is_chosen]),
            ridge=surface.ridge[is_chosen],
            l1=surface.l1[is_chosen],
            centre=np.zeros(is_chosen.sum()),
        )
        start = Layer(layer.weight[:, is_chosen], layer.bias)
        found, was_small = _proximal_step(part, start, scale)
        layer = Layer(np.zeros(layer.weight.shape), found.bias)
        layer.weight[:, is_chosen] = found.weight
    return layer, False


def _working_set(surface: Surface, layer: Layer, pulls: Matrix) -> tuple[np.ndarray, bool]:
    """The inputs in use and those that most want to be; and whether none does."""
    in_use = layer.weight.any(axis=0)
    excess = np.abs(pulls @ surface.centred).max(axis=0) - (1 + 1e-9) * surface.l1
    wanting = np.flatnonzero(~in_use & (excess > 0) & (surface.l1 > 0))
    keenest = wanting[np.argsort(-excess[wanting] / surface.l1[wanting])]
    is_chosen = in_use | (surface.l1 == 0)
    is_chosen[keenest[: max(in_use.sum(), 32)]] = True
    return is_chosen, not len(wanting)


def _proximal_step(surface: Surface, layer: Layer, scale: float) -> tuple[Layer, bool]:
    """To the optimum of the cost's quadratic model, or less far; and whether that was no way."""
    terms, n_outputs = surface.terms(layer), len(layer.bias)
    weight = surface.share * (terms.curvature.sum(axis=0) + 1e-300)
    shift, matrix = _coordinates(surface, surface.x, weight / weight.sum(), mixes=False)
    factor, width = matrix.diagonal(), len(shift)
    design = with_intercept((surface.x - shift) * factor, surface.intercept)
    blocks = hessian_of(design, surface.share, terms, pinned=slice(width, None))
    hessian = blocks.reshape(n_outputs * design.shape[1], -1)
    ridge, l1 = (
        np.tile(_with_bias(own, surface.intercept), n_outputs)
        for own in (surface.ridge * factor**2, surface.l1 * factor)
    )
    start = np.column_stack([layer.weight * reciprocal(factor), 0 * layer.bias])[
        :, : design.shape[1]
    ].ravel()
    slope = ((surface.share * terms.slopes) @ design).ravel()
    arguments = (hessian + np.diag(ridge), slope - hessian @ start, Corners.none(len(start)), l1)
    aim, is_lowest = lowest(*arguments, start, scale)

    def at(length: float) -> Layer:
        point = (aim if length == 1 else start + length * (aim - start)).reshape(n_outputs, -1)
        weight = point[:, :width] * factor
        return Layer(
            weight, layer.bias + point[:, width:].sum(axis=1) - (weight - layer.weight) @ shift
        )

    cost, length = surface.cost(layer), 1.0
    slack = 100 * _NEGLIGIBLE * (abs(cost) + scale**2 * weight.sum())
    while length > 1e-12 and not surface.cost(at(length)) <= cost + slack:
        length /= 2
    # A far row may rule the curvature, and then each step gains little though the end is far.
    moves = (aim - start).reshape(n_outputs, -1) @ design.T
    bends = surface.share * (moves * terms.bend(moves)).sum(axis=0)
    is_crawling = bends[np.abs(moves).max(axis=0) > 0.1 * scale].sum() > bends.sum() / 2
    is_small = bends.sum() <= _NEGLIGIBLE * scale**2 * weight.sum() and not is_crawling
    return at(length), bool(is_lowest and length == 1 and is_small)


def _coordinates(
    surface: Surface, x: Matrix, share: PerRow, mixes: bool
) -> tuple[PerColumn, Matrix]:
    """A shift and a matrix that whiten `x`, or unless it `mixes` only standardise it."""
    shift = column_means(x, share) if surface.intercept else np.zeros(x.shape[1])
    if mixes:
        return shift, whitening(x, shift, share, surface.ridge).matrix
    return shift, np.diag(reciprocal(real_spreads(x, shift, share)))


def _with_bias(own: np.ndarray, intercept: bool) -> np.ndarray:
    """With zeros for the bias, which no penalty acts on."""
    return np.pad(own, (0, int(intercept)))
