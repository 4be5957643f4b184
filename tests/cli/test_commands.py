import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxnn as jn
from jaxnn.compare import three_way
from tests.helpers import IRIS, ROOT

MODEL = Path("jaxnn-out", "model.safetensors")
AWKWARD = ["=1+1", r"$\bad$", "[red]\x1b[31m"]


@pytest.fixture
def iris(tmp_path):
    table = pd.DataFrame(IRIS.x, columns=["a", "b", "[/c]", "_d"]).assign(
        kind=np.array(AWKWARD)[IRIS.y]
    )
    table.to_csv(tmp_path / "iris.csv", index=False)
    return table


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "target", "task", "rows"),
    [
        ("penguins.csv", "species", "classification", 344),
        ("winequality-red.csv", "alcohol", "regression", 1599),
        ("admissions.csv", "admit", "classification", 400),
        ("ex2data1.txt", "3", "classification", 100),
    ],
)
def test_fit_then_predict_in_a_new_process(jaxnn, data_folder, tmp_path, name, target, task, rows):
    table = data_folder / "tables" / name
    status, out, err = jaxnn("fit", table, "--target", target)
    assert (status, err) == (0, "")
    assert f"Task: {task}" in out and "baseline" in out and "(intercept)" in out
    assert len(list(MODEL.parent.glob("*.png"))) == (5 if "average precision" in out else 4)
    done = subprocess.run(
        [sys.executable, "-m", "jaxnn.cli", "predict", MODEL, table],
        capture_output=True,
        text=True,
        check=True,
        env={"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT)},
    )
    predicted = pd.read_csv(io.StringIO(done.stdout)).prediction
    actual = pd.read_csv(table, sep=None, engine="python", header=None if target == "3" else 0)
    actual = actual[2 if target == "3" else target]
    assert len(predicted) == rows
    assert (predicted.corr(actual) if task == "regression" else (predicted == actual).mean()) > 0.7


def test_published_coefficients_come_out_by_name(jaxnn, data_folder):
    table = data_folder / "tables" / "admissions.csv"
    _, out, _ = jaxnn("fit", table, "--target", "admit", "--categorical", "rank", "--holdout", 0)
    assert re.search(r"rank = 4 +-1\.55146", out)


@pytest.mark.long
def test_labels_stay_text_and_columns_are_matched_by_name(jaxnn, iris):
    status, out, _ = jaxnn("fit", "iris.csv", "--target", "kind")
    assert status == 0
    assert all(
        text in out
        for text in ("=1+1", r"$\bad$", r"[red]\x1b[31m", "[/c]", "actual ↓  predicted →")
    )
    assert "\x1b" not in out
    in_order = jaxnn("predict", MODEL, "iris.csv")[1]
    assert [row["prediction"] for row in read_csv(in_order)[::60]] == ["'=1+1", *AWKWARD[1:]]
    iris[["_d", "b", "[/c]", "a"]].rename(columns=str.upper).to_csv(
        "other.csv", sep=";", decimal=","
    )
    assert jaxnn("predict", MODEL, "other.csv")[1] == in_order


def test_every_row_is_predicted_even_with_gaps_or_new_categories(jaxnn):
    Path("train.csv").write_text(
        "x,shop,y\n" + "".join(f"{n},{'ab'[n % 2]},{n + n % 2 * 10}.5\n" for n in range(9))
    )
    jaxnn("fit", "train.csv", "--target", "y", "--holdout", 0)
    Path("new.csv").write_text("shop,x\nB,1\nNA,NA\n,\nc,2\n")
    _, out, err = jaxnn("predict", MODEL, "new.csv")
    average_shop = 10 * 4 / 9
    assert [float(row["prediction"]) for row in read_csv(out)] == pytest.approx(
        [11.5, 4.5 + average_shop, 4.5 + average_shop, 2.5 + average_shop]
    )
    assert "'c'" in err and "Filled 4 gaps" in err


def test_a_modulated_network_from_a_table(jaxnn):
    data = jn.datasets.boolean_pairing("or", "and")
    pd.DataFrame(
        {"a": data.x[:, 0], "b": data.x[:, 1], "h": data.h, "y": data.y.astype(int)}
    ).to_csv("t.csv", index=False)
    assert (
        "UESMANN"
        in jaxnn(
            "fit", "t.csv", "--target", "y", "--modulator", "h", "--hidden", 8, "--holdout", 0
        )[1]
    )
    assert [
        int(row["prediction"]) for row in read_csv(jaxnn("predict", MODEL, "t.csv")[1])
    ] == data.y.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit iris.csv", "needs --target"),
        ("fit absent.csv --target a", "absent.csv: No such file"),
        ("fit iris.csv --target e", "no column 'e'"),
        ("fit iris.csv --target a --model forest", "'forest'"),
        ("fit iris.csv --target a --model uesmann", "--modulator"),
        ("fit iris.csv --target a --epochs 5", "for networks"),
        ("fit iris.csv --target a --model mlp --rate -1", "got -1"),
        ("fit iris.csv --target kind --task regression", "line 2.*'=1\\+1'"),
        ("predict iris.csv iris.csv", "not a jaxnn file"),
        ("trials xro", "neither a file nor a built-in"),
        ("trials --show", "report.json: No such file"),
        ("boolmap --hidden two", "--hidden must be"),
        ("fti", "No such command"),
    ],
)
def test_an_error_is_one_line_on_standard_error(jaxnn, iris, arguments, message):
    status, _, err = jaxnn(*arguments.split())
    assert status != 0
    assert re.fullmatch(f"error: .*{message}.*\n", err)


def test_trials_and_showing_them_again(jaxnn):
    status, out, _ = jaxnn(
        "trials", "xor", "--goal", 3, "--status-every", 400, "--average", "--save", "last"
    )
    assert status == 0
    assert all(text in out for text in ("successes: 3", "iteration 400", "averaged outputs"))
    assert jaxnn("trials", "--show")[1] in out
    assert jn.load("jaxnn-out/network-1.safetensors").seed == 0


@pytest.mark.long
def test_trials_on_a_table_save_networks_that_predict_reads(jaxnn, iris):
    options = ("--seeds", "4,2", "--validation", 0.2, "--save", "best", "--mean-tolerance", 0.05)
    assert "successes: 2" in jaxnn("trials", "iris.csv", "--target", "kind", *options)[1]
    assert len(read_csv(jaxnn("predict", "jaxnn-out/network-2.safetensors", "iris.csv")[1])) == 150


@pytest.mark.long
def test_boolmap(jaxnn):
    assert (
        jaxnn("boolmap", "--kind", "hinput", "--networks", 2, "--epochs", 300, "--hidden", 3)[0]
        == 0
    )
    table = pd.read_csv("jaxnn-out/boolean_map.csv", index_col=["a", "b"]).correct
    assert (len(table), table[0, 15], table[6, 9]) == (256, 1, 0)
    assert Path("jaxnn-out/boolean_map.png").exists()


def test_compare_on_the_bundled_sets(jaxnn, keras):
    status, out, _ = jaxnn("compare")
    assert (status, out.count(" agrees "), len(list(Path("jaxnn-out").glob("*.png")))) == (0, 6, 9)


def test_compare_on_a_table(jaxnn, keras, iris):
    status, out, _ = jaxnn("compare", "iris.csv", "--target", "a")
    assert (status, out.count(" agrees ")) == (0, 4)


@pytest.mark.long
def test_compare_without_tensorflow_says_so_and_fails_on_disagreement(jaxnn, iris, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", None)
    status, out, _ = jaxnn("compare", "iris.csv", "--target", "kind")
    assert (status, len(re.findall("Keras +not run", out)), out.count(" agrees ")) == (0, 2, 2)
    assert '".[tensorflow]"' in out
    monkeypatch.setattr(three_way, "L2", 1.01)  # scikit-learn's logistic regression keeps 1.
    status, out, err = jaxnn("compare", "iris.csv", "--target", "kind")
    assert (status, out.count("DISAGREES")) == (1, 1)
    assert "scikit-learn on 'Logistic" in err


@pytest.mark.long
@pytest.mark.parametrize("unit", [1e-3, 1e6])
def test_a_rare_category_is_named_and_bounded_without_moving_the_rest(jaxnn, unit):
    rng = np.random.default_rng(1)
    dose, site = rng.uniform(0, 2, 400), rng.choice(["A", "B"], 400)
    sick = rng.logistic(size=400) < 6 * (dose - 1)

    def slope():
        pd.DataFrame({"dose": dose * unit, "site": site, "sick": sick}).to_csv("t.csv", index=False)
        status, out, err = jaxnn("fit", "t.csv", "--target", "sick", "--holdout", "0")
        assert (status, err) == (0, "")
        return jn.load("jaxnn-out/model.safetensors").params.weight[0], out

    plain, _ = slope()
    site[np.flatnonzero(sick)[:2]] = "C"
    bounded, out = slope()
    assert "by 'site = C'." in out
    assert bounded[0] == pytest.approx(plain[0], rel=0.02)
    assert 0 < bounded[2] < 3
