"""Regressions solved in 80 digits, and separation decided by a linear programme."""

import decimal

import numpy as np
from scipy.optimize import linprog

_DIGITS = decimal.Context(prec=80, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_exact = np.vectorize(decimal.Decimal, otypes=[object])


class Regression:
    """Least squares, or for `classes` > 1 a logistic regression on labels, with an intercept.

    Parameters are `(outputs, 1 + inputs)`, the intercept first. Two classes have one output.
    """

    def __init__(self, x, y, weight, l2, classes):
        self.x = _exact(np.column_stack([np.ones(len(x)), x]).astype(float))
        self.weight, self.l2, self.classes = (
            _exact(weight * 1.0),
            decimal.Decimal(float(l2)),
            classes,
        )
        self.y = _exact(np.eye(classes)[y] if classes else y[:, None] * 1.0)

    def make_last_a_sum(self, factors):
        """Replace the last input by the exact sum that it is the rounding of, 1 being the first."""
        with decimal.localcontext(_DIGITS):
            self.x[:, -1] = self.x[:, : len(factors)] @ _exact(np.array(factors, float))

    def cost(self, params):
        with decimal.localcontext(_DIGITS):
            return float(self._terms(_exact(params))[0] / self.weight.sum())

    def least_cost(self, start):
        """By Newton's method. The cost is convex, so `start` affects only the time."""
        with decimal.localcontext(_DIGITS):
            params = _exact(start)
            for _ in range(400):
                cost, slopes, curvature = self._terms(params)
                step, gain = self._newton(params, slopes, curvature)
                if gain < 1e-45 * (1 + float(cost)):
                    return float(cost / self.weight.sum())
                params = self._lowest(params, step, cost)
        raise ArithmeticError("Newton's method did not converge")

    def _terms(self, params):
        logits = self.x @ params.T
        penalty = self.l2 * (params[:, 1:] ** 2).sum() / 2
        if not self.classes:
            errors = logits - self.y
            return self.weight @ errors[:, 0] ** 2 / 2 + penalty, errors, 1 + 0 * errors[:, None]
        logits = np.column_stack([0 * logits, logits]) if self.classes == 2 else logits
        logits = logits - logits.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(logits, decimal.Decimal(-999)))
        total = odds.sum(axis=1)
        losses = np.array([each.ln() for each in total]) - (self.y * logits).sum(axis=1)
        chances = (odds / total[:, None])[:, -len(params) :]
        curvature = chances[:, :, None] * (np.eye(len(params), dtype=int) - chances[:, None, :])
        return self.weight @ losses + penalty, chances - self.y[:, -len(params) :], curvature

    def _newton(self, params, slopes, curvature):
        penalised = np.ones(params.shape, int) * (np.arange(params.shape[1]) > 0)
        gradient = ((slopes.T * self.weight) @ self.x + self.l2 * penalised * params).ravel()
        outputs, weighted = range(len(params)), self.x.T * self.weight
        blocks = [[(weighted * curvature[:, k, m]) @ self.x for m in outputs] for k in outputs]
        hessian = np.block(blocks) + np.diag(self.l2 * penalised.ravel())
        # Far below the data's digits, and enough for columns that are exact copies.
        hessian += np.diag(hessian.diagonal() / 10**60 + decimal.Decimal("1e-70"))
        step = -_solve(hessian, gradient)
        return step.reshape(params.shape), float(-step @ gradient)

    def _lowest(self, params, step, cost):
        while (trial := self._terms(params + step)[0]) > cost:
            step = step / 4
        while (further := self._terms(params + 2 * step)[0]) < trial:
            step, trial = 2 * step, further
        return params + step


def _solve(matrix, right):
    """Elimination without pivoting, which suits a positive definite matrix."""
    rows = np.column_stack([matrix, right])
    for at in range(len(rows)):
        pivot = rows[at] / rows[at, at]
        rows = rows - np.outer(rows[:, at], pivot)
        rows[at] = pivot
    return rows[:, -1]


def is_separable(x, y, classes):
    """Whether some direction raises a row's margin over another class, and lowers none."""
    x = x - np.sort(x, axis=0)[len(x) // 2]
    usual = [np.quantile(abs(own[own != 0]), 0.3) if own.any() else 1 for own in x.T]
    x = np.column_stack([np.ones(len(x)), x / usual])
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    labels = np.eye(classes)
    margins = np.array(
        [
            np.kron(labels[own] - labels[other], row)
            for row, own in zip(x, y, strict=True)
            for other in range(classes)
            if other != own
        ]
    )
    limits = {"primal_feasibility_tolerance": 1e-10}
    found = linprog(
        -margins.sum(0), -margins, np.zeros(len(margins)), bounds=(-1, 1), options=limits
    )
    return -found.fun > 1e-6
