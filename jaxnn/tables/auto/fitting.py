"""Fits an auto model: a regression and networks, and then their weights."""

from dataclasses import replace

import numpy as np

from jaxnn import metrics
from jaxnn.data import Data
from jaxnn.runtime.memory import release_freed, row_chunks
from jaxnn.shapes import PerRow, RowNumbers
from jaxnn.tables.auto import weighing
from jaxnn.tables.auto.blend import Blend, logits_of
from jaxnn.tables.auto.encoding import deviation_of, ordinary_range
from jaxnn.tables.auto.intervals import Errors
from jaxnn.tables.auto.networks import FOLDS, Networks, plan_for
from jaxnn.tables.auto.regression import regress
from jaxnn.tables.schema import Schema
from jaxnn.training.recipe.validation import split_rows
from jaxnn.wording import counted, plain_number


def fit_blend(
    schema: Schema, rows: Data, balanced: bool, seed: int, progress: bool | None
) -> tuple[Blend, list[str]]:
    """And notes on what was decided."""
    if (count := min(FOLDS, len(rows.y))) < 2:
        raise ValueError("the model auto needs at least 2 training rows, got 1 sample")
    classes = rows.y if schema.classes else None
    folds = [
        split_rows(len(rows.y), 1 / count, classes=classes, seed=seed, part=at)
        for at in range(count)
    ]
    y, notes = (rows.y, []) if schema.classes else _without_strays(schema, rows, folds, seed)
    base, shift, scale, targets = _levels(y, schema, balanced)
    ridge = regress(schema, replace(rows, y=targets), folds, seed)

    x = np.empty((len(y), ridge.encoding.network_inputs), np.float32)
    for part in row_chunks(rows.x):
        x[part] = ridge.encoding.for_networks(np.hstack([rows.x[part], ridge.unaided[part]]))
    plan, bins = plan_for(schema.output), ridge.encoding.bins(x)
    population = Networks(plan, x, bins, schema.output, base, count, seed, progress)
    release_freed()  # The peak comes next, when each core stores its fold of the rows.
    networks, logs, unseen, rng = [], [], [ridge.logits], np.random.default_rng([seed, len(y)])
    for habit in plan.habits:
        lesson = habit.lesson(y, targets)
        fits = population.fitted(habit, lesson, rng)
        own = np.empty_like(ridge.logits)
        for fit, (_, held) in zip(fits, folds, strict=True):
            own[held] = logits_of([fit], x[held])[0]
        log = lesson.log and lesson.log.unbiased(own, y)
        networks.append(fits)
        logs.append(log)
        unseen.append((log.targets(own) - shift) / scale if log else own)

    logits, luck = np.stack(unseen), np.array([0.0, *map(weighing.luck_of, networks)])
    if schema.classes:
        weights, errors = weighing.for_classes(logits - base, base, y, luck), None
    else:
        weights = weighing.for_errors(logits[..., 0] - targets, luck)
        errors = Errors.learn(shift + scale * (weights @ logits[..., 0]), rows.y)
    parts = (ridge.effects, ridge.encoding, ridge.fit, networks, logs)
    return Blend(*parts, weights, base, shift, scale, errors), notes


def _without_strays(
    schema: Schema, rows: Data, folds: list[tuple[RowNumbers, RowNumbers]], seed: int
) -> tuple[PerRow, list[str]]:
    """One filler would rule the squared error. Far targets that the inputs foretell are real."""
    y = rows.y.clip(*ordinary_range(rows.y))
    if not (count := int((is_far := y != rows.y).sum())):
        return y, []
    ridge = regress(schema, replace(rows, y=1.0 * is_far), folds, seed, is_curved=True)
    by_luck = 0.5 + 2.5 / (12 * count) ** 0.5  # Random strays pass this about one time in 40.
    if metrics.auc(is_far, ridge.logits[:, 0]) > by_luck:
        return rows.y, []
    return y, [
        f"Clipped {counted(count, 'value')} of {schema.target}, such as "
        f"{plain_number(rows.y[is_far][0])}, far from the rest and not foretold by a regression."
    ]


def _levels(
    y: PerRow, schema: Schema, balanced: bool
) -> tuple[np.ndarray, np.ndarray, float, PerRow]:
    """A `Blend`'s `base`, `shift` and `scale`, and the targets that its parts are fitted to."""
    if schema.classes:
        shares = np.log(np.bincount(y, minlength=len(schema.classes)))
        base = np.diff(shares) if len(shares) == 2 else shares - shares.mean()
        return base, 0 * base if balanced else base, 1.0, y  # Bayes's rule, for equal classes.
    shift, scale = y.mean(keepdims=True), deviation_of(y, y[0])
    return np.zeros(1), shift, scale, (y - shift) / scale
