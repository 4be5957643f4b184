from functools import partial

import jax
import numpy as np
import pytest

import jaxnn as jn
from jaxnn import Layer, testing
from jaxnn.models import ACTIVATIONS, BinnedMLP
from jaxnn.models.binned import BinnedParams, Bins
from jaxnn.testing import Case
from reference import equations

LOG3 = np.log(3)
DEFINITIONS = [
    (jn.LinearRegression(), equations.linear),
    (jn.LinearRegression(intercept=False), lambda layer, x: x @ layer.weight.T),
    (jn.LogisticRegression(), equations.logistic),
    (
        jn.MLP((4, 3), "tanh", "softmax"),
        partial(equations.mlp, hidden=np.tanh, output=equations.softmax),
    ),
    (jn.MLP((4,), "relu"), partial(equations.mlp, hidden=lambda z: z.clip(0), output=lambda z: z)),
    (
        jn.MLP((2,), "sigmoid", "sigmoid", gain=4),
        lambda p, x: equations.mlp(jax.tree.map(lambda a: 4 * a, p), x),
    ),
    (BinnedMLP((4,), "tanh", features=7), equations.binned_mlp),
    (jn.UESMANN((4, 3)), equations.uesmann),
    (jn.HInput((4, 3)), equations.h_as_input),
    (jn.OutputBlending((4, 3)), equations.output_blending),
]
each_model = pytest.mark.parametrize(
    ("model", "definition"), DEFINITIONS, ids=lambda v: type(v).__name__
)


@each_model
def test_equals_its_equation(model, definition):
    testing.verify_model(model, definition)


@each_model
def test_derivatives_and_conformance(model, definition):
    testing.check_derivatives(model)
    testing.check_conformance(model)


@pytest.mark.parametrize(
    ("model", "case"),
    [
        (
            jn.LinearRegression(),
            Case(params=Layer([[2, -1]], [1]), x=[[3, 4], [0, 0]], expected=[3, 1]),
        ),
        (
            jn.LogisticRegression(),
            Case(params=Layer([[LOG3]], [0]), x=[0, 1], expected=[0.5, 0.75]),
        ),
        (
            jn.LogisticRegression(),
            Case(params=Layer([[0], [0], [1]], [0, 0, 0]), x=[LOG3], expected=[[0.2, 0.2, 0.6]]),
        ),
        (
            jn.MLP((2,)),
            Case(
                params=(Layer([[1], [-1]], [0, 0]), Layer([[1, 1]], [5])),
                x=[-2, 3],
                expected=[7, 8],
            ),
        ),
        # The weight doubles at h = 1, and the bias does not.
        (
            jn.UESMANN(()),
            Case(params=(Layer([[LOG3]], [-LOG3]),), x=[1, 1], h=[0, 1], expected=[0.5, 0.75]),
        ),
        (
            jn.HInput(()),
            Case(params=(Layer([[0, LOG3]], [0]),), x=[9, 9], h=[0, 1], expected=[0.5, 0.75]),
        ),
        (
            jn.OutputBlending(()),
            Case(
                params=((Layer([[0]], [0]),), (Layer([[0]], [LOG3]),)),
                x=[0],
                h=0.2,
                expected=[0.55],
            ),
        ),
    ],
)
def test_worked_cases(model, case):
    testing.check_table(model, [case])


@pytest.mark.long
@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_blending_logits_are_those_of_the_blended_probabilities(output):
    model, x, h = jn.OutputBlending((3,), output=output), np.ones((3, 2)), np.array([0, 0.3, 1])
    params = model.init(jax.random.key(0), n_inputs=2, n_outputs=3)
    squashed = getattr(equations, output)(np.asarray(model.logits(params, x, h)))
    np.testing.assert_allclose(squashed, model.apply(params, x, h), rtol=1e-5)
    gradient = jax.grad(jn.CrossEntropy())(params, model, jn.Data(x, np.eye(3), h))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation_differentiates(name):
    testing.check_derivatives(jn.MLP((2,), name), n_inputs=1, n_outputs=1)


def test_starting_weights_are_uniform_and_unrelated_between_seeds():
    def draw(seed, **settings):
        return np.asarray(
            jn.MLP((400,), **settings).init(jax.random.key(seed), 100, 1)[0].weight
        ).ravel()

    first = draw(0)
    assert abs(first).max() == pytest.approx(0.1, rel=1e-3)
    assert np.histogram(first, 10)[0] == pytest.approx(4000, rel=0.06)
    assert abs(np.corrcoef([first, draw(1), np.roll(first, 1)]) - np.eye(3)).max() < 0.02
    assert abs(draw(0, init_range=0.5)).max() == pytest.approx(0.5, rel=1e-3)


def test_models_with_equal_fields_are_still_different():
    assert jn.UESMANN((2,)) != jn.HInput((2,))
    assert jn.MLP([2]) == jn.MLP(2) == jn.MLP((2,))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation": "rleu"}, "activation.*'rleu'"),
        ({"output": "probit"}, "output.*'probit'"),
        ({"hidden": (4, 0)}, "hidden.*got 0"),
        ({"hidden": (2.5,)}, "hidden.*2.5"),
        ({"gain": -1}, "gain.*-1"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        jn.MLP(**settings)


@pytest.mark.parametrize("kind", jn.models.MODULATED.values())
def test_h_is_required_and_one_value_serves_all_rows(kind):
    model, x = kind((2,)), np.eye(3)
    params = model.init(jax.random.key(0), 3, 1)
    np.testing.assert_array_equal(
        model.apply(params, x, 0.5), model.apply(params, x, np.full((3, 1), 0.5))
    )
    with pytest.raises(ValueError, match="h is missing"):
        model.apply(params, x)


def test_ramps_a_flag_and_an_unknown_input_by_hand():
    bins = Bins(
        source=np.array([0, 0, 1, 0]),
        start=np.array([0.0, 1, 2, 0]),
        is_flag=np.array([False, False, True, False]),
        centre=np.array([0, 0, 0.5, 0]),
        scale=np.array([1.0, 1, 2, 0]),
    )
    params = BinnedParams(bins, [1, 2, 1, 1], (Layer([[2, 2, 2, 2]], [1]),))
    case = Case(params=params, x=[[1.5, 2], [0.25, -1], [3, 0]], expected=[4, 1.25, 3])
    testing.check_table(BinnedMLP((), features=4), [case])
