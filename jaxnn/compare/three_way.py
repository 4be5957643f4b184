"""One objective, fitted in jaxnn, Keras and scikit-learn: the work behind `jaxnn compare`.

Inputs are standardised first, and the penalty is l2 = 1. Regressions must reach the same optimum,
each by its own method. A network has many optima, so all three take the same steps from one start.
"""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import optax
from matplotlib.figure import Figure
from sklearn import linear_model, neural_network
from sklearn.exceptions import ConvergenceWarning

from jaxnn import metrics, plot
from jaxnn.compare.jobs import Job
from jaxnn.compare.keras_models import from_keras, import_keras, keras_in_float64, to_keras
from jaxnn.compare.sklearn_models import from_sklearn
from jaxnn.costs import default_cost
from jaxnn.models import Layer, Linear, LinearRegression, LogisticRegression, Params, output_kind
from jaxnn.shapes import Matrix
from jaxnn.testing.differences import worst_difference
from jaxnn.training.fit import fit
from jaxnn.training.recipe.optimizer import Optimizer
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.results.fit import Fit

LIBRARIES = ("jaxnn", "Keras", "scikit-learn")
L2 = 1.0
TOLERANCE = 1e-5
"""The largest parameter difference that counts as agreement, on standardised columns."""
_NETWORK_STEPS = 300
_MOMENTUM = 0.875  # Keras rounds momentum to float32, which holds this exactly.
_KERAS_MOST_ROUNDS = 200


@dataclass(frozen=True)
class Entry:
    """One library's result. `difference` is from jaxnn's parameters."""

    params: Params
    predict: Callable[[Matrix], Matrix]
    score: float
    difference: float
    first_seconds: float
    later_seconds: float

    @property
    def agrees(self) -> bool:
        return self.difference <= TOLERANCE


def why_no_keras() -> str:
    """Why Keras cannot run, and how to mend that; empty if it can."""
    try:
        backend = import_keras().backend.backend()
    except ImportError as error:
        return str(error)
    if backend != "tensorflow":
        return f"Its backend is {backend}: set KERAS_BACKEND=tensorflow"
    return ""


def figures(job: Job, ours: Fit, entries: dict[str, Entry]) -> dict[str, Figure]:
    predictors = {name: entry.predict for name, entry in entries.items()}
    params = {name: entry.params for name, entry in entries.items()}
    if job.classes:
        scored = plot.confusion(predictors, job.test.x, job.test.y, classes=job.classes)
    else:
        actual = job.test.y * job.y_spread + job.y_mean
        scored = plot.predicted_against_actual(predictors, job.test.x, actual)
    return {
        "predictions": scored,
        "parameters": plot.parameters(params, job.inputs, job.classes),
        "cost": plot.cost_curves({"jaxnn": ours}),
    }


def run(job: Job, with_keras: bool) -> tuple[Fit, dict[str, Entry]]:
    """jaxnn's fit, and each library's entry. A score is accuracy, or R² for a regression."""
    cost, recipe = replace(default_cost(job.model), l2=L2), None
    if not isinstance(job.model, Linear):
        descent = Optimizer(optax.sgd, learning_rate=_network_rate(job), momentum=_MOMENTUM)
        recipe = Recipe(descent, steps=_NETWORK_STEPS, dtype="float64")
    ours, *times = _timed(lambda: fit(job.model, job.train, cost, recipe))
    start = jax.tree.map(np.zeros_like, ours.params)
    if recipe is not None:
        start = fit(job.model, job.train, cost, replace(recipe, steps=0)).params

    def entry(params: Params, predict: Callable[[Matrix], Matrix], *seconds: float) -> Entry:
        params = _centred(jax.tree.unflatten(jax.tree.structure(start), jax.tree.leaves(params)))
        gap = worst_difference(params, _centred(ours.params)).size
        outputs, y = predict(job.test.x), job.test.y
        if job.classes:
            score = metrics.accuracy(y, outputs)
        else:
            score = 1 - metrics.mse(y, outputs) / (y.var() or np.nan)
        return Entry(params, lambda x: predict(x) * job.y_spread + job.y_mean, score, gap, *seconds)

    entries = {"jaxnn": entry(ours.params, ours.predict, *times)}
    if with_keras:
        with keras_in_float64():
            trained, *times = _timed(_keras_fitter(job, start))
        params = from_keras(trained)[1]
        network = to_keras(job.model, params[0] if isinstance(job.model, Linear) else params)
        entries["Keras"] = entry(params, lambda x: network(x).numpy(), *times)
    estimator, *times = _timed(_sklearn_fitter(job, start))
    predict = estimator.predict_proba if job.classes else estimator.predict
    entries["scikit-learn"] = entry(from_sklearn(estimator)[1], predict, *times)
    return ours, entries


def _timed(call: Callable[[], Any]) -> tuple[Any, float, float]:
    clock = [time.perf_counter()]
    for _ in range(2):
        result = call()
        clock.append(time.perf_counter())
    return result, clock[1] - clock[0], clock[2] - clock[1]


def _centred(params: Params) -> Params:
    """A softmax ignores a constant added to every bias, so take it out before comparing."""
    if isinstance(params, Layer) and len(params.bias) > 1:
        return params._replace(bias=params.bias - params.bias.mean())
    return params


def _curvatures(job: Job) -> tuple[float, float]:
    """The least and greatest eigenvalues of the least-squares Hessian, intercept included."""
    x = job.train.x
    values = np.linalg.eigvalsh(x.T @ x / len(x))
    return min(max(values[0], 0.0), 1.0), max(values[-1], 1.0)


def _network_rate(job: Job) -> float:
    """Low enough to be stable, or rounding would grow until the libraries parted."""
    return float(min(0.1, 1 / _curvatures(job)[1]))


def _sklearn_fitter(job: Job, start: Params) -> Callable[[], Any]:
    x, y = job.train.x, job.train.y
    if isinstance(job.model, LinearRegression):
        return lambda: linear_model.Ridge(alpha=L2).fit(x, y)
    if isinstance(job.model, LogisticRegression):
        solver = "newton-cholesky" if start.weight.size < 1000 else "newton-cg"
        settings = {"solver": solver, "tol": 1e-10, "max_iter": 1000}
        return lambda: linear_model.LogisticRegression(**settings).fit(x, y)
    kind = neural_network.MLPClassifier if job.classes else neural_network.MLPRegressor
    network = kind(
        hidden_layer_sizes=(16,),
        activation="tanh",
        solver="sgd",
        alpha=L2,
        batch_size=len(x),
        learning_rate_init=_network_rate(job),
        momentum=_MOMENTUM,
        nesterovs_momentum=False,
        shuffle=False,
        n_iter_no_change=10 * _NETWORK_STEPS,
        warm_start=True,
    )

    def fit_from_start() -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # The only public way to set starting weights is over those of an earlier fit.
            network.set_params(max_iter=1).fit(x, y)
            network.coefs_ = [layer.weight.T.copy() for layer in start]
            network.intercepts_ = [layer.bias.copy() for layer in start]
            return network.set_params(max_iter=_NETWORK_STEPS).fit(x, y)

    return fit_from_start


def _keras_fitter(job: Job, start: Params) -> Callable[[], Any]:
    import tensorflow as tf

    keras, n_rows = import_keras(), len(job.train.x)
    network = to_keras(job.model, start, logits=True)
    for layer in network.layers:
        layer.kernel.regularizer = lambda kernel: L2 / (2 * n_rows) * tf.reduce_sum(kernel**2)
    output = output_kind(job.model, network.output_shape[1])
    losses = {
        "linear": lambda y, z: tf.reduce_sum((z - y) ** 2, axis=1) / 2,
        "sigmoid": lambda y, z: keras.losses.binary_crossentropy(y, z, from_logits=True),
        "softmax": lambda y, z: keras.losses.sparse_categorical_crossentropy(
            y, z, from_logits=True
        ),
    }
    is_regression = isinstance(job.model, Linear)
    optimizer = keras.optimizers.SGD(_network_rate(job), _MOMENTUM)
    if is_regression:  # Nesterov's method, with the settings that its theory gives.
        least, most = _curvatures(job)
        if job.classes:
            least, most = least / 100, most / 2
        root = np.sqrt((most + L2 / n_rows) / (least + L2 / n_rows))
        rate = float(1 / (most + L2 / n_rows))
        optimizer = keras.optimizers.SGD(rate, float((root - 1) / (root + 1)), nesterov=True)
    network.compile(optimizer, losses[output], steps_per_execution=_NETWORK_STEPS, jit_compile=True)
    rows = tf.data.Dataset.from_tensors((job.train.x, job.train.y[:, None])).repeat()
    initial = network.get_weights()

    def fit_from_start() -> Any:
        network.set_weights(initial)
        for velocity in getattr(optimizer, "momentums", ()):
            if velocity is not None:
                velocity.assign(np.zeros(velocity.shape))
        for _ in range(_KERAS_MOST_ROUNDS if is_regression else 1):
            before = network.get_weights()
            network.fit(rows, steps_per_epoch=_NETWORK_STEPS, shuffle=False, verbose=0)
            if worst_difference(network.get_weights(), before).size < TOLERANCE / 100:
                break
        return network

    return fit_from_start
