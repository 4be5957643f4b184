import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxnn as jn
from jaxnn import Layer, metrics, testing
from jaxnn.costs.positive import StandardPoisson
from jaxnn.testing import Case

LOGISTIC = jn.LogisticRegression()


def test_squared_error_table():
    line = {"model": jn.LinearRegression(), "params": Layer([[3]], [4])}
    testing.check_table(
        jn.SquaredError(l2=2),
        [
            Case(x=[1, 2], y=[0, 0], expected=1.25),
            Case(x=[[1, 2]], y=[[0, 0]], expected=2.5),
            Case(x=[0, 0], y=[0, 2], weight=[3, 1], expected=0.5),
            Case(x=[0, 0], y=[4, 4], expected=2 / 4 * 9, **line),  # The bias goes free.
        ],
    )


def test_cross_entropy_table():
    testing.check_table(
        jn.CrossEntropy(),
        [
            Case(x=[0], y=[1], expected=np.log(2)),
            Case(x=[100], y=[0], expected=100),
            Case(x=[[0, 0, np.log(2)]], y=[2], output="softmax", expected=np.log(2)),
            Case(x=[[0, 0, np.log(2)]], y=[[1, 0, 0]], output="softmax", expected=np.log(4)),
        ],
    )


def test_poisson_table():
    log_2 = np.log(2)
    testing.check_table(
        jn.Poisson(),
        [
            Case(x=[0], y=[0], expected=1),
            Case(x=[log_2], y=[3], expected=2 - 3 * log_2 + np.log(6)),
            Case(x=[-200], y=[1], expected=200),  # A mean of 0 in float32.
        ],
    )
    testing.check_table(jn.Poisson(deviance=True), [Case(x=[log_2], y=[2], expected=0)])


def test_gamma_table():
    testing.check_table(
        jn.Gamma(),
        [Case(x=[0], y=[3], expected=3), Case(x=[np.log(4)], y=[2], expected=0.5 + np.log(4))],
    )


def test_huber_table():
    testing.check_table(
        jn.Huber(delta=2),
        [Case(x=[1], y=[0], expected=0.5), Case(x=[0, 0], y=[5, -2], expected=(8 + 2) / 2)],
    )


def test_quantile_table():
    line = {"model": jn.LinearRegression(), "params": Layer([[-3]], [4])}
    testing.check_table(
        jn.Quantile(q=0.9, l1=2),
        [
            Case(x=[0], y=[10], expected=9),
            Case(x=[10], y=[0], expected=1),
            Case(x=[0, 0], y=[4, 4], expected=2 / 2 * 3, **line),
        ],
    )


def test_the_poisson_cost_is_exact_from_no_counts_to_a_million():
    counts = np.array([0, 1e-9, 0.5, 1, 2, 7, 100, 1e6])
    with jax.enable_x64():
        losses = jn.Poisson().loss(jax.numpy.asarray(counts + 1), jax.numpy.asarray(counts))
    expected = counts + 1 - counts * np.log1p(counts) + special.gammaln(counts + 1)
    np.testing.assert_allclose(losses, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("cost", "output", "log_density"),
    [
        (jn.SquaredError(), "linear", stats.norm.logpdf),
        (jn.CrossEntropy(), "sigmoid", stats.bernoulli.logpmf),
        (jn.CrossEntropy(l2=3), "softmax", lambda y, p: stats.multinomial.logpmf(y, 1, p)),
        (jn.Poisson(), "exp", stats.poisson.logpmf),
        (jn.Gamma(l1=2), "exp", lambda y, mean: stats.gamma.logpdf(y, 1, scale=mean)),
        (jn.Huber(delta=0.7), "linear", lambda y, centre: -special.huber(0.7, y - centre)),
        (
            jn.Quantile(q=0.8),
            "linear",
            lambda y, centre: stats.laplace_asymmetric.logpdf(y, 2, centre, 2.5),
        ),
    ],
)
def test_is_a_negative_log_density(cost, output, log_density):
    testing.verify_cost(cost, log_density, output=output)
    testing.check_derivatives(cost, output=output)
    testing.check_conformance(cost, output=output)


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_flat_and_column_vectors_never_broadcast_to_all_pairs(shape):
    values = np.array([1.0, 2, 3])
    identity = Layer(np.ones((1, 1)), np.zeros(1))
    data = jn.Data(values, values.reshape(shape), weight=values.reshape(shape))
    assert jn.SquaredError()(identity, jn.LinearRegression(), data) == 0
    modulated = jn.Data(np.ones(3), values.reshape(shape), h=(values - 1).reshape(shape))
    assert jn.SquaredError()((identity,), jn.UESMANN((), output="linear"), modulated) == 0
    assert metrics.mse(values, values.reshape(shape)) == 0


@pytest.mark.parametrize(
    ("logit", "y", "loss", "slope"), [(0.0, 1, np.log(2), -0.5), (100.0, 0, 100, 1)]
)
def test_gradient_at_zero_and_far_out(logit, y, loss, slope):
    params = Layer(np.full((1, 1), logit), np.zeros(1))
    value, gradient = jax.value_and_grad(jn.CrossEntropy())(params, LOGISTIC, jn.Data([1.0], [y]))
    assert (value, gradient.weight[0, 0]) == pytest.approx((loss, slope))


@pytest.mark.parametrize("label", [3, -1])
def test_a_label_without_an_output_is_never_a_finite_cost(label):
    params = Layer(np.zeros((3, 1)), np.zeros(3))
    assert np.isnan(jn.CrossEntropy()(params, LOGISTIC, jn.Data([1.0], [label])))


def test_metrics():
    assert metrics.mse([[0, 0], [0, 0]], [[1, 1], [1, 3]]) == 3
    assert metrics.accuracy([0, 1, 1], [0.2, 0.9, 0.4]) == pytest.approx(2 / 3)
    assert metrics.accuracy([2, 0], [[0.1, 0.2, 0.7], [0.1, 0.8, 0.1]], weight=[3, 1]) == 0.75
    assert metrics.confusion([0, 0, 1], [0, 1, 1]).tolist() == [[1, 1], [0, 1]]
    with pytest.raises(ValueError, match=r"\(2, 1\) but predicted has \(3, 1\)"):
        metrics.mse([1, 2], [1, 2, 3])


@pytest.mark.parametrize("cost", [jn.Poisson(), jn.Gamma()], ids=["Poisson", "Gamma"])
def test_a_loss_takes_numpy_float64_targets_without_a_warning(cost):
    outputs, targets = np.array([1.0, 3.0]), np.array([1.0, 4.0])
    narrow = cost.loss(outputs.astype(np.float32), targets.astype(np.float32))
    np.testing.assert_allclose(cost.loss(outputs, targets), narrow, rtol=1e-5)


@pytest.mark.parametrize("spread", [0.01, 0.5, 2])
def test_standard_poisson_is_half_the_deviance_over_the_squared_spread(spread):
    amounts, means = np.array([0, 0.5, 1, 3]), np.array([0.2, 1, 1, 2])
    loss = StandardPoisson(spread).loss(np.log(means) / spread, (amounts - 1) / spread)
    assert np.asarray(loss) * spread**2 == pytest.approx(special.kl_div(amounts, means), abs=1e-6)


def test_standard_poisson_without_a_spread_is_the_squared_error_however_far_the_output():
    value, slope = jax.value_and_grad(StandardPoisson(0.0).loss)(997.0, -3.0)
    assert (value, slope) == (500_000, 1000)


def test_standard_poisson_table():
    testing.check_table(
        StandardPoisson(0.5),
        [Case(x=[0], y=[-2], expected=4), Case(x=[0], y=[2], expected=4 * (2 * np.log(2) - 1))],
    )


def test_standard_poisson_is_a_negative_log_density():
    def log_density(y, outputs):
        amounts, means = 1 + y / 2, np.exp(outputs / 2)
        return -4 * special.kl_div(amounts, means)

    def targets(rng, shape):
        return 2 * (rng.poisson(1, shape) - 1.0)

    testing.verify_cost(StandardPoisson(0.5), log_density, targets=targets)
    testing.check_derivatives(StandardPoisson(0.5), targets=targets)
