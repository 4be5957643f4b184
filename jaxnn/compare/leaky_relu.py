"""Leaky ReLUs of any slope, as the `activation` of a network."""

from dataclasses import dataclass

import jax

_NAMES = {0.0: "relu", 0.01: "leaky_relu", 0.2: "leaky_relu_0.2"}


@dataclass(frozen=True)
class LeakyReLU:
    """An `activation` for a network: z where z is positive, and `slope` × z elsewhere.

    >>> from jaxnn.compare import LeakyReLU
    >>> print(LeakyReLU(0.25)(np.array([-4.0, 4.0])))
    [-1.  4.]
    """

    slope: float

    def __call__(self, z: jax.Array) -> jax.Array:
        return jax.nn.leaky_relu(z, self.slope)


def leaky_relu(slope: float) -> str | LeakyReLU:
    """By name where the slope has one, since a model file holds names but not functions."""
    return _NAMES.get(float(slope), LeakyReLU(float(slope)))


def slope_of(activation: object) -> float | None:
    """The negative slope of a leaky ReLU, and None for any other activation."""
    if isinstance(activation, LeakyReLU):
        return activation.slope
    return next((slope for slope, name in _NAMES.items() if slope and name == activation), None)
