"""Settles which rows train and which are held out."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxnn.data import Data
from jaxnn.models import Model
from jaxnn.targets import classes_of
from jaxnn.training.loop.order import stride_of
from jaxnn.training.preparing import format_1
from jaxnn.training.problem import Problem, Rows
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.validation import split_rows


def hold_out(problem: Problem, rows: Data, own_held: Data | None) -> Rows:
    split = _split(problem.model, problem.recipe, rows, own_held, problem.edition)
    if not problem.mixes_rows or rows.weight is None or rows.weight.all():
        return split
    # A row of weight 0 would reach the statistics of its batch.
    places = np.arange(len(rows.x)) if split.train_at is None else split.train_at
    return replace(split, train_at=places[rows.weight[places] > 0])


def _split(
    model: Model,
    recipe: Recipe,
    rows: Data,
    own_held: Data | None,
    edition: int,
) -> Rows:
    holdout = recipe.holdout
    if holdout is None:
        return Rows(rows)
    train_rows, held, held_rows = None, own_held or rows, None
    if isinstance(holdout.rows, str):
        if rows.weight is None or rows.weight.all():
            raise ValueError('validation="zero_weight" needs some rows of weight 0, and got none')
        held = Data(rows.x, rows.y, rows.h, (rows.weight == 0).astype(np.float64))
    elif isinstance(holdout.rows, float):
        draw: Any = format_1.SPLIT if edition == 1 else {"weight": rows.weight}
        classes = classes_of(model, rows.y)
        train_rows, held_rows = split_rows(
            len(rows.x),
            holdout.rows,
            classes=classes,
            block=stride_of(rows.h) if recipe.shuffle == "stride" else 1,
            last=holdout.last,
            seed=holdout.seed,
            part=holdout.part,
            **draw,
        )
    split = Rows(rows, train_rows, held, held_rows)
    if holdout.slices > split.n_held:
        raise ValueError(
            f"slices must be at most the {split.n_held} held-out rows, got {holdout.slices}"
        )
    return split
