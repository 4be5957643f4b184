"""Runs a function of one member on every member of a block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.training.program import Layout, Problem


@dataclass(frozen=True)
class Members:
    """A block's problems and seeds, inside the compiled program.

    `vmap` sits inside the loop, under one shared step counter. Around the loop it would turn
    each `cond` into work done at every step.
    """

    layout: Layout
    problems: Problem
    seeds: jax.Array  # `(width,)`, or `(1,)` if the members share one.

    @property
    def axes(self) -> Problem:
        return jax.tree.unflatten(jax.tree.structure(self.problems), self.layout.axes)

    def vmap(self, function: Callable[..., Any], *axes: Any) -> Callable[..., Any]:
        if self.layout.width == 1:
            return function
        return jax.vmap(function, in_axes=axes, axis_size=self.layout.width)

    def map(self, function: Callable[..., Any], *own: Any) -> Any:
        """`function(problem, seed, *own)` for each member, where `own` has a member axis first."""
        seeds, seed_axis = self.per_seed(self.seeds)
        return self.vmap(function, self.axes, seed_axis, *[0] * len(own))(
            self.problems, seeds, *own
        )

    def per_seed(self, array: jax.Array) -> tuple[jax.Array, int | None]:
        """An array whose last axis is over `seeds`, and its axis for `vmap`."""
        return (array[..., 0], None) if self.layout.shared_seed else (array, -1)

    def where(self, mask: jax.Array, new: Any, old: Any) -> Any:
        """`new` for the members in `mask`, and `old` for the rest."""
        if self.layout.width == 1:  # The loop has already ended if its one member has.
            return new
        return jax.vmap(select)(mask, new, old)


def select(condition: jax.Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
