"""Modules of other libraries as jaxnn models. Each library is imported only when it is used."""

from jaxnn.models.adapters.equinox import from_equinox
from jaxnn.models.adapters.flax import from_flax

__all__ = ["from_equinox", "from_flax"]
