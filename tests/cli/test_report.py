"""The report of `jaxnn fit`, and the options of `jaxnn predict`."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jaxnn as jn
from jaxnn.sklearn import TableClassifier

MODEL = Path("jaxnn-out", "model.safetensors")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(1400, 2)), columns=["age", "noise"]).assign(
    town=RNG.choice(["Ayr", "Bath", "Cork"], 1400), code=[f"{n:05}" for n in range(1400)]
)
SIGNAL = 2 * TABLE.age + 2 * (TABLE.town == "Cork") + RNG.logistic(size=1400)


@pytest.fixture
def fit(jaxnn):
    def run(y, *options, table=TABLE):
        table.assign(y=y)[:1000].to_csv("train.csv", index=False)
        table.assign(y=y)[1000:].to_csv("test.csv", index=False, sep=";")
        status, out, err = jaxnn(
            "fit", "train.csv", "--target", "y", "--test", "test.csv", *options
        )
        assert (status, err) == (0, "")
        return out, json.loads(Path("jaxnn-out", "report.json").read_text())

    return run


def predicted(jaxnn, *options):
    return pd.read_csv(
        io.StringIO(jaxnn("predict", MODEL, "test.csv", *options)[1]), dtype={"code": str}
    )


def test_a_rare_class_gets_scikit_learns_scores_and_a_threshold(jaxnn, fit):
    y = np.where(SIGNAL > 4, "fraud", "ok")
    out, report = fit(y)
    chances, is_rare = predicted(jaxnn).probability_fraud, y[1000:] == "fraud"
    assert (report["rows"], report["rarer_class"]) == ({"training": 1000, "held_out": 400}, "fraud")
    for name, score in [
        ("AUC", metrics.roc_auc_score),
        ("average precision", metrics.average_precision_score),
        ("log loss", metrics.log_loss),
    ]:
        assert report["scores"]["model"][name] == pytest.approx(score(is_rare, chances))
        assert re.search(f"{name} +{score(is_rare, chances):.4f}", out)
    for threshold in ("fraud=0.1", "0.9"):
        picks = predicted(jaxnn, "--threshold", threshold).prediction
        assert ((picks == "fraud") == (chances >= 0.1)).all()


def test_ties_are_scored_as_in_scikit_learn():
    y, scores = RNG.integers(2, size=200), RNG.integers(5, size=200)
    assert jn.metrics.auc(y, scores) == pytest.approx(metrics.roc_auc_score(y, scores))
    theirs = metrics.average_precision_score(y, scores)
    assert jn.metrics.average_precision(y, scores) == pytest.approx(theirs)


@pytest.mark.long
def test_auto_reports_its_regression_intervals_and_columns_in_plain_numbers(jaxnn, fit):
    y = 5e4 * (SIGNAL + 3 * TABLE.age**2)
    out, report = fit(y, "--model", "auto")
    rows = predicted(jaxnn, "--interval", 0.9, "--keep", "code,town")
    assert list(rows) == ["code", "town", "prediction", "low", "high"]
    assert rows.code.tolist() == TABLE.code[1000:].tolist()
    ours, plain = (report["scores"][name]["RMSE"] for name in ("model", "regression"))
    assert ours == pytest.approx(metrics.root_mean_squared_error(y[1000:], rows.prediction))
    assert plain > 2 * ours and re.search(f"RMSE +{ours:,.0f} +{plain:,.0f}", out)
    assert not re.search(r"\de[+-]\d|max_steps", out)
    covered = y[1000:].reset_index(drop=True).between(rows.low, rows.high).mean()
    assert report["intervals"]["covered"] == covered
    rises = report["importance"]["columns"]
    assert list(rises) == ["age", "town", "noise"] and abs(rises["noise"]) < rises["town"] / 4


@pytest.mark.long
def test_auto_names_a_column_that_goes_further_than_it_follows(jaxnn, fit):
    table = TABLE.assign(age=TABLE.age.mask(TABLE.index >= 1398, 50))
    out, report = fit(SIGNAL, "--model", "auto", table=table)
    caution = "'age' has 2 values far outside its training range"
    assert caution in out and caution in report["notes"][-1]
    assert caution in jaxnn("predict", MODEL, "test.csv")[2]


def test_the_held_out_curve_is_drawn_but_the_file_keeps_no_rows(fit):
    _, report = fit(SIGNAL)
    saved = jn.load(MODEL)
    assert saved.recipe.validation is None
    last = (2 * saved.outcome.log.values["validation_cost"][-1]) ** 0.5
    assert last == pytest.approx(report["scores"]["model"]["RMSE"])


@pytest.mark.long
def test_a_cross_validated_penalty_tames_a_wide_table_in_any_units(fit):
    wide = pd.DataFrame(RNG.normal(size=(1400, 60))).add_prefix("c")
    y = wide.sum(axis=1) / 30 + RNG.normal(size=1400)
    plain, tamed, in_units = (
        fit(y, *options, table=table)[1]["scores"]["model"]["RMSE"]
        for options, table in [
            ([], wide),
            (["--l2", "cv"], wide),
            (["--l2", "cv"], wide * np.logspace(-6, 6, 60)),
        ]
    )
    assert in_units == pytest.approx(tamed) and tamed < 0.99 * plain


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit train.csv --target y --test test.csv --holdout 0.1", "one of them"),
        ("fit train.csv --target y --test other.csv", "line 2: no training row has the y 'maybe'"),
        ("fit train.csv --target y --l2 much", "a number or cv"),
        ("fit train.csv --target y --l2 cv --model mlp", "for a regression"),
        (f"predict {MODEL} test.csv --threshold 2", "from 0 to 1"),
        (f"predict {MODEL} test.csv --threshold maybe=0.5", "the classes are"),
        (f"predict {MODEL} test.csv --keep name", "no column 'name' for --keep"),
        (f"predict {MODEL} test.csv --interval 0.9", "only the model auto"),
    ],
)
def test_what_cannot_be_done_is_refused_and_the_earlier_model_stays(jaxnn, arguments, message):
    y = np.where(SIGNAL > 0, "yes", "no")
    for name, labels in (("train", y), ("test", y), ("other", "maybe")):
        TABLE.assign(y=labels).to_csv(f"{name}.csv", index=False)
    MODEL.parent.mkdir()
    TableClassifier("logistic").fit(TABLE, y).save(MODEL)
    before, (status, out, err) = MODEL.read_bytes(), jaxnn(*arguments.split())
    assert (status, out) == (1, "") and message in err and MODEL.read_bytes() == before
