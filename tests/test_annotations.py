"""The annotations in a user's code, which may name what is imported only for mypy."""

from typing import TYPE_CHECKING

import equinox as eqx
import optax
import pytest

import jaxnn as jn
from jaxnn.testing.discovery import _takes_cost_arguments

if TYPE_CHECKING:
    from jax import Array

LINE = jn.Data([0.0, 1.0, 2.0], [1.0, 3.0, 5.0])


def test_a_cost_with_such_a_field():
    class Scaled(jn.Cost):
        factor: Array = 1.0

        def loss(self, outputs: Array, targets: Array) -> Array:
            return self.factor * (outputs - targets) ** 2

    cost = Scaled(3.0, l2=0.5)
    assert (cost.factor, cost.l2) == (3.0, 0.5)


def test_an_optimizer_with_such_an_argument():
    def descent(rate: Array):
        return optax.sgd(rate)

    assert jn.Optimizer(descent, rate=0.1).arguments == {"rate": 0.1}


def test_the_gate_finds_such_a_cost():
    def cost(params, model, data) -> Array: ...

    assert _takes_cost_arguments(cost, skip=0)


class EquinoxLine(eqx.Module):
    layer: eqx.nn.Linear

    def __call__(self, x: Array) -> Array:
        return self.layer(x)


@pytest.mark.long
def test_a_module_with_such_arguments_trains():
    model = jn.from_equinox(lambda key: EquinoxLine(eqx.nn.Linear(1, 1, key=key)))
    recipe = jn.Recipe(jn.Optimizer(optax.sgd, learning_rate=0.1), steps=500)
    fit = jn.fit(model, LINE, cost=jn.SquaredError(), recipe=recipe)
    assert fit.cost < 1e-6


def test_a_new_default_for_a_field_is_used_or_refused():
    class Annotated(jn.SquaredError):
        l2: float = 3.0

    class Bare(jn.Huber):
        delta = 4.0

    assert (Annotated().l2, Annotated(2.0).l2) == (3.0, 2.0)
    with pytest.raises(ValueError, match=r"write delta: float = 4\.0"):
        Bare()
