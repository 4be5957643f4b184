"""A DataFrame means what its file does, and a model goes from either to the other."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from jaxnn.sklearn import TableClassifier, TableRegressor, load
from tests.helpers import ROOT

MODEL = Path("jaxnn-out", "model.safetensors")
RNG = np.random.default_rng(0)
RAW = pd.DataFrame(
    {
        "id": np.arange(300) + 1,
        "size": np.where(RNG.random(300) < 0.1, np.nan, RNG.normal(size=300).round(3)),
        "town": RNG.choice(["Ayr", "Bath", "None", "=1+1"], 300),
        "zip": RNG.choice(["02116", "10001", "94110"], 300),
        "lift": RNG.random(300) < 0.5,
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(700, size=300), "D"),
    }
)
PRICE = (
    (RAW["size"].fillna(2) + (RAW.town == "None") + 2 * (RAW.zip == "02116") + RAW.lift).rename(
        "price"
    )
    + RNG.normal(size=300) / 10
    + (RAW.sold.dt.day_of_week == 0)
)


def written(out):
    return pd.read_csv(io.StringIO(out))


@pytest.fixture(scope="module")
def auto():
    return TableRegressor().fit(RAW, PRICE)


@pytest.mark.long
@pytest.mark.parametrize("model", ["linear", "mlp", "auto"])
def test_the_command_and_the_estimator_fit_one_model_and_open_each_others_files(jaxnn, model):
    RAW.assign(price=PRICE).to_csv("t.csv", index=False)
    assert jaxnn("fit", "t.csv", "--target", "price", "--holdout", 0, "--model", model)[0] == 0
    expected = written(jaxnn("predict", MODEL, "t.csv")[1]).prediction.to_numpy()
    loaded = load(MODEL)
    assert loaded.model == model and list(loaded.feature_names_in_) == list(RAW)
    # pandas reads 02116 as 2116, None as a gap, and the dates as text.
    for frame in (RAW, pd.read_csv("t.csv"), RAW[RAW.columns[::-1]]):
        assert loaded.predict(frame) == pytest.approx(expected, abs=1e-12)
    ours = TableRegressor(model).fit(RAW, PRICE)
    assert ours.predict(RAW) == pytest.approx(expected, abs=0.02 if model != "linear" else 1e-9)
    ours.save("ours.safetensors")
    back = written(jaxnn("predict", "ours.safetensors", "t.csv")[1]).prediction
    assert back.to_numpy() == pytest.approx(ours.predict(RAW), abs=1e-12)


def test_a_file_keeps_the_settings_notes_and_intervals(auto, tmp_path):
    auto.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert (loaded.get_params(), loaded.notes_) == (auto.get_params(), auto.notes_)
    assert "'id': a row number" in loaded.notes_[0]
    assert np.array_equal(loaded.predict_interval(RAW, 0.8), auto.predict_interval(RAW, 0.8))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.convert_dtypes(),
        lambda x: x.astype(object),
        lambda x: x.astype({"town": "category", "zip": "category", "lift": int}),
        lambda x: x.set_axis([7] * len(x)).assign(extra="?").drop(columns="id"),
        lambda x: x.rename(columns=str.upper),
        lambda x: x.to_numpy(),
        lambda x: x.assign(sold=x.sold.dt.date),
        lambda x: x.assign(sold=x.sold.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        *(
            lambda x, form=form: x.assign(sold=x.sold.dt.strftime(form))
            for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%a, %d %B %Y")
        ),
    ],
)
def test_other_types_and_spellings_predict_the_same(auto, change):
    assert np.array_equal(auto.predict(change(RAW)), auto.predict(RAW))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(columns="town"), "no column 'town'"),
        (lambda x: x.assign(size="big"), "row 0: column 'size' needs a number, got 'big'"),
        (lambda x: x.assign(size=np.inf), "row 0: column 'size' needs a number, got 'inf'"),
        (lambda x: x.assign(sold="soon"), "holds dates, but 'soon' is not one"),
        (lambda x: x.assign(sold=20240101), "holds dates, but '20240101"),
        (lambda x: x.assign(sold="03/04/2024"), "day or the month first"),
        (lambda x: x[:2].assign(sold=["13/04/2024", "04/13/2024"]), "all dates in one way"),
        (lambda x: x.assign(sold=x.sold.dt.strftime("%y-%m-%d")), "year first or last"),
        (lambda x: x.to_numpy()[:, 1:], "X has 5 features"),
        (lambda x: pd.concat([x, x.town], axis=1), "more than one column named 'town'"),
    ],
)
def test_rows_that_cannot_be_read_are_refused(auto, change, message):
    with pytest.raises(ValueError, match=message):
        auto.predict(change(RAW))


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        (TableRegressor, RAW.sold, "a date or a duration in a unit"),
        (TableRegressor, RAW.sold - RAW.sold.min(), "a date or a duration in a unit"),
        (TableClassifier, pd.cut(PRICE, 3), r"y holds intervals, such as \(.*astype\(str\)"),
    ],
    ids=["dates", "durations", "intervals"],
)
def test_targets_that_need_converting_are_refused_with_advice(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(RAW, y)


def test_a_lone_date_is_read_as_the_training_dates_were():
    model = TableRegressor().fit(RAW.assign(sold=RAW.sold.dt.strftime("%d/%m/%Y")), PRICE)
    april, march, either = (
        model.predict(RAW[:1].assign(sold=day)) for day in ("2024-04-03", "2024-03-04", "3/4/2024")
    )
    assert either == april != march


@pytest.mark.long
@pytest.mark.parametrize("labels", [[3, 10], ["007", "x"], [False, True], ["b", "a", "c"]])
def test_labels_come_back_as_they_were_given(jaxnn, labels):
    y = pd.Series(np.array(labels)[pd.qcut(PRICE, len(labels), labels=False)], name="y")
    RAW.assign(y=y).to_csv("t.csv", index=False)
    jaxnn("fit", "t.csv", "--target", "y", "--l2", 1)
    TableClassifier("logistic", l2=1).fit(RAW, y).save("ours")
    for model in map(load, (MODEL, "ours")):
        assert model.classes_.tolist() == sorted(labels) and model.score(RAW, y) > 0.7


def test_columns_can_be_ignored_or_given_a_kind():
    x = RAW.assign(rooms=np.arange(300) % 3, floor=pd.Categorical(np.arange(300) % 2 * 5))
    model = TableRegressor("linear", ignore=["town", "zip"], categorical="rooms", numeric=["id"])
    inputs = model.fit(x, PRICE).table_model_.schema.inputs
    assert inputs == ["id", "size", "lift = True", "rooms = 1", "rooms = 2", "floor = 5"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "forest"}, "model must be one of 'auto', 'linear'"),
        ({"model": "logistic"}, "does not suit"),
        ({"epochs": 5}, "epochs= is for networks"),
        ({"l2": 1}, "chooses its own"),
        ({"ignore": "colour"}, "no column 'colour' for ignore="),
    ],
)
def test_a_refit_that_is_refused_changes_nothing(auto, settings, message):
    model = clone(auto).set_params(**settings)
    vars(model).update({name: own for name, own in vars(auto).items() if name.endswith("_")})
    with pytest.raises(ValueError, match=message):
        model.fit(RAW.drop(columns="zip"), PRICE)
    assert np.array_equal(model.predict(RAW), auto.predict(RAW))


def test_a_released_commands_file_predicts_raw_rows():
    folder = ROOT / "tests" / "io" / "format_1"
    rows = pd.read_csv(
        folder / "gaps.csv", dtype=str, keep_default_na=False, skip_blank_lines=False
    )
    expected = np.loadtxt(folder / "gaps-predicted.csv", skiprows=1)
    assert load(folder / "gaps.safetensors").predict(rows) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (1234567890123456700 + np.arange(3),) * 2,
        (pd.array([2**60, 2**60 + 1, None]),) * 2,
        ([0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3])),
        (["01", "02", "03"], ["1", "2", "3"]),
        (pd.date_range("2024-01-01", periods=3), ["2024-01-01", "2024-01-02", "2024-01-03"]),
    ],
)
def test_labels_are_matched_across_types(trained, given):
    rows, y = np.arange(30) % 3, np.arange(30.0) % 3
    model = TableRegressor("linear", categorical="c").fit(
        pd.DataFrame({"c": trained}).iloc[rows], y
    )
    assert model.predict(pd.DataFrame({"c": given})) == pytest.approx([0, 1, 2], abs=1e-9)
    with pytest.warns(UserWarning, match="Hardly any value of 'c'"):
        model.predict(pd.DataFrame({"c": ["new"] * 10}))


def test_columns_named_by_numbers_are_matched_by_name_and_truths_are_numbers():
    x = pd.DataFrame({0: RNG.normal(size=30), 1: np.arange(30) % 2})
    for first, second in [(x, x[[1, 0]]), (x[[1, 0]], x), (x, x.astype({1: bool}))]:
        model = TableRegressor("linear").fit(first, 10 * x[0] + x[1])
        assert model.score(second, 10 * x[0] + x[1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Jan-24", "2024-01-01"),
        ("01/31/65", "1965-01-31"),
        ("31 Jan 49", "2049-01-31"),
        ("2024-01-31 10:00 GMT+2", "2024-01-31 08:00"),
        ("2024-01-31 10:00 UTC-05:00", "2024-01-31 15:00"),
        ("10:30", "1970-01-01 10:30"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*far outside its training range")
def test_what_pandas_would_misread(auto, written, meant):
    days = auto._rows(RAW[:1].assign(sold=written)).x[0, -1]
    assert days == pytest.approx(pd.Timestamp(meant).timestamp() / 86_400, abs=1e-9)
