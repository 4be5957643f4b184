"""The model auto, on tables whose truth is known. Tables of one size share their programs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

from jaxnn.sklearn import TableClassifier, TableRegressor
from jaxnn.tables.auto.intervals import Errors

TRAIN, TEST = slice(1000), slice(1000, None)
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(5000, 4)), columns=list("abcd"))
NOISE, CHANCE = RNG.normal(size=5000), RNG.random(5000)
LINE = X.to_numpy() @ [2, -1, 0.5, 0]


def error(model, x, y):
    return root_mean_squared_error(y[TEST], model.fit(x[TRAIN], y[TRAIN]).predict(x[TEST]))


@pytest.mark.long
def test_it_finds_what_a_regression_cannot():
    y = np.sin(3 * X.a) + X.b * (X.c > 0) + 0.2 * NOISE
    assert error(TableRegressor(), X, y) < 0.3 < 0.8 < error(Ridge(), X, y)


@pytest.mark.long
@pytest.mark.parametrize("noise", [1e-3, 1, 100])
def test_it_keeps_up_with_a_regression_on_a_line(noise):
    y = LINE + noise * NOISE
    assert error(TableRegressor(), X, y) < 1.02 * error(Ridge(1e-9), X, y)


@pytest.mark.long
def test_outliers_in_the_inputs_and_the_target_cost_little():
    x, y = X.copy(), LINE + NOISE
    x.iloc[[3, 2000], [0, 1]], y[7] = [[1e12, 0], [0, -1e300]], 1e9
    with pytest.warns(UserWarning, match="'b' has 1 value far outside"):
        assert error(TableRegressor(), x, y) < 1.07


@pytest.mark.long
def test_far_targets_are_clipped_only_if_the_inputs_do_not_foretell_them():
    is_large = X.index % 100 == 0
    y, x = LINE + NOISE + 5000 * is_large, X.assign(d=np.where(is_large, "firm", "home"))
    assert error(model := TableRegressor(), x, y) < 1.1 and not model.notes_
    assert "Clipped 10 values of target" in model.fit(X[TRAIN], y[TRAIN]).notes_[0]


@pytest.mark.long
def test_far_targets_at_both_ends_of_a_column_are_kept():
    y = NOISE + 5000 * (X.a.abs() > 2.45)
    model = TableRegressor().fit(X[TRAIN], y[TRAIN])
    assert not model.notes_ and model.score(X[TEST], y[TEST]) > 0.5


@pytest.mark.long
def test_a_number_that_goes_with_many_labels_gets_its_slope_within_them():
    product = X.index % 100
    usual = np.random.default_rng(2).uniform(5, 100, 100)[product]
    x = pd.DataFrame({"price": usual * (1 + X.a / 10), "product": "p" + product.astype(str)})
    assert error(TableRegressor(), x, 2 * (usual - x.price) + NOISE) < 1.2


@pytest.mark.long
@pytest.mark.parametrize("change", [lambda y: 1e-9 * y, lambda y: 1e150 * y])
def test_units_make_no_difference(change):
    y = np.abs(X.a) + 0.3 * NOISE
    plain = TableRegressor().fit(X[TRAIN], y[TRAIN]).predict(X[TEST])
    other = TableRegressor().fit(change(X[TRAIN]), change(y[TRAIN])).predict(change(X[TEST]))
    assert np.std(other / change(1) - plain) < 0.02


@pytest.mark.long
def test_a_skewed_target_gets_its_mean_and_intervals_that_follow_its_spread():
    y = np.exp(X.a + 0.5 * NOISE).to_numpy()
    model = TableRegressor().fit(X[TRAIN], y[TRAIN])
    assert np.median(model.predict(X[TEST]) / np.exp(X.a[TEST] + 0.125)) == pytest.approx(
        1, abs=0.06
    )
    low, high = model.predict_interval(X[TEST]).T
    is_covered = (low <= y[TEST]) & (y[TEST] <= high)
    for rows in (X.a[TEST] < 0, X.a[TEST] >= 0):
        assert 0.86 < is_covered[rows].mean() < 0.94


@pytest.mark.long
def test_counts_with_many_zeros_get_nearer_their_mean_than_boosting_does():
    mean = np.exp(X.a - X.b / 2).to_numpy()
    counts = np.random.default_rng(3).poisson(mean)
    model = TableRegressor().fit(X[TRAIN], counts[TRAIN])
    boosted = HistGradientBoostingRegressor(loss="poisson").fit(X[TRAIN], counts[TRAIN])
    of_poisson = model.table_model_.learner.predict(X[TEST].to_numpy(), weights=[0, 1, 0])
    assert of_poisson.min() > 0
    for ours in (model.predict(X[TEST]), of_poisson):
        assert np.abs(ours - mean[TEST]).sum() < np.abs(boosted.predict(X[TEST]) - mean[TEST]).sum()


@pytest.mark.long
def test_a_small_spread_on_a_large_amount_is_learned_as_well_as_without_it():
    y = np.abs(X.a) + 0.1 * NOISE
    assert error(TableRegressor(), X, y + 1e9) < 1.05 * error(TableRegressor(), X, y) < 0.12


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_it_finds_a_checkerboard_of_which_no_column_gives_a_hint(seed):
    x = np.random.default_rng(seed).uniform(-1, 1, (4000, 8))
    y = np.floor(3 * x[:, :2]).sum(axis=1) % 2
    assert TableClassifier().fit(x[:2000], y[:2000]).score(x[2000:], y[2000:]) > 0.9


def test_too_few_errors_give_no_false_interval():
    errors = Errors.learn(np.zeros(19), np.arange(19.0) - 9)
    assert errors.around(np.zeros(1), 0.9).tolist() == [[-9, 9]]
    assert errors.around(np.zeros(1), 0.95).tolist() == [[-np.inf, np.inf]]


@pytest.mark.long
def test_probabilities_are_calibrated_and_balancing_shifts_their_odds():
    truth = 1 / (1 + np.exp(2 - LINE))
    y = (truth > CHANCE).astype(int)
    chances = TableClassifier().fit(X[TRAIN], y[TRAIN]).predict_proba(X[TEST])[:, 1]
    # The true form of model, which shares the chance errors of these training rows.
    theirs = LogisticRegression().fit(X[TRAIN], y[TRAIN]).predict_proba(X[TEST])[:, 1]
    for rows in np.array_split(np.argsort(chances), 5):
        assert chances[rows].mean() == pytest.approx(theirs[rows].mean(), abs=0.02)
    assert log_loss(y[TEST], chances) < 1.02 * log_loss(y[TEST], theirs)
    even = TableClassifier(balanced=True).fit(X[TRAIN], y[TRAIN]).predict_proba(X[TEST])[:, 1]
    share = y[TRAIN].mean()
    assert even / (1 - even) == pytest.approx(chances / (1 - chances) * (1 - share) / share)


@pytest.mark.long
def test_dates_give_a_trend_weekdays_and_hours():
    when = pd.Series(pd.to_datetime(1.6e9 + 6e7 * CHANCE, unit="s")).dt.floor("min")
    y = 3 * CHANCE + (when.dt.day_of_week == 6) + (when.dt.hour < 8) + 0.1 * NOISE
    assert error(TableRegressor(), when.to_frame("when"), y) < 0.2


@pytest.mark.long
@pytest.mark.parametrize(("size", "most"), [(1, 0.72), (0, 0.53)])
def test_thousands_of_labels_help_if_they_matter_and_else_do_no_harm(size, most):
    rng = np.random.default_rng(1)
    labels, a = rng.integers(2000, size=10_000), rng.normal(size=10_000)
    y = 3 * a + size * rng.normal(size=2000)[labels] + 0.5 * rng.normal(size=10_000)
    x = pd.DataFrame({"a": a, "shop": [f"shop {label}" for label in labels]})
    model = TableRegressor().fit(x[:8000], y[:8000])
    assert root_mean_squared_error(y[8000:], model.predict(x[8000:])) < most


@pytest.mark.long
def test_a_real_table_has_half_a_regressions_error_of_11(data_folder):
    table = pd.read_csv(data_folder / "suite" / "concrete.csv.gz")[:772]  # Its training rows.
    y = table.pop("compressive_strength")
    model = TableRegressor().fit(table[:600], y[:600])
    assert root_mean_squared_error(y[600:], model.predict(table[600:])) < 5.5
