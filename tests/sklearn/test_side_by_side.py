"""Where a scikit-learn name is used, it has scikit-learn's meaning, on unscaled data too."""

import copy
import inspect
import re
import warnings

import numpy as np
import pytest
from sklearn import linear_model, neural_network
from sklearn.base import is_classifier
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning

import jaxnn.sklearn as ours
from jaxnn.testing import assert_close
from tests.helpers import ROOT

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(120, 3))
X = Z * [100, 1, 0.1] + [500, 0, 3]
Y = 1000 * (Z @ [1, -1, 0.5] + RNG.normal(size=120)) + 5000
TWO = np.column_stack([Y, Z[:, 0]])
LABELS = np.array(["a", "b", "c"])[np.digitize(Y, [4000, 6000])]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def pair(name, x, y, own=None, **settings):
    """Both libraries' MLPs, fitted from the same start."""
    shared = {"hidden_layer_sizes": (4,), "activation": "tanh", "shuffle": False, "alpha": 0}
    shared |= {"solver": "sgd", "batch_size": 40, "max_iter": 12, "random_state": 0} | settings
    still = shared | {"solver": "sgd", "max_iter": 1, "learning_rate_init": 1e-300}
    start = getattr(neural_network, name)(**still | {"early_stopping": False}).fit(x, y)
    own = {"init": (start.coefs_, start.intercepts_), "scale": False} | (own or {})
    theirs = getattr(neural_network, name)(**shared).fit(x, y)
    return getattr(ours, name)(**shared | own, dtype="float64").fit(x, y), theirs


def assert_alike(pair, *names, rtol=1e-7):
    for name in names:
        mine, theirs = (copy.copy(getattr(each, name)) for each in pair)
        assert np.shape(mine[0] if isinstance(mine, list) else mine) == np.shape(
            theirs[0] if isinstance(theirs, list) else theirs
        ), name
        assert_close(mine, theirs, rtol=rtol, atol=1e-9)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "y", "settings"),
    [
        ("MLPRegressor", Y, {"learning_rate_init": 1e-7}),
        ("MLPRegressor", TWO, {"learning_rate_init": 1e-7, "alpha": 1e3, "batch_size": 120}),
        ("MLPClassifier", LABELS, {"alpha": 3, "momentum": 0.5, "nesterovs_momentum": False}),
        ("MLPClassifier", Y > 5000, {"activation": "logistic", "learning_rate": "constant"}),
        (
            "MLPClassifier",
            LABELS,
            {"solver": "adam", "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-30},
        ),
    ],
)
def test_the_same_steps_and_attributes(name, y, settings):
    both = pair(name, X / 100, y, **settings)
    assert_alike(both, "coefs_", "intercepts_", "loss_curve_", "loss_", "best_loss_")
    for attribute in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(both[0], attribute) == getattr(both[1], attribute), attribute


@pytest.mark.long
@pytest.mark.parametrize("y", [Y, TWO], ids=["one", "two"])
@pytest.mark.parametrize("alpha", [0, 50])
def test_scaling_changes_neither_alpha_nor_the_loss(y, alpha):
    both = pair("MLPRegressor", X, y, {"scale": True}, alpha=1e5 * alpha, learning_rate_init=1e-300)
    assert_alike(both, "loss_curve_")


@pytest.mark.long
def test_alpha_reaches_the_same_optimum_on_unscaled_inputs():
    settings = {"hidden_layer_sizes": (), "solver": "lbfgs", "alpha": 30, "max_iter": 300}
    mine = ours.MLPRegressor(**settings, dtype="float64", tol=1e-8).fit(X, Y)
    assert_close(mine.coefs_[0][:, 0], linear_model.Ridge(30).fit(X, Y).coef_, rtol=1e-5)


def test_alpha_leaves_out_the_held_out_rows():
    same = np.ones((120, 1)), np.ones(120)  # So that any split trains alike.
    settings = {"early_stopping": True, "validation_fraction": 0.5, "batch_size": 20, "alpha": 5}
    assert_alike(pair("MLPRegressor", *same, **settings, max_iter=5), "loss_curve_", "t_")


@pytest.mark.long
@pytest.mark.parametrize("batch_size", [40, 120])
@pytest.mark.parametrize(("tol", "n_iter_no_change"), [(3000, 3), (1e9, 1)])
def test_tol_and_n_iter_no_change(batch_size, tol, n_iter_no_change):
    stop = {"tol": tol, "n_iter_no_change": n_iter_no_change, "max_iter": 3000}
    # At a higher rate the descent is chaotic, and rounding alone parts the two.
    both = pair("MLPRegressor", Z, Y, batch_size=batch_size, learning_rate_init=1e-5, **stop)
    assert both[0].n_iter_ == both[1].n_iter_ < 3000


@pytest.mark.long
def test_tol_is_in_the_targets_units_though_they_are_scaled():
    curve = ours.MLPRegressor((4,), tol=500, n_iter_no_change=2, max_iter=999).fit(X, Y).loss_curve_
    stalled = np.array(curve[1:]) > np.minimum.accumulate(curve)[:-1] - 500
    assert np.convolve(stalled, np.ones(3), "valid").argmax() == len(stalled) - 3 > 0
    assert stalled[-3:].all()


def test_reaching_max_iter_with_a_tolerance_warns():
    with pytest.warns(ConvergenceWarning, match="3 epochs"):
        ours.MLPRegressor((4,), tol=1e-4, max_iter=3).fit(X, Y)
    with warnings.catch_warnings(action="error"):
        ours.MLPRegressor((4,), tol=1e-4).partial_fit(X, Y)


@pytest.mark.long
def test_the_curve_has_every_epoch_and_n_iter_those_of_the_last_call(tmp_path):
    fitted = ours.MLPRegressor((4,), max_iter=5000, warm_start=True).fit(X, Y)
    assert (fitted.n_iter_, len(fitted.loss_curve_)) == (5000, 5000)
    fitted.set_params(max_iter=3).fit(X, Y).save(tmp_path / "model")
    loaded = ours.load(tmp_path / "model")
    assert (loaded.n_iter_, len(loaded.loss_curve_), loaded.t_) == (3, 5003, 5003 * 120)
    assert loaded.partial_fit(X, Y).n_iter_ == 1


def test_one_column_of_targets_gives_flat_predictions():
    with pytest.warns(DataConversionWarning):
        assert ours.MLPRegressor((4,), max_iter=3).fit(X, Y[:, None]).predict(X).shape == (120,)


@pytest.mark.long
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("y", [Y, TWO], ids=["one", "two"])
def test_linear_regression(y, fit_intercept):
    kinds, weight = (ours.LinearRegression, linear_model.LinearRegression), np.arange(120) % 3
    both = [kind(fit_intercept=fit_intercept).fit(X, y, weight) for kind in kinds]
    assert_alike(both, "coef_", "intercept_", "n_features_in_")
    both = [kind(alpha=9).fit(X, y, weight) for kind in (kinds[0], linear_model.Ridge)]
    assert_alike(both, "coef_", "intercept_")


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::FutureWarning")  # scikit-learn is retiring C.
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("y", [LABELS, Y > 5000], ids=["three", "two"])
def test_logistic_regression(y, fit_intercept):
    settings = {"C": 0.2, "fit_intercept": fit_intercept, "solver": "newton-cholesky", "tol": 1e-12}
    kinds = ours.LogisticRegression, linear_model.LogisticRegression
    mine, theirs = both = [kind(**settings).fit(X, y) for kind in kinds]
    assert_alike(both, "coef_", "intercept_", rtol=1e-6)
    assert (mine.n_iter_.shape, list(mine.classes_)) == (
        theirs.n_iter_.shape,
        list(theirs.classes_),
    )
    for method in ("decision_function", "predict_log_proba"):
        assert_close(getattr(mine, method)(X), getattr(theirs, method)(X), atol=1e-6)


WITHOUT_NAMESAKES = {"load", "TableClassifier", "TableRegressor"}


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(set(ours.__all__) - WITHOUT_NAMESAKES))
def test_the_manual_lists_each_missing_name(name):
    kind = getattr(linear_model, name, None) or getattr(neural_network, name)
    y = LABELS if is_classifier(kind()) else abs(Y) / 5000
    settings = {"max_iter": 2} if "MLP" in name else {}
    mine, theirs = getattr(ours, name)(**settings).fit(Z, y), kind(**settings).fit(Z, y)
    missing = set(inspect.signature(kind).parameters) - set(mine.get_params())
    missing |= {
        key for key in vars(theirs) if re.fullmatch("[a-z].*_", key) and not hasattr(mine, key)
    }
    manual = (ROOT / "docs" / "estimators.md").read_text()
    assert [key for key in missing if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("estimator", [ours.LogisticRegression(), ours.MLPClassifier(max_iter=2)])
def test_a_refit_that_fails_changes_nothing(estimator):
    before = estimator.fit(X, LABELS).predict(X)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(X[:, :2] * np.nan, Y > 5000)
    assert (estimator.predict(X) == before).all()


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_masked_values_are_refused(name):
    arrays = {"X": X, "y": Y, "sample_weight": np.arange(120.0)}
    arrays[name] = np.ma.masked_equal(arrays[name], arrays[name][7].flat[0])
    with pytest.raises(ValueError, match=f"{name} has a masked value at row 7"):
        ours.LinearRegression().fit(**arrays)


@pytest.mark.long
def test_bagging_with_early_stopping():
    network = ours.MLPClassifier((4,), early_stopping=True)
    bag = BaggingClassifier(network, n_estimators=12, random_state=0).fit(Z[:30], Z[:30, 0] > 0)
    assert bag.score(Z, Z[:, 0] > 0) > 0.7


def test_labels_of_numpys_string_type_save_and_load(tmp_path):
    labels = LABELS.astype(np.dtypes.StringDType())
    ours.LogisticRegression().fit(X, labels).save(tmp_path / "model")
    assert set(ours.load(tmp_path / "model").predict(X)) == {"a", "b", "c"}


@pytest.mark.long
def test_alpha_leaves_a_small_target_its_fit():
    fitted = ours.MLPRegressor(alpha=1e-4, max_iter=200, random_state=0).fit(X, TWO)
    assert np.std(fitted.predict(X)[:, 1] - TWO[:, 1]) < 0.2
