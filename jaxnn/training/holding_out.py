"""Settles which rows train and which are held out."""

from typing import Any

import numpy as np

from jaxnn.data import Data
from jaxnn.models import Model
from jaxnn.training import format_1, targets
from jaxnn.training.recipe import Recipe
from jaxnn.training.validation import split_rows


def hold_out(
    model: Model,
    recipe: Recipe,
    rows: Data,
    own_held: Data | None,
    n_outputs: int,
    stride: int,
    edition: int,
) -> tuple[np.ndarray | None, Data | None, np.ndarray | None]:
    """The training row numbers, the table that held-out rows come from, and their numbers."""
    holdout = recipe.holdout
    if holdout is None:
        return None, None, None
    train_rows, held, held_rows = None, own_held or rows, None
    if isinstance(holdout.rows, str):
        if rows.weight is None or rows.weight.all():
            raise ValueError('validation="zero_weight" needs some rows of weight 0, and got none')
        held = Data(rows.x, rows.y, rows.h, (rows.weight == 0).astype(np.float64))
    elif isinstance(holdout.rows, float):
        draw: Any = format_1.SPLIT if edition == 1 else {"weight": rows.weight}
        classes = targets.classes_of(model, rows.y, n_outputs)
        train_rows, held_rows = split_rows(
            len(rows.x),
            holdout.rows,
            classes=classes,
            block=stride,
            last=holdout.last,
            seed=holdout.seed,
            **draw,
        )
    n_held = len(held.x if held_rows is None else held_rows)
    if holdout.slices > n_held:
        raise ValueError(f"slices must be at most the {n_held} held-out rows, got {holdout.slices}")
    return train_rows, held, held_rows
