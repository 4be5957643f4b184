"""Rounds a table's size up, so that tables of other sizes share its program.

Padding has weight 0 and is never drawn, so it changes a result only by rounding. It depends on no
count of steps, so a resumed fit rounds as one longer run does.
"""

from jaxnn import require
from jaxnn.training.problem import Problem

_LARGE = 1 << 20  # Rows × inputs × outputs, from which on padding would be felt.
_TINY = 16  # So few rows, or a smaller batch, make a hot loop whose every operation counts.
_SPARE_WORK = 1 << 20  # Rows times parameters: a pass over so much padding is not felt.
_MOST_SPARE_ROWS = 1024


def stored_rows(problem: Problem, n_rows: int, reads_all: bool, most: int | None) -> int | None:
    """The training rows with their padding, or None for a table that keeps its own program.

    `reads_all` says that each check passes over the rows.
    `most` is the largest table of a population, all of whose members would pay for more.
    """
    recipe, is_full_batch = problem.recipe, problem.steps_per_epoch == 1
    is_large = n_rows * problem.n_inputs * problem.n_outputs >= _LARGE
    # Code of the user's may look across rows, or close over an array of their number.
    if not problem.has_stock_cost or problem.edition == 1 or is_large or problem.sparse:
        return None
    if problem.condensed:  # Its size does not depend on the table's rows.
        return None
    is_plain_batch = (recipe.batch_size or 0) >= _TINY and recipe.shuffle in ("rows", "none")
    if problem.small_width is not None:
        spare = _MOST_SPARE_ROWS // problem.n_outputs
    elif n_rows <= _TINY or not (is_plain_batch or is_full_batch):
        return None
    elif is_full_batch or reads_all:  # The padding is then in the hot loop.
        spare = _TINY
    else:
        spare = min(_SPARE_WORK // max(problem.n_params, 1), _MOST_SPARE_ROWS)
    return min(rounded_up(n_rows, spare), rounded_up(most or require.INT32_MAX, 1))


def rounded_up(n_rows: int, spare: int) -> int:
    """To a multiple of a power of 2 that is at most `spare`, or a sixteenth of the rows."""
    step = 1 << max(spare, n_rows // 16, 1).bit_length() - 1
    return -(-n_rows // step) * step
