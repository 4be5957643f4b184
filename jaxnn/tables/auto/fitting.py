"""Fits an auto model: effects, a regression and networks, and then their weights."""

import numpy as np

from jaxnn import datasets
from jaxnn.data import Data, as_columns
from jaxnn.models import Linear
from jaxnn.models.layers import squash
from jaxnn.runtime.memory import row_chunks
from jaxnn.shapes import Matrix, PerRow
from jaxnn.tables.auto import weighing
from jaxnn.tables.auto.blend import Blend, logits_of
from jaxnn.tables.auto.effects import Effects
from jaxnn.tables.auto.encoding import Encoding, has_many_labels, ordinary_range
from jaxnn.tables.auto.intervals import Errors
from jaxnn.tables.auto.networks import FOLDS, fit_networks
from jaxnn.tables.ridge import ridge_path
from jaxnn.tables.schema import Schema
from jaxnn.training.recipe.validation import split_rows
from jaxnn.training.regression.likelihood import per_output
from jaxnn.training.results.fit import Fit

_AMPLE_VALUES, _AMPLE_ROWS_PER_INPUT = 4_000_000, 30  # More would hardly change a regression.
_FOR_CLASSES, _FOR_NUMBERS = (30, 1), (100, 3, 1e-9)  # Its l2. The last keeps an exact fit exact.


def fit_blend(
    schema: Schema, rows: Data, balanced: bool, seed: int, progress: bool | None
) -> Blend:
    values, y, classes = rows.x, rows.y, rows.y if schema.classes else None
    if len(y) < 2:
        raise ValueError("the model auto needs at least 2 training rows, got 1 sample")
    base, shift, scale, targets = _levels(y, schema, balanced)
    count = min(FOLDS, len(y))
    folds = [
        split_rows(len(y), 1 / count, classes=classes, seed=seed, part=at) for at in range(count)
    ]
    regress = _Regression(schema.regression, targets, classes, seed)

    encoding, effects = Encoding.learn(values, schema.columns), Effects((), ())
    columns = enumerate(schema.columns)
    if sizes := {at: len(own.categories or ()) for at, own in columns if has_many_labels(own)}:
        errors, variances = _residuals(schema.output, regress(encoding, values)[1], targets)
        effects = Effects.learn(values, sizes, errors, variances)
        labels, unaided = values[:, list(sizes)], np.empty((len(y), len(sizes) * len(base)))
        for (
            train,
            held,
        ) in folds:  # An effect that had seen a row's target would be trusted too far.
            own = dict(enumerate(sizes.values()))
            learned = Effects.learn(labels[train], own, errors[train], variances[train])
            unaided[held] = learned.of(labels[held])
        values = np.hstack([values, unaided])
        encoding = encoding.with_numbers(values, len(schema.columns))

    regression, plain = regress(encoding, values)
    x = encoding.for_networks(values)
    del values
    networks = fit_networks(
        Data(x, targets), encoding.bins(x), schema.output, base, count, seed, progress
    )
    logits = np.stack([plain] * (1 + len(networks)))
    for own, fits in zip(logits[1:], networks, strict=True):
        for fit, (_, held) in zip(fits, folds, strict=True):
            own[held] = logits_of(fit, x[held])
    if schema.classes:
        weights, spread = weighing.for_classes(logits - base, base, y), None
    else:
        weights = weighing.for_errors(logits[..., 0] - targets)
        spread = Errors.learn(shift + scale * (weights @ logits[..., 0]), y)
    return Blend(effects, encoding, regression, networks, weights, base, shift, scale, spread)


def _levels(
    y: PerRow, schema: Schema, balanced: bool
) -> tuple[np.ndarray, np.ndarray, float, PerRow]:
    """A `Blend`'s `base`, `shift` and `scale`, and the targets that its parts are fitted to."""
    if schema.classes:
        shares = np.log(np.bincount(y, minlength=len(schema.classes)))
        base = np.diff(shares) if len(shares) == 2 else shares - shares.mean()
        return base, 0 * base if balanced else base, 1.0, y  # Bayes's rule, for equal classes.
    y = y.clip(*ordinary_range(y))  # One filler would rule the squared error.
    span = float(np.ptp(y)) or 1.0
    shift, scale = y.mean(keepdims=True), span * float(np.std((y - y[0]) / span)) or 1.0
    return np.zeros(1), shift, scale, (y - shift) / scale


def _residuals(output: str, logits: Matrix, y: PerRow) -> tuple[Matrix, Matrix]:
    """The errors, and their variances but for a common factor."""
    with np.errstate(over="ignore"):
        outputs = squash(output, logits)
    variances = np.ones_like(outputs) if output == "linear" else outputs * (1 - outputs) + 1e-3
    return per_output(y[:, None], outputs.shape[1]).T - outputs, variances


class _Regression:
    """Gives a ridge regression, and for each row the logits of one that has not seen it."""

    def __init__(self, model: Linear, y: PerRow, classes: PerRow | None, seed: int) -> None:
        self._model, self._y, self._classes, self._seed = model, y, classes, seed

    def __call__(self, encoding: Encoding, values: Matrix) -> tuple[Fit, Matrix]:
        width, used, rest = encoding.for_regression(values[:1]).size, np.arange(len(values)), []
        if (most := max(_AMPLE_VALUES / width, _AMPLE_ROWS_PER_INPUT * width)) < len(values):
            spare = 1 - most / len(values)
            used, rest = split_rows(len(values), spare, classes=self._classes, seed=self._seed)
        rows = Data(np.ascontiguousarray(encoding.for_regression(values[used])), self._y[used])
        penalties = _FOR_NUMBERS if self._classes is None else _FOR_CLASSES
        path = ridge_path(self._model, rows, None, self._seed, penalties, folds=4)
        best, fits = path.best, path.runs[1:, path.best_index]
        logits = np.empty((len(values), best.problem.n_outputs))
        for fit, fold in zip(fits, datasets.folds(rows, len(fits), self._seed), strict=True):
            logits[used[fold.weight == 0]] = as_columns(fit.logits(rows.x[fold.weight == 0]))
        for part in row_chunks(values[: len(rest)], 16_384):
            logits[rest[part]] = as_columns(
                best.logits(encoding.for_regression(values[rest[part]]))
            )
        return best, logits
