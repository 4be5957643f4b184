import pickle
import warnings

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn import linear_model, neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxnn as jn
import jaxnn.sklearn
from jaxnn.sklearn import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor, load
from jaxnn.testing import assert_close
from tests.helpers import IRIS, assert_same, coefficients

X = pd.DataFrame(IRIS.x, columns=list("abcd"))
NAMES = np.array(["setosa", "007", "=1+1"])[IRIS.y]


def network(kind=MLPClassifier, **settings):
    return kind(**{"hidden_layer_sizes": (8,), "random_state": 0, **settings})


@pytest.mark.parametrize("y", [X.d, X[["d"]], X[["c", "d"]]], ids=["flat", "column", "two"])
def test_linear_regression_matches_scikit_learn(y):
    ours, theirs = (
        kind().fit(X[["a", "b"]], y) for kind in (LinearRegression, linear_model.LinearRegression)
    )
    for name in ("coef_", "intercept_"):
        assert_close(getattr(ours, name), getattr(theirs, name))
    assert_close(ours.predict(X[["a", "b"]]), theirs.predict(X[["a", "b"]]))


@pytest.mark.long
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "settings", "exactly"),
    [
        ("Ridge", {"alpha": 3}, {"solver": "svd"}),
        ("Lasso", {"alpha": 0.05}, {"tol": 1e-14, "max_iter": 10**6}),
        ("ElasticNet", {"alpha": 0.1}, {"tol": 1e-14, "max_iter": 10**6}),
        ("PoissonRegressor", {"alpha": 0.1}, {"solver": "newton-cholesky", "tol": 1e-12}),
        ("PoissonRegressor", {"alpha": 0.1, "l1_ratio": 0.7}, {"tol": 1e-12}),
    ],
)
def test_penalised_regressions_match_scikit_learn(name, settings, exactly, intercept, tmp_path):
    x, y, weight = X[["a", "b", "c"]], X.d, np.arange(150) % 4
    ours = getattr(jaxnn.sklearn, name)(fit_intercept=intercept, **settings).fit(x, y, weight)
    theirs = getattr(linear_model, name)(fit_intercept=intercept, **settings, **exactly)
    theirs.fit(x, y, weight)
    assert_close(coefficients(ours), coefficients(theirs), rtol=0, atol=1e-6)
    assert ((ours.coef_ == 0) == (theirs.coef_ == 0)).all()
    with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
        assert clone(ours).fit(x, X[["d"]]).predict(x).shape == (150,)
    ours.save(tmp_path / "model")
    assert load(tmp_path / "model").score(x, y) == pytest.approx(theirs.score(x, y))


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_l1_ratio_matches_scikit_learn(l1_ratio):
    x = StandardScaler().fit_transform(X)
    ours = LogisticRegression(C=0.1, l1_ratio=l1_ratio).fit(x, NAMES)
    theirs = linear_model.LogisticRegression(
        solver="saga", l1_ratio=l1_ratio, tol=1e-12, max_iter=10**5
    )
    theirs.set_params(**({"alpha": 10} if "alpha" in theirs.get_params() else {"C": 0.1}))
    theirs.fit(x, NAMES)
    assert_close(coefficients(ours), coefficients(theirs), rtol=0, atol=1e-6)
    assert ((ours.coef_ == 0) == (theirs.coef_ == 0)).all()


@pytest.mark.long
@pytest.mark.parametrize("class_weight", ["balanced", {"setosa": 3.0}])
def test_logistic_regression_matches_scikit_learn_with_weights(class_weight):
    weight = np.arange(150) % 4
    ours = LogisticRegression(class_weight=class_weight).fit(X, NAMES, weight)
    theirs = linear_model.LogisticRegression(
        class_weight=class_weight, solver="newton-cholesky", tol=1e-13
    )
    theirs.fit(X, NAMES, weight)
    assert_close(
        (ours.coef_, ours.predict_proba(X)), (theirs.coef_, theirs.predict_proba(X)), atol=1e-6
    )
    assert (ours.predict(X) == theirs.predict(X)).all()


def test_a_missed_optimum_warns_in_scikit_learns_category():
    with pytest.warns(ConvergenceWarning):
        LogisticRegression(max_iter=2).fit(X, NAMES)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_shared_mlp_parameters_mean_the_same():
    shared = {
        "solver": "sgd",
        "alpha": 0.5,
        "batch_size": 50,
        "shuffle": False,
        "learning_rate_init": 0.01,
    }
    theirs = network(neural_network.MLPClassifier, **shared, max_iter=1, warm_start=True).fit(
        X, NAMES
    )
    start = pickle.loads(pickle.dumps((theirs.coefs_, theirs.intercepts_)))
    theirs.set_params(max_iter=8).fit(X, NAMES)
    ours = network(**shared, max_iter=8, init=start, scale=False, dtype="float64").fit(X, NAMES)
    assert_close((ours.coefs_, ours.intercepts_), (theirs.coefs_, theirs.intercepts_))
    assert (ours.n_iter_, ours.n_layers_, ours.out_activation_) == (8, 3, "softmax")


@pytest.mark.long
def test_a_pipeline_in_a_grid_search_with_two_workers():
    pipeline = make_pipeline(StandardScaler(), network())
    search = GridSearchCV(
        pipeline, {"mlpclassifier__alpha": [1e-3, 1e3]}, cv=3, n_jobs=2, error_score="raise"
    )
    assert search.fit(X, NAMES).best_params_ == {"mlpclassifier__alpha": 1e-3}
    assert pickle.loads(pickle.dumps(search)).score(X, NAMES) > 0.95


@pytest.mark.long
def test_text_labels_with_validation_class_weights_and_an_ensemble_save_and_load(tmp_path):
    fitted = network(
        activation="logistic", early_stopping=True, class_weight={"007": 2}, n_networks=3
    ).fit(X, NAMES)
    fitted.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == fitted.get_params()
    assert_same(loaded.predict_proba(X), fitted.predict_proba(X))
    assert set(loaded.predict(X)) == set(NAMES)
    assert_close(
        fitted.predict_proba(X),
        np.mean([fit.predict(IRIS.x, dtype="float64") for fit in fitted.fits_], axis=0),
    )
    assert len({fit.cost for fit in loaded.fits_}) == 3
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(X[list("dcba")])


@pytest.mark.parametrize("estimator", [LogisticRegression(), network()], ids=["logistic", "mlp"])
def test_several_labels_at_once(estimator, tmp_path):
    labels = np.column_stack([IRIS.y == 0, IRIS.x[:, 1] > 3]).astype(int)
    clone(estimator).fit(X, labels).save(tmp_path / "model")
    assert load(tmp_path / "model").score(X, labels) > 0.9


@pytest.mark.long
def test_class_weights_move_the_boundary():
    x, y = np.zeros((100, 1)), np.arange(100) < 10
    assert network().fit(x, y).predict_proba(x[:1])[0, 1] == pytest.approx(0.1, abs=0.02)
    assert network(class_weight="balanced").fit(x, y).predict_proba(x[:1])[0, 1] == pytest.approx(
        0.5, abs=0.03
    )


def test_own_validation_rows_give_a_curve_and_pick_the_weights():
    held = {"X_val": X[::2], "y_val": np.roll(NAMES, 20)[::2]}
    fitted = network(max_iter=60, learning_rate_init=0.01).fit(X, NAMES, **held)
    assert len(fitted.validation_loss_curve_) == len(fitted.loss_curve_) == 60
    chances = fitted.predict_proba(X[::2])[
        np.arange(75), np.searchsorted(fitted.classes_, held["y_val"])
    ]
    assert -np.log(chances).mean() == pytest.approx(min(fitted.validation_loss_curve_), rel=1e-4)
    assert min(fitted.validation_loss_curve_) < fitted.validation_loss_curve_[-1]


@pytest.mark.long
@pytest.mark.parametrize("n_networks", [1, 2])
def test_a_warm_start_from_a_file_and_partial_fits_resume_exactly(tmp_path, n_networks):
    whole = network(max_iter=10, n_networks=n_networks).fit(X, NAMES)
    network(max_iter=4, n_networks=n_networks).fit(X, NAMES).save(tmp_path / "model")
    warm = load(tmp_path / "model").set_params(warm_start=True, max_iter=6).fit(X, NAMES)
    stepped = network(n_networks=n_networks)
    for _ in range(10):
        stepped.partial_fit(X, NAMES, classes=NAMES)
    for other in (warm, stepped):
        assert_same(
            (other.predict_proba(X), other.loss_curve_), (whole.predict_proba(X), whole.loss_curve_)
        )


@pytest.mark.long
def test_partial_fit_on_rows_that_lack_a_class():
    streamed = network(learning_rate_init=0.05, scale=False)
    for _ in range(150):
        for rows in (slice(0, 100, 10), slice(50, 150, 10)):
            streamed.partial_fit(X[rows], IRIS.y[rows], classes=[0, 1, 2])
    assert streamed.score(X, IRIS.y) > 0.9


class Absolute(jn.Cost):
    def loss(self, outputs, targets):
        return jnp.abs(outputs - targets)


@pytest.mark.long
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"solver": "lbfgs"},
        {"activation": jnp.sin, "optimizer": optax.rmsprop(0.003)},
        {"cost": Absolute()},
    ],
    ids=["default", "lbfgs", "custom", "cost"],
)
def test_the_regressor_needs_no_scaling(settings):
    y = np.column_stack([X.d * 1e4 + 1e6, X.c * 1e-3])
    assert network(MLPRegressor, **settings).fit(X * 1e5, y).score(X * 1e5, y) > 0.95


def test_partial_fit_outgrows_the_scaling_of_its_first_rows():
    x = np.random.default_rng(0).normal(size=(200, 2))
    x[:10, 0] *= 1e-4
    y, streamed = 200 * x[:, 0] + x[:, 1] + 5, network(MLPRegressor, learning_rate_init=0.01)
    for rows in np.tile(np.arange(200).reshape(20, 10), (10, 1)):
        streamed.partial_fit(x[rows], y[rows])
    assert streamed.score(x, y) > 0.95


@pytest.mark.long
def test_ctrl_c_in_a_warm_start_keeps_each_network_of_an_ensemble(monkeypatch):
    from jaxnn.sklearn import mlp

    def resume(fit, data, **how):
        later = jn.resume(fit, data, **how)
        if fit.seed == seeds[1]:
            raise jn.Interrupted("stopped", later)
        return later

    x = np.linspace(0, 1, 9)[:, None]
    net = mlp.MLPRegressor((2,), max_iter=2, n_networks=3, warm_start=True).fit(x, x[:, 0])
    seeds = [fit.seed for fit in net.fits_]
    monkeypatch.setattr(mlp, "resume", resume)
    with pytest.raises(KeyboardInterrupt):
        net.fit(x, x[:, 0])
    assert [(fit.seed, fit.steps) for fit in net.fits_] == list(zip(seeds, (4, 4, 2), strict=True))
