"""The sums over rows that standard errors come from, in coordinates that keep their digits."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.costs import Gamma, SquaredError, as_cost, row_by_row, sees_parameters
from jaxnn.data import Data
from jaxnn.models import Layer, has_log_link, has_own_equation
from jaxnn.runtime.memory import for_each_chunk, summed
from jaxnn.runtime.precision import precision
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.training.problem import Problem
from jaxnn.training.regression.derivatives import row_derivatives
from jaxnn.training.regression.hessian import with_intercept
from jaxnn.training.regression.whitening import whitening
from jaxnn.training.scaling.column_stats import column_means


@dataclass(frozen=True)
class Coordinates:
    """For one output: whitened weights, and then the intercept at `shift`, if there is one."""

    shift: PerColumn
    matrix: Matrix  # `(inputs, rank)`.
    flat: Matrix  # `(inputs, inputs - rank)`: weights that change no row's logit but by a constant.
    spread: PerColumn
    intercept: bool
    is_mild: bool  # The matrix is well enough conditioned to be applied to a sum over rows.

    @classmethod
    def of(cls, x: Matrix, weight: PerRow, intercept: bool) -> Coordinates:
        share = weight / weight.sum()
        shift = column_means(x, share) if intercept else np.zeros(x.shape[1])
        matrix, spread, is_mild, rank = whitening(x, shift, share, keep_flat=True)
        return cls(shift, matrix[:, :rank], matrix[:, rank:], spread, intercept, is_mild)

    @property
    def size(self) -> int:
        return self.matrix.shape[1] + self.intercept

    @property
    def to_user(self) -> Matrix:
        """`(coefficients, size)`, with the intercept first."""
        if not self.intercept:
            return self.matrix
        return np.block(
            [[-self.shift @ self.matrix, 1], [self.matrix, np.zeros((len(self.shift), 1))]]
        )

    def design(self, x: Matrix) -> Matrix:
        return with_intercept((x - self.shift) @ self.matrix, self.intercept)


class Information(NamedTuple):
    """Each is a sum over the weighted rows. Outputs come one after another, each of `size`."""

    loss: float
    slope: np.ndarray
    observed: Matrix  # The Hessian.
    expected: Matrix  # Its mean over the targets, where the cost tells that; else the same.
    scatter: Matrix | None  # Of the rows' own slopes.
    pearson: np.ndarray | None  # `(outputs,)`: squared errors over their expected curvature.
    row_curvature: PerRow | None
    excess: float  # Squared slopes over curvature, which is about 1 for a true likelihood.


def information(
    problem: Problem,
    layer: Layer,
    rows: Data,
    precisions: PerRow,
    coordinates: Coordinates,
    robust: bool,
) -> Information:
    """`rows` have weights, all above 0. Each is a row's number of copies times its precision."""
    cost = as_cost(problem.cost)
    if sees_parameters(cost) or has_own_equation(problem.model):
        return _of_whole_cost(problem, layer, rows, precisions, coordinates)
    logits = logits_of(layer, rows.x, coordinates.shift)
    output, weight = problem.model.output, rows.weight  # type: ignore[attr-defined]
    derivatives = row_derivatives(cost, output, problem.n_outputs, rows.y.shape[1], full=True)
    losses, slopes, bends = derivatives(logits, rows.y)
    wanted, pearson = {"observed": bends}, None
    if type(cost) in (SquaredError, Gamma):
        # The curvature is linear in the target, so its mean is that for a target at the mean.
        if has_log_link(problem.model):
            bends = wanted["expected"] = derivatives(logits, np.exp(logits))[2]
        pearson = weight @ (slopes**2 / bends.diagonal(axis1=1, axis2=2))
    if robust:
        wanted["scatter"] = precisions[:, None, None] * slopes[:, :, None] * slopes[:, None, :]
    slope, sums = _summed(rows, coordinates, slopes, wanted)
    curvature = bends.trace(axis1=1, axis2=2)
    return Information(
        float((weight * losses).sum()),
        slope,
        sums["observed"],
        sums.get("expected", sums["observed"]),
        sums.get("scatter"),
        pearson,
        curvature,
        float((weight * precisions * (slopes**2).sum(axis=1)).sum() / (weight * curvature).sum()),
    )


def logits_of(layer: Layer, x: Matrix, shift: PerColumn) -> Matrix:
    logits, bias = np.empty((len(x), len(layer.bias))), layer.bias + layer.weight @ shift

    def fill(rows: slice) -> None:
        logits[rows] = (x[rows] - shift) @ layer.weight.T + bias

    for_each_chunk(fill, x)
    return logits


def _summed(
    rows: Data, coordinates: Coordinates, slopes: Matrix, wanted: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, Matrix]]:
    """The slope, and each of `wanted` `(rows, outputs, outputs)` times the design's squares."""
    n_outputs, intercept = slopes.shape[1], coordinates.intercept
    width = rows.x.shape[1] + intercept if coordinates.is_mild else coordinates.size

    def add(at: slice) -> np.ndarray:
        x, weight = rows.x[at], rows.weight[at]
        design = _centred(x, coordinates) if coordinates.is_mild else coordinates.design(x)
        sums = np.zeros((len(wanted), n_outputs, width, n_outputs, width))
        for total, factors in zip(sums, wanted.values(), strict=True):
            for a, b in zip(*np.triu_indices(n_outputs), strict=True):
                if (own := weight * factors[at, a, b]).any():
                    total[a, :, b] = total[b, :, a] = _gram(design, own)
        return np.append((weight * slopes[at].T) @ design, sums)

    size = n_outputs * width
    # With many coefficients the sums outweigh the rows, so all go at once.
    slope, sums = np.split(summed(add, rows.x, 2048 if size <= 512 else len(rows.x)), [size])
    slope, sums = (
        slope.reshape(n_outputs, width),
        sums.reshape(len(wanted), *(n_outputs, width) * 2),
    )
    if coordinates.is_mild:
        matrix = np.pad(coordinates.matrix, (0, int(intercept)))
        matrix[len(coordinates.shift) :, -1:] = 1
        slope, sums = (
            slope @ matrix,
            np.einsum("naibj,ik,jl->nakbl", sums, matrix, matrix, optimize=True),
        )
    return slope.ravel(), {
        name: own.reshape(slope.size, slope.size) for name, own in zip(wanted, sums, strict=True)
    }


def _centred(x: Matrix, coordinates: Coordinates) -> Matrix:
    design = np.empty((len(x), x.shape[1] + coordinates.intercept))
    np.subtract(x, coordinates.shift, out=design[:, : x.shape[1]])
    design[:, x.shape[1] :] = 1
    return design


def _gram(design: Matrix, weight: PerRow) -> Matrix:
    if weight.min() < 0:
        return (design.T * weight) @ design
    rows = design * np.sqrt(weight)[:, None]  # BLAS does half the work for a matrix with itself.
    return rows.T @ rows


def _of_whole_cost(
    problem: Problem, layer: Layer, rows: Data, precisions: PerRow, coordinates: Coordinates
) -> Information:
    """For code of the user's that sees the parameters or the inputs."""
    cost, model, to_user = as_cost(problem.cost), problem.model, coordinates.to_user

    def moved(change: jax.Array) -> Layer:
        own = change.reshape(problem.n_outputs, -1) @ to_user.T
        bias = own[:, 0] if coordinates.intercept else 0
        return Layer(layer.weight + own[:, int(coordinates.intercept) :], layer.bias + bias)

    def losses(change: jax.Array, rows: Data) -> jax.Array:
        return row_by_row(cost, moved(change), model, rows)

    def total(change: jax.Array, rows: Data) -> jax.Array:
        if problem.spec.by_row:
            return rows.weight @ losses(change, rows)
        own = rows if problem.spec.weighted else Data(rows.x, rows.y)
        return rows.weight.sum() * cost.mean_loss(moved(change), model, own)

    def derivatives(zero: jax.Array, rows: Data) -> tuple[jax.Array, ...]:
        slopes = jax.jacfwd(losses)(zero, rows)
        scatter = (slopes.T * (rows.weight * precisions)[None]) @ slopes
        return *jax.value_and_grad(total)(zero, rows), jax.hessian(total)(zero, rows), scatter

    with precision("float64"):
        zero = jnp.zeros(problem.n_outputs * coordinates.size)
        found = jax.jit(derivatives)(zero, jax.tree.map(lambda field: field.astype(float), rows))
    loss, slope, hessian, scatter = map(np.asarray, found)
    excess = float(scatter.trace() / hessian.trace())
    return Information(float(loss), slope, hessian, hessian, scatter, None, None, excess)
