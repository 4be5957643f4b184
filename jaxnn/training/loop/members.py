"""Runs a method of one `Member` on every member of a block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax

from jaxnn.runtime.trees import select
from jaxnn.training.loop.member import Member
from jaxnn.training.loop.spec import Inputs, Spec


@dataclass(frozen=True)
class Members:
    """`vmap` sits inside the loop, under one shared step counter.

    Around the loop it would turn each `cond` into work done at every step.
    """

    spec: Spec
    inputs: Inputs

    @property
    def axes(self) -> Inputs:
        return jax.tree.unflatten(jax.tree.structure(self.inputs), self.spec.axes)

    def vmap(self, function: Callable[..., Any], *axes: object) -> Callable[..., Any]:
        if self.spec.width == 1:
            return function
        return jax.vmap(function, in_axes=axes, axis_size=self.spec.width)

    def map(self, method: Callable[..., Any], *own: object) -> Any:
        """`method(member, *own)` for each member, where `own` has a member axis first."""

        def one(inputs: Inputs, *own: object) -> Any:
            return method(Member(self.spec, inputs), *own)

        return self.vmap(one, self.axes, *[0] * len(own))(self.inputs, *own)

    def where[Tree](self, mask: jax.Array, new: Tree, old: Tree) -> Tree:
        """`new` for the members in `mask`, and `old` for the rest."""
        if self.spec.width == 1:  # The loop has already ended if its one member has.
            return new
        return jax.vmap(select)(mask, new, old)
