"""Fits an auto model: effects, a regression and networks, and then their weights."""

import numpy as np

from jaxnn.data import Data
from jaxnn.models.layers import squash
from jaxnn.runtime.memory import release_freed, row_chunks
from jaxnn.shapes import Matrix, PerRow, RowNumbers
from jaxnn.tables.auto import weighing
from jaxnn.tables.auto.blend import Blend, logits_of
from jaxnn.tables.auto.effects import Effects
from jaxnn.tables.auto.encoding import Encoding, has_many_labels, ordinary_range
from jaxnn.tables.auto.intervals import Errors
from jaxnn.tables.auto.logarithms import LogScale
from jaxnn.tables.auto.networks import FOLDS, Networks, habits_for
from jaxnn.tables.auto.regression import Regression
from jaxnn.tables.schema import Schema
from jaxnn.training.recipe.validation import split_rows
from jaxnn.training.regression.likelihood import per_output


def fit_blend(
    schema: Schema, rows: Data, balanced: bool, seed: int, progress: bool | None
) -> Blend:
    values, y, classes = rows.x, rows.y, rows.y if schema.classes else None
    if len(y) < 2:
        raise ValueError("the model auto needs at least 2 training rows, got 1 sample")
    ordinary = y if schema.classes else y.clip(*ordinary_range(y))  # A filler would rule the cost.
    base, shift, scale, targets = _levels(ordinary, schema, balanced)
    count = min(FOLDS, len(y))
    folds = [
        split_rows(len(y), 1 / count, classes=classes, seed=seed, part=at) for at in range(count)
    ]
    encoding, effects = Encoding.learn(values, schema.columns), Effects((), ())
    unaided = values[:, :0]  # The effects on each row, as the other folds' rows give them.

    def inputs(rows: RowNumbers) -> Matrix:
        return encoding.for_regression(np.hstack([values[rows], unaided[rows]]))

    ridge = Regression(schema.regression, inputs, targets, classes, seed)
    columns = enumerate(schema.columns)
    if sizes := {at: len(own.categories or ()) for at, own in columns if has_many_labels(own)}:
        residuals = _residuals(schema.output, ridge.roughly(), targets)
        effects = Effects.learn(values, sizes, *residuals)
        unaided = effects.cross_fitted(values, folds, *residuals)
        encoding = encoding.with_numbers(unaided, first=len(schema.columns))

    regression, plain = ridge.cross_validated()
    x = np.empty((len(y), encoding.network_inputs), np.float32)
    for part in row_chunks(values):
        x[part] = encoding.for_networks(np.hstack([values[part], unaided[part]]))
    population = Networks(x, encoding.bins(x), schema.output, base, count, seed, progress)
    release_freed()  # The peak comes next, when each core stores its fold of the rows.
    networks, logs, unseen, rng = [], [], [plain], np.random.default_rng([seed, len(y)])
    for habit in habits_for(schema.output):
        log = LogScale.learn(ordinary) if habit.takes_logs else None
        fits, own = (
            population.fitted(habit, log.scores(ordinary) if log else targets, rng),
            0 * plain,
        )
        for fit, (_, held) in zip(fits, folds, strict=True):
            own[held] = logits_of(fit, x[held])
        log = log and log.unbiased(own, ordinary)
        networks.append(fits)
        logs.append(log)
        unseen.append((log.targets(own) - shift) / scale if log else own)

    logits = np.stack(unseen)
    luck = np.array([0.0, *map(weighing.luck_of, networks)])
    if schema.classes:
        weights, spread = weighing.for_classes(logits - base, base, y, luck), None
    else:
        weights = weighing.for_errors(logits[..., 0] - targets, luck)
        spread = Errors.learn(shift + scale * (weights @ logits[..., 0]), y)
    return Blend(effects, encoding, regression, networks, logs, weights, base, shift, scale, spread)


def _levels(
    y: PerRow, schema: Schema, balanced: bool
) -> tuple[np.ndarray, np.ndarray, float, PerRow]:
    """A `Blend`'s `base`, `shift` and `scale`, and the targets that its parts are fitted to."""
    if schema.classes:
        shares = np.log(np.bincount(y, minlength=len(schema.classes)))
        base = np.diff(shares) if len(shares) == 2 else shares - shares.mean()
        return base, 0 * base if balanced else base, 1.0, y  # Bayes's rule, for equal classes.
    span = float(np.ptp(y)) or 1.0
    shift, scale = y.mean(keepdims=True), span * float(np.std((y - y[0]) / span)) or 1.0
    return np.zeros(1), shift, scale, (y - shift) / scale


def _residuals(output: str, logits: Matrix, y: PerRow) -> tuple[Matrix, Matrix]:
    """The errors, and their variances but for a common factor."""
    with np.errstate(over="ignore"):
        outputs = squash(output, logits)
    variances = np.ones_like(outputs) if output == "linear" else outputs * (1 - outputs) + 1e-3
    return per_output(y[:, None], outputs.shape[1]).T - outputs, variances
