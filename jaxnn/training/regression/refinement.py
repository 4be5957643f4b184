"""Takes a regression from where its descent stopped to an optimum that can be confirmed.

The descent's coordinates suit the curvature at the start. A far row rules that curvature and, once
it is fitted, leaves the gradient tiny however far the other rows are from their optimum.
"""

import numpy as np

from jaxnn.models import Layer
from jaxnn.training.regression.likelihood import Terms
from jaxnn.training.regression.surface import Surface

_NEGLIGIBLE = 1e-11  # Of the cost.
_MOST_ROUNDS = 60
_LONGEST = 64  # In Newton steps, each of which moves a settling row's logit by about 1.


def refined(surface: Surface, layer: Layer) -> tuple[Layer, bool]:
    """Better parameters, and whether it is certain that no others have a lower cost to speak of."""
    for _ in range(_MOST_ROUNDS):
        before = layer
        # Settled rows are first left out, as they would hold every step to a crawl. If the step
        # then unsettles one, its curvature was needed.
        for without_settled in (True, False):
            terms = surface.terms(layer)
            terms = unsettled(surface, terms) if without_settled else terms
            step = surface.step(layer, terms)
            layer, length = _along(surface, layer, step.change)
            if step.is_bound and step.gain <= _NEGLIGIBLE + surface.rounding_of_cost(layer, terms):
                return layer, True
            if length > 0.5:
                break
        if all(np.array_equal(*pair) for pair in zip(before, layer, strict=True)):
            break
    return layer, False


def polished(surface: Surface, layer: Layer) -> Layer:
    """Where an optimum exists, the coefficients that only settled rows decide are found too."""
    for _ in range(_MOST_ROUNDS):
        terms = surface.terms(layer)
        step = surface.step(layer, terms)
        layer, length = _along(surface, layer, step.change)
        moves = np.abs(surface.logits(step.change))[terms.curvature > 1e-20]
        if length * moves.max(initial=0) < 1e-4:
            break
    return layer


def unsettled(surface: Surface, terms: Terms) -> Terms:
    """`terms` without the chances that are so near zero that, all together, they cost nothing."""
    pulls = surface.share * np.maximum(np.abs(terms.slopes), terms.curvature)
    # A row in doubt is never settled, however little it weighs.
    small = (pulls < _NEGLIGIBLE) & (pulls < 1e-4 * surface.share)
    settled = small & (pulls * small.sum() < _NEGLIGIBLE)
    if terms.chances is None:
        return Terms(terms.losses, terms.slopes * ~settled, terms.curvature * ~settled)
    logits = np.log(np.where(settled & (surface.targets == 0), 0, terms.chances))
    return surface.likelihood(logits, surface.targets)


def _along(surface: Surface, layer: Layer, change: Layer) -> tuple[Layer, float]:
    """The lowest point along `change`, and its distance in steps.

    It goes by the slope, which shows a far row long after the cost has rounded it away.
    """
    logits, moves = surface.logits(layer), surface.logits(change)
    pull, push = (np.vdot(surface.ridge * own.weight, change.weight) for own in (layer, change))

    def slope(length: float) -> float:
        slopes = surface.likelihood(logits + length * moves, surface.targets).slopes
        return surface.share @ (slopes * moves).sum(axis=0) + pull + length * push

    start, low, high = slope(0), 0.0, 1.0
    if not start < 0:
        return layer, 0.0
    if abs(slope(1)) < -0.01 * start:
        low = 1.0
    else:
        while low < _LONGEST and slope(high) < 0:
            low, high = high, 2 * high
        while not low and high > 1e-40:
            low, high = (high / 16, high) if slope(high / 16) < 0 else (0.0, high / 16)
        for _ in range(12 if 0 < low < _LONGEST else 0):
            middle = (low + high) / 2
            low, high = (middle, high) if slope(middle) < 0 else (low, middle)
    return Layer(layer.weight + low * change.weight, layer.bias + low * change.bias), low
