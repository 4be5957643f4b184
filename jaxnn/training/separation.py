"""Tells a logistic regression that reached its optimum from one that has none.

If some direction splits the classes perfectly, wholly or in part, the cost falls for ever along
it. Its gradient still vanishes, so a stop rule alone would call that convergence.
"""

from collections.abc import Sequence

import numpy as np

from jaxnn.costs import CrossEntropy
from jaxnn.models import Layer, LogisticRegression
from jaxnn.training.column_stats import column_means
from jaxnn.training.driver import Outcome
from jaxnn.training.status import Status
from jaxnn.training.task import Task
from jaxnn.training.whitening import whitening_map

_SETTLED = 1e-4  # A fitted probability this close to its target no longer holds the fit back.


def with_separation(tasks: Sequence[Task], outcome: Outcome) -> Outcome:
    """`outcome`, with the status `separable` for each member that has no optimum."""
    status = outcome.status.copy()
    for member, task in enumerate(tasks):
        if _may_separate(task, status[member]):
            params = Layer(*(leaf[member] for leaf in outcome.report.params))
            if _is_separable(task, params):
                status[member] = Status.separable.code
    return outcome._replace(status=status)


def _may_separate(task: Task, status: int) -> bool:
    setup = task.setup
    if not isinstance(setup.model, LogisticRegression) or not isinstance(setup.cost, CrossEntropy):
        return False
    asked = any(rule.status == Status.converged for rule in setup.recipe.rules)
    return asked and status in (Status.converged.code, Status.max_steps.code)


def _is_separable(task: Task, params: Layer) -> bool:
    """Whether the cost has no minimum, judging by `params` in the descent's coordinates."""
    setup, train = task.setup, task.train
    assert isinstance(setup.model, LogisticRegression)
    assert isinstance(setup.cost, CrossEntropy)
    if train.weight is not None and not train.weight.all():
        train = train.take(train.weight > 0)
    targets = _per_class(train.y[:, 0], setup.n_outputs) if train.y.shape[1] == 1 else train.y.T
    if setup.model.intercept and not targets.any(axis=1).all():
        return True  # A class with no rows: no penalty holds its bias back.
    if setup.cost.l2 > 0:
        return False

    if setup.scaling is not None:
        params = setup.scaling.to_user(setup.model, params)
    logits = params.weight @ train.x.T + params.bias[:, None]
    logits = np.concatenate([np.zeros_like(logits), logits]) if len(logits) == 1 else logits
    below_top = logits - logits.max(axis=0)
    if ((below_top == 0) == (targets == 1)).all():
        return True  # Every row is on the right side.
    odds = np.exp(below_top)
    open_pairs = np.abs(odds / odds.sum(axis=0) - targets) > _SETTLED
    if open_pairs.all():
        return False
    # Otherwise the rows still in doubt must tie all classes together, and pin down every
    # direction of each class's weights.
    whole = _rank(train.x, np.ones(len(train.x), bool), setup.model.intercept)
    per_class = open_pairs[-setup.n_outputs :]
    return not _connected(open_pairs) or any(
        _rank(train.x, rows, setup.model.intercept) < whole for rows in per_class
    )


def _per_class(y: np.ndarray, n_outputs: int) -> np.ndarray:
    """Target probabilities `(classes, rows)`."""
    if n_outputs == 1:
        return np.stack([1.0 - y, y])
    return (y == np.arange(n_outputs)[:, None]).astype(np.float64)


def _rank(x: np.ndarray, rows: np.ndarray, intercept: bool) -> int:
    if not rows.any():
        return -1
    # A sample usually has full rank already, and then so do all the rows.
    picked = np.flatnonzero(rows)
    for part in (picked[:: max(len(picked) // (8 * x.shape[1] + 8), 1)], picked):
        table, share = x[part], np.full(len(part), 1 / len(part))
        shift = column_means(table, share) if intercept else np.zeros(x.shape[1])
        rank = whitening_map(table, shift, share, 0.0)[0].shape[1]
        if rank == x.shape[1]:
            break
    return rank


def _connected(open_pairs: np.ndarray) -> bool:
    """Whether a chain of rows, each in doubt between classes, joins every class to the first."""
    reached = np.arange(len(open_pairs)) == 0
    while True:
        grown = reached | open_pairs[:, open_pairs[reached].any(axis=0)].any(axis=1)
        if grown.all() or (grown == reached).all():
            return bool(grown.all())
        reached = grown
