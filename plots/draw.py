"""Draws every figure in this folder: `make plots`. It needs TensorFlow.

The Boolean map is drawn from its CSV, which `jaxnn boolmap --published --out plots` writes.
The studies in examples/ draw their own.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import optax
from sklearn import datasets, linear_model

import jaxnn as jn
from jaxnn import plot
from reference import tensorflow_fits

FOLDER = Path(__file__).parent
KINDS = {"UESMANN": jn.UESMANN, "h as input": jn.HInput, "output blending": jn.OutputBlending}


def descent(rate, **settings):
    return jn.Recipe(jn.Optimizer(optax.sgd, learning_rate=rate), **settings)


def regressions():
    recipe = descent(0.07, steps=3000, stop=jn.CostChange(1e-9))
    for name, rows, features in (("lines", 60, 1), ("planes", 100, 2), ("planes_5_rows", 5, 2)):
        x, y = datasets.make_regression(rows, features, noise=30, bias=20, random_state=1)
        fit = jn.fit(jn.LinearRegression(), jn.Data(x, y), recipe=recipe)
        weight, bias = tensorflow_fits.easynn_linear(x, y)
        fits = {"jaxnn": fit, "TensorFlow": lambda x, w=weight, b=bias: x @ w + b}
        yield name, plot.fitted(fits, x, y)
        if name == "planes":
            yield "predicted_against_actual", plot.predicted_against_actual(fits, x, y)
            yield (
                "parameters",
                plot.parameters({"jaxnn": fit, "TensorFlow": jn.Layer(weight[None], bias[None])}),
            )


def classifications():
    x, y = datasets.make_classification(
        100, 2, n_redundant=0, n_clusters_per_class=1, class_sep=0.8, random_state=7
    )
    fits = {
        "jaxnn": jn.fit(
            jn.LogisticRegression(),
            jn.Data(x, y),
            recipe=descent(0.3, steps=3000, stop=jn.CostChange(1e-5)),
        ),
        "Keras": tensorflow_fits.easynn_logistic(x, y),
        "scikit-learn (penalised by default)": linear_model.LogisticRegression()
        .fit(x, y)
        .predict_proba,
    }
    yield "decision_lines", plot.decision_boundaries(fits, x, y)
    moons = jn.Data(*datasets.make_moons(200, noise=0.2, random_state=0))
    models = {
        "logistic regression": jn.LogisticRegression(),
        "MLP": jn.MLP((16,), "tanh", "sigmoid"),
    }
    fits = {name: jn.fit(model, moons) for name, model in models.items()}
    yield "decision_boundaries", plot.decision_boundaries(fits, moons.x, moons.y)


def learning_rates():
    line = jn.Data(np.arange(5.0), 2 * np.arange(5.0) + 1)
    rates = (0.01, 0.1, 0.25, 0.5)
    recipes, watch = [descent(rate, steps=60) for rate in rates], {"path": jn.Watch("params")}
    runs = jn.fit_many(jn.LinearRegression(), line, recipe=recipes, watch=watch)
    fits = {f"rate {rate}": fit for rate, fit in zip(rates, runs[:, 0], strict=True)}
    yield "cost_curves", plot.cost_curves(fits)
    yield "cost_contours", plot.cost_contours(fits["rate 0.25"], line, ["slope"])


def lasso():
    x, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    yield "penalty_path", plot.penalty_path(jn.penalty_path(jn.LinearRegression(), jn.Data(x, y)))


def digits():
    table = datasets.load_digits()
    images = jn.Data(table.images / 16, table.target)
    train, held_out = images.take(slice(1280)), images.take(slice(1280, None))
    fit = jn.fit(jn.LogisticRegression(), train, jn.CrossEntropy(l2=10.0))
    yield "weight_images", plot.weight_images(fit)
    adam = jn.Optimizer(optax.adam, learning_rate=0.01)
    runs = jn.fit_many(
        jn.MLP((32,), output="softmax"),
        jn.datasets.subsets(train, (20, 40, 80, 160, 320, 640, 1280)),
        recipe=jn.Recipe(adam, steps=1000, batch_size=20),
        seeds=range(20),
        watch={"training accuracy": "accuracy", "test accuracy": jn.Watch("accuracy", held_out)},
    )
    yield "learning_curve", plot.learning_curve(runs, ["training accuracy", "test accuracy"])


def modulated():
    data, recipe = (
        jn.datasets.boolean_pairing("xor", "and"),
        descent(0.1, epochs=75_000, batch_size=1, shuffle="stride"),
    )

    def populations(recipe):
        return {
            name: jn.fit_many(kind((2,)), data, jn.SquaredError(), recipe, seeds=range(500))
            for name, kind in KINDS.items()
        }

    full = populations(recipe)
    best = {name: runs.best() for name, runs in full.items()}
    yield "output_against_h", plot.output_against_h(best, data.x[::2])
    yield "xor_to_and", plot.transitions(best)
    yield "cost_spread", plot.cost_spread(full)
    yield "share_solved", plot.share_solved(populations(replace(recipe, stop=jn.MaxError(0.4))))


def boolean_map():
    shares = np.loadtxt(FOLDER / "boolean_map.csv", delimiter=",", skiprows=1)[:, 2].reshape(16, 16)
    yield (
        "boolean_map",
        plot.boolean_map(shares, "UESMANN 2-2-1: % of 1,000 correct after 75,000 epochs"),
    )


if __name__ == "__main__":
    for group in (
        regressions,
        classifications,
        learning_rates,
        lasso,
        digits,
        modulated,
        boolean_map,
    ):
        for name, figure in group():
            figure.savefig(FOLDER / f"{name}.png")
            print(f"{name}.png")
