"""Each check fails on the kind of fault that it is there to find."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxnn as jn
from jaxnn import testing
from reference import equations


class Unhalved(jn.Cost):
    def loss(self, outputs, targets):
        return (outputs - targets) ** 2


class HalvedPenalty(jn.SquaredError):
    def penalty(self, params, total_weight):
        return super().penalty(params, total_weight) / 2


class StoppedGradient(jn.MLP):
    def logits(self, params, x):
        first, last = params
        return super().logits((first, last._replace(bias=jax.lax.stop_gradient(last.bias))), x)


class CastToFloat32(jn.SquaredError):
    def loss(self, outputs, targets):
        return super().loss(outputs.astype(jnp.float32), targets.astype(jnp.float32))


class ModulatedBiases(jn.UESMANN):
    def logits(self, params, x, h=None):
        return self.forward(
            params, x, lambda layer, a: (1 + h[:, None]) * (a @ layer.weight.T + layer.bias[None])
        )


class WrongAtZero(jn.CrossEntropy):
    def row_losses(self, params, model, data):
        z = model.logits(params, data.x)
        return (jax.nn.relu(z) - z * data.y + jnp.log1p(jnp.exp(-jnp.abs(z)))).sum(axis=1)


@dataclass(frozen=True)
class Bent(jn.LinearRegression):
    bend: object = None

    def logits(self, params, x):
        return self.bend(super().logits(params, x))


def test_a_table_that_shares_the_costs_mistake_passes_but_verification_does_not():
    testing.check_table(Unhalved(), [testing.Case(x=[3], y=[1], expected=4)])
    with pytest.raises(
        AssertionError, match=r"Unhalved, against the negative log-density.*entry \[\d\]"
    ):
        testing.verify_cost(Unhalved(), stats.norm.logpdf)


def test_a_wrong_table_names_the_case_and_both_values():
    cases = [testing.Case(x=[0], y=[0], expected=0), testing.Case(x=[3], y=[1], expected=4)]
    with pytest.raises(AssertionError, match=r"case 1: the value is 2\.0, expected 4\.0"):
        testing.check_table(jn.SquaredError(), cases)
    with pytest.raises(ValueError, match="empty"):
        testing.check_table(jn.SquaredError(), [])


def test_a_halved_penalty():
    with pytest.raises(AssertionError, match="penalty against"):
        testing.verify_cost(HalvedPenalty(), stats.norm.logpdf)


def test_a_stopped_gradient_is_named_by_layer_and_index():
    with pytest.raises(AssertionError, match=r"layer 1 bias\[\d\] is 0\.0, expected \d"):
        testing.check_derivatives(StoppedGradient((2,)))


def test_a_cast_to_float32():
    with pytest.raises(AssertionError, match="finite differences"):
        testing.check_derivatives(CastToFloat32())
    with pytest.raises(AssertionError, match="float64 went in, float32 came out"):
        testing.check_conformance(Bent(bend=lambda z: z.astype(jnp.float32)))


def test_a_gradient_that_is_wrong_only_at_zero():
    with pytest.raises(AssertionError, match="at zero"):
        testing.check_derivatives(WrongAtZero())


def test_uesmann_with_modulated_biases():
    with pytest.raises(AssertionError, match="against the definition"):
        testing.verify_model(ModulatedBiases((2,)), equations.uesmann)


@pytest.mark.parametrize(
    ("bend", "message"),
    [
        (lambda z: z - z.mean(), "one by one"),
        (lambda z: z if z.sum() > 0 else -z, "cannot be traced"),
    ],
)
def test_mixed_rows_and_python_branches(bend, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_conformance(Bent(bend=bend))


def test_nan_and_other_shapes_never_pass():
    for actual in (np.array([1, np.nan]), np.ones((2, 1))):
        with pytest.raises(AssertionError):
            testing.assert_close(actual, np.ones(2), atol=1e9)
