"""A user's cost, model or activation means what it computes now, in the user's units."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnn as jn
from jaxnn.runtime.memory import aligned_empty
from jaxnn.sklearn import MLPRegressor
from jaxnn.testing import assert_close
from tests.helpers import IRIS, LINE, adam, assert_same, cost_of, python, sgd

LINEAR = jn.LinearRegression()
RNG = np.random.default_rng
X = RNG(0).normal(size=(200, 2))
NOISY = jn.Data(X, X[:, 0] + RNG(1).normal(size=200))
RAW = jn.Data(X * [100, 0.01] + [2000, 5], 300 * NOISY.y + 1000)
DESCENT = jn.Recipe(adam(0.05), steps=400)


def pinball(errors, tau):
    return jnp.maximum(tau * errors, (tau - 1) * errors)


class Quantile(jn.Cost):
    def __init__(self, tau):
        self.tau = tau

    def loss(self, outputs, targets):
        return pinball(targets - outputs, self.tau)


def share_below(cost):
    return (NOISY.y < jn.fit(LINEAR, NOISY, cost, DESCENT).predict(X)).mean()


def test_an_attribute_counts_as_it_is_now(compilations):
    cost = Quantile(0.05)
    assert share_below(cost) == pytest.approx(0.05, abs=0.02)
    cost.tau = 0.95
    assert share_below(cost) == pytest.approx(0.95, abs=0.02)
    compilations.clear()
    assert share_below(Quantile(0.05)) == pytest.approx(0.05, abs=0.02)
    assert not compilations
    runs = jn.fit_many(LINEAR, NOISY, [Quantile(0.05), cost], DESCENT)
    assert np.diff(runs.params.bias.ravel()) > 2


@pytest.mark.long
def test_a_closed_over_array_counts_as_it_is_now():
    taus = aligned_empty((200, 1), float)  # XLA reads such an array in place.
    taus[:] = 0.1

    def cost(params, model, data):
        return pinball(data.y - model.apply(params, data.x), taus).mean()

    shares = [share_below(cost)]
    taus[:] = 0.9
    shares.append(share_below(cost))
    taus = np.full((200, 1), 0.1)  # The first program again, whose own array has since changed.
    assert [*shares, share_below(cost)] == pytest.approx([0.1, 0.9, 0.1], abs=0.02)


@pytest.mark.long
def test_an_activation_counts_as_it_is_now_in_predict_too():
    slope = 1.0
    model = jn.MLP((3,), lambda z: jnp.tanh(slope * z))
    first = jn.fit(model, NOISY, recipe=DESCENT)
    runs = jn.fit_many(model, NOISY, recipe=DESCENT, seeds=range(2))
    for slope in (1.0, 0.0):  # noqa: B007
        assert_close(first.predict(X), model.apply(first.params, X)[:, 0], atol=1e-5)
        assert_close(runs.predict(X)[0], first.predict(X), atol=1e-3)
    assert np.ptp(jn.fit(model, NOISY, recipe=DESCENT).predict(X)) == 0


@dataclass
class Basis:
    """Neither hashable nor frozen."""

    frequencies: np.ndarray

    def init(self, key, n_inputs, n_outputs):
        return jnp.zeros((n_outputs, len(self.frequencies)))

    def apply(self, params, x):
        return jnp.sin(x * self.frequencies[None]) @ params.T


def test_a_model_counts_as_it_is_now():
    model, data = Basis(np.array([1.0])), jn.Data(X[:, 0], np.sin(3 * X[:, 0]))
    assert jn.fit(model, data, recipe=DESCENT).cost > 0.1
    model.frequencies = np.array([1.0, 3.0])
    assert jn.fit(model, data, recipe=DESCENT).cost < 1e-6


def test_a_schedule_counts_as_it_is_now():
    recipe = jn.Recipe(jn.Optimizer(optax.sgd, learning_rate=lambda step: rate), steps=1)
    for rate in (0.1, 0.2):
        assert jn.fit(LINEAR, LINE, recipe=recipe).params.bias[0] == pytest.approx(5 * rate)


@pytest.mark.long
def test_a_resumed_fit_forgets_the_best_under_a_cost_that_has_changed():
    cost = Quantile(0.02)
    first = jn.fit(LINEAR, NOISY, cost, replace(DESCENT, keep="best"))
    cost.tau = 0.5
    second = jn.resume(first, NOISY, steps=400)
    assert (NOISY.y < second.predict(X)).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.long
def test_a_checkpoint_knows_a_costs_arrays_in_another_process(tmp_path):
    code = """
import sys, jax, numpy as np, jaxnn as jn
from tests.helpers import sgd
PULL = np.linspace(0.5, 1, 200)
PULL[100] = float(sys.argv[2])
def cost(params, model, data):
    return jax.nn.relu(model.apply(params, data.x)).mean() + PULL @ params.weight[0]
try:
    data, recipe = jn.Data(np.eye(200), np.ones(200)), jn.Recipe(sgd(0.1), steps=1)
    print(jn.fit_many(jn.LinearRegression(), data, cost, recipe, checkpoint=sys.argv[1]).size)
except ValueError as error:
    print("other settings" in str(error))
"""
    assert [python(code, tmp_path, value).strip() for value in (1, 1, 2)] == ["1", "1", "True"]


@pytest.mark.long
@pytest.mark.parametrize("model", [jn.MLP((16,), "tanh"), jn.UESMANN((16,), "tanh", "linear")])
def test_a_cost_that_differentiates_the_model_sees_the_users_units(model):
    def decay(params, model, data):  # u' + u = 0 and u(0) = 1.
        def u(x):
            return model.apply(params, x, *[0.0][: data.h is not None])

        value, slope = jax.jvp(u, (data.x,), (jnp.ones_like(data.x),))
        return jnp.mean((slope + value) ** 2) + (u(jnp.zeros((1, 1)))[0, 0] - 1) ** 2

    h = 0 if isinstance(model, jn.UESMANN) else None
    fit = jn.fit(model, jn.Data(np.linspace(0, 3, 50), np.zeros(50), h), decay)
    assert fit.scaling is not None
    assert fit.predict([1.0], h)[0] == pytest.approx(np.exp(-1), abs=0.01)


class Lasso(jn.SquaredError):
    def penalty(self, params, total_weight):
        return sum(1e-3 * jnp.sqrt(1 + leaf**2).sum() for leaf in jax.tree.leaves(params))


class Huber(jn.SquaredError):
    def loss(self, outputs, targets):
        return optax.huber_loss(outputs, targets, delta=100.0)


class Root(jn.SquaredError):
    def mean_loss(self, params, model, data):
        return jnp.sqrt(super().mean_loss(params, model, data))


class Pulled(jn.SquaredError):
    def __call__(self, params, model, data):
        return super().__call__(params, model, data) + jax.tree.leaves(params)[0].sum() ** 2


@pytest.mark.long
@pytest.mark.parametrize("cost", [Lasso(), Huber(), Root(), Pulled()], ids=type)
@pytest.mark.parametrize("model", [LINEAR, jn.MLP((4,), "tanh")], ids=["linear", "mlp"])
def test_each_override_acts_in_the_users_units(model, cost):
    data = replace(RAW, weight=np.arange(200) % 3)
    fit = jn.fit(model, data, cost, replace(DESCENT, steps=50, scale=True))
    assert fit.cost == pytest.approx(cost_of(fit, data), rel=1e-9)
    assert fit.cost < 0.8 * fit.history[0]


@pytest.mark.long
def test_a_penalty_of_ones_own_reaches_its_optimum_on_collinear_columns():
    class OnFirst(jn.SquaredError):
        def penalty(self, params, total_weight):
            return params.weight[0, 0] ** 2

    fit = jn.fit(LINEAR, jn.Data(np.column_stack([LINE.x, LINE.x + 2000]), LINE.y), OnFirst())
    assert_close(fit.params.weight, np.array([[0.0, 2]]), atol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("y", [IRIS.y, IRIS.y == 1], ids=["softmax", "sigmoid"])
def test_a_cross_entropys_own_loss_acts(y):
    class Doubled(jn.CrossEntropy):
        def loss(self, outputs, targets):
            return 2 * super().loss(outputs, targets)

    data, model = jn.Data(IRIS.x, y), jn.LogisticRegression()
    doubled, plain = jn.fit(model, data, Doubled(2.0)), jn.fit(model, data, jn.CrossEntropy(1.0))
    assert doubled.cost == pytest.approx(2 * plain.cost)


@pytest.mark.long
def test_a_subclass_with_its_own_equation_gets_raw_inputs(tmp_path):
    class Exponential(jn.LinearRegression):
        def logits(self, params, x):
            return jnp.exp(super().logits(params, jnp.log(x)))

    x = np.linspace(1, 3, 30)
    jn.save(fit := jn.fit(Exponential(), jn.Data(x, 2 * x**1.5)), tmp_path / "fit")
    assert_close(fit.params, jn.Layer(np.array([[1.5]]), np.log([2])), atol=1e-7)
    assert jn.load(tmp_path / "fit", model=Exponential()).predict([4]) == pytest.approx(16)


def test_an_estimator_hands_its_cost_the_users_units():
    fitted = MLPRegressor((4,), cost=Quantile(0.9), random_state=0).fit(RAW.x[:30], RAW.y[:30])
    errors = RAW.y[:30] - fitted.predict(RAW.x[:30])
    assert fitted.fits_[0].cost == pytest.approx(float(pinball(errors, 0.9).mean()), rel=1e-5)
    assert (errors < 0).mean() == pytest.approx(0.9, abs=0.06)


def rmse(params, model, data):
    return jnp.sqrt(jnp.mean((model.apply(params, data.x) - data.y) ** 2))


@pytest.mark.long
def test_a_function_sees_each_batch_whole_and_unpadded():
    recipe = jn.Recipe(sgd(0.1), epochs=1, batch_size=75, shuffle="none")
    params = jn.Layer(np.zeros((1, 2)), np.zeros(1))
    with jax.enable_x64():
        for start in (0, 75, 150):
            batch = jn.Data(X, NOISY.y[:, None]).take(slice(start, start + 75))
            gradient = jax.grad(rmse)(params, LINEAR, batch)
            params = jax.tree.map(lambda p, g: p - 0.1 * g, params, gradient)
    assert_close(jn.fit(LINEAR, NOISY, rmse, recipe).params, params)
    assert_close(jn.fit_many(LINEAR, NOISY, rmse, recipe, seeds=range(64))[9].params, params)


def test_weights_hold_for_a_mean_over_rows_and_are_refused_otherwise():
    data = jn.Data(np.zeros(2), [0, 10], weight=[3, 1])
    squares = jn.fit(LINEAR, data, lambda p, m, d: jnp.mean((m.apply(p, d.x) - d.y) ** 2))
    assert squares.params.bias[0] == pytest.approx(2.5)
    with pytest.raises(ValueError, match="not a mean over rows"):
        jn.fit(LINEAR, data, rmse)


def test_what_cannot_be_shared_among_rows_or_batches_is_refused():
    def of_a_group(params, model, data):
        within = data.x[:, :1] > 2000
        return (within * (model.apply(params, data.x) - data.y) ** 2).sum() / (within.sum() + 1)

    with pytest.raises(ValueError, match="not a mean over rows"):
        jn.fit(LINEAR, replace(RAW, weight=np.ones(200)), of_a_group)
    with pytest.raises(ValueError, match="overrides __call__"):
        jn.fit(LINEAR, RAW, Pulled(l2=1))


def test_a_mean_for_a_loss_and_a_negative_l2_are_refused():
    class Careless(jn.Cost):
        def __post_init__(self):
            pass

        def loss(self, outputs, targets):
            return jnp.mean((outputs - targets) ** 2)

    with pytest.raises(ValueError, match=r"loss must give the outputs' shape \(5, 1\), got \(\)"):
        jn.fit(LINEAR, LINE, Careless())
    with pytest.raises(ValueError, match="l2 must be a finite number of at least 0, got -5"):
        jn.fit(LINEAR, LINE, Careless(l2=-5))


def test_a_costs_own_fields_come_before_l2():
    class Plain(jn.Cost):
        tau: float
        scales: np.ndarray = np.ones(2)

    @dataclass(frozen=True)
    class Declared(jn.SquaredError):
        tau: float = 0.5

    class Bare(jn.Cost):
        pass

    for kind in (Plain, Declared):
        assert (kind(0.95).tau, kind(0.95).l2, kind(0.95, l2=2).l2) == (0.95, 0, 2)
    assert (Bare(3).l2, jn.SquaredError(3).l2) == (3, 3)


@pytest.mark.long
@pytest.mark.parametrize(
    "setting",
    [
        lambda: jax.debug_nans(True),
        lambda: jax.numpy_dtype_promotion("strict"),
        lambda: jax.default_prng_impl("rbg"),
    ],
    ids=["debug_nans", "strict", "rbg"],
)
def test_jaxs_own_settings_change_nothing(setting):
    def fits():
        blending = jn.OutputBlending((2,)), jn.datasets.boolean_pairing("xor", "and")
        return [jn.fit(*each).params for each in (blending, (LINEAR, NOISY))]

    expected = fits()
    with setting():
        assert_same(fits(), expected)
