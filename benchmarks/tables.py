"""The model auto beside gradient boosting: `python -m benchmarks.tables`.

Each side fits all the tables of $JAXNN_DATA/suite in a process of its own.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import publish

EMPTY, USED, CATBOOST = "auto, empty cache", "auto", "CatBoost"
LARGE_ROWS = 500_000


def auto(is_regression, x):
    from jaxnn.sklearn import TableClassifier, TableRegressor

    return TableRegressor() if is_regression else TableClassifier(), x


def catboost(is_regression, x):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(x.select_dtypes(exclude="number"))
    kind = CatBoostRegressor if is_regression else CatBoostClassifier
    model = kind(cat_features=text, verbose=0, allow_writing_files=False)
    return model, x.fillna(dict.fromkeys(text, "NA")).astype(dict.fromkeys(text, object))


def histograms(is_regression, x):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    text = x.select_dtypes(exclude="number")
    return kind(random_state=0), x.astype(dict.fromkeys(text, "category"))


SIDES = {
    EMPTY: auto,
    USED: auto,
    CATBOOST: catboost,
    "HistGradientBoosting": histograms,
}


def on_the_suite(side):
    from sklearn.metrics import log_loss, root_mean_squared_error

    folder, found = Path(os.environ["JAXNN_DATA"], "suite"), {}
    for name, task in pd.read_csv(folder / "index.csv")[["table", "task"]].to_numpy():
        table = pd.read_csv(folder / f"{name}.csv.gz")
        y, n = table.pop(table.columns[-1]).to_numpy(), 3 * len(table) // 4
        model, x = SIDES[side](task == "regression", table)
        started = time.perf_counter()
        model.fit(x[:n], y[:n])
        found[name] = own = {"seconds": time.perf_counter() - started}
        if task == "regression":
            own["loss"] = root_mean_squared_error(y[n:], model.predict(x[n:]))
        else:
            own["loss"] = log_loss(y[n:], model.predict_proba(x[n:]), labels=model.classes_)
        own["predicting"] = time.perf_counter() - started - own["seconds"]
        if task == "regression" and side == USED:
            low, high = model.predict_interval(x[n:]).T
            own |= {"covered": int(((low <= y[n:]) & (y[n:] <= high)).sum()), "rows": len(y) - n}
    return found


def on_a_large_table():
    """22 numbers, one with gaps; seven columns of 3 to 5,000 labels; and a time."""
    from jaxnn.sklearn import TableRegressor

    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(LARGE_ROWS, 22))).add_prefix("x")
    y = np.sin(2 * x.x0) + x.x1 * x.x2 + rng.normal(size=LARGE_ROWS) / 2
    x.loc[rng.random(LARGE_ROWS) < 0.05, "x3"] = np.nan
    for count in (3, 5, 12, 30, 50, 200, 5000):
        labels = rng.integers(count, size=LARGE_ROWS)
        x[f"of {count}"] = np.array([f"label {at}" for at in range(count)], object)[labels]
        y += rng.normal(size=count)[labels] / 2
    x["time"] = pd.to_datetime(rng.integers(10**8, size=LARGE_ROWS), unit="s")
    started = time.perf_counter()
    TableRegressor().fit(x, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {"seconds": time.perf_counter() - started, "gigabytes": peak / 1e9}


def measure(side, cache):
    command = [sys.executable, "-m", "benchmarks.tables", side]
    settings = os.environ | {"JAXNN_CACHE": cache}
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=settings, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def lines_for(frames, ratios, large):
    lines = [
        f"{publish.machine()[:-1]}, catboost {version('catboost')}.",
        "",
        "| Model | Loss over CatBoost's | At worst | Fitting | Over CatBoost's | Predicting |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for side, frame in frames.items():
        seconds, own = frame.seconds.sum(), ratios[side]
        lines.append(
            f"| {side} | {geometric_mean(own):.3f} | {own.max():.3f} | {publish.seconds(seconds)} "
            f"| {seconds / frames[CATBOOST].seconds.sum():.2f} "
            f"| {publish.seconds(frame.predicting.sum())} |"
        )
    ours = frames[USED]
    return [
        *lines,
        "",
        f"The 90% intervals cover {ours.covered.sum() / ours.rows.sum():.1%} of the regressions' "
        f"{ours.rows.sum():,.0f} test rows. A table of {LARGE_ROWS:,} × 30 fits in "
        f"{large['seconds']:.0f} s from an empty cache, in a process that peaks at "
        f"{large['gigabytes']:.2f} GB.",
    ]


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def chart(frames, ratios):
    from matplotlib.ticker import LogLocator

    from jaxnn.plot import style

    figure, [[overall, by_table]] = style.panels(2, size=(5.2, 4.4))
    for side, frame in frames.items():
        at = (frame.seconds.sum(), geometric_mean(ratios[side]))
        overall.plot(*at, "o", color=style.COLOURS[0 if side in (EMPTY, USED) else 6])
        lift = -15 if side in (EMPTY, USED) else 7
        overall.annotate(side, at, (0, lift), textcoords="offset points", ha="center", fontsize=9)
    overall.axhline(1, color="0.7", linewidth=0.8, zorder=0)
    overall.set_xscale("log")
    overall.margins(0.25, 0.15)
    overall.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    style.plain_ticks(overall.xaxis)
    style.finish(overall, "seconds to fit all 16 tables", "test loss over CatBoost's")
    ours = ratios[USED].sort_values(ascending=False)
    by_table.barh(ours.index, ours - 1, left=1, color=[style.COLOURS[int(own > 1)] for own in ours])
    by_table.axvline(1, color="0.3", linewidth=0.8)
    style.finish(by_table, "auto's test loss over CatBoost's", "")
    return figure


def main():
    if len(sys.argv) > 1:
        warnings.simplefilter("ignore")
        print(
            json.dumps(on_a_large_table() if sys.argv[1] == "large" else on_the_suite(sys.argv[1]))
        )
        return
    if not find_spec("catboost") or not Path(os.environ.get("JAXNN_DATA", ""), "suite").is_dir():
        raise SystemExit("install catboost, and set JAXNN_DATA to the folder that holds suite/")
    with tempfile.TemporaryDirectory() as cache:
        frames = {side: pd.DataFrame(measure(side, cache)).T for side in SIDES}
    ratios = {side: frame.loss / frames[CATBOOST].loss for side, frame in frames.items()}
    lines = lines_for(frames, ratios, measure("large", "off"))
    print(pd.DataFrame(ratios).round(3).to_string(), *lines, sep="\n")
    publish.replace_block("tables", lines)
    chart(frames, ratios).savefig(publish.DOCS / "auto.png")


if __name__ == "__main__":
    main()
