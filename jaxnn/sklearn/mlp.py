"""Multilayer perceptrons as estimators."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, column_or_1d

from jaxnn import require
from jaxnn.costs import CostLike, Gamma, Poisson
from jaxnn.data import Data, as_arrays
from jaxnn.models import MLP, Layer
from jaxnn.models.layers import output_for
from jaxnn.population.fitting import fit_many
from jaxnn.population.resuming import resume
from jaxnn.shapes import Matrix, PerColumn, PerRow
from jaxnn.sklearn.base import (
    Classifier,
    Estimator,
    Regressor,
    Values,
    all_or_nothing,
    read_only,
    seed_of,
)
from jaxnn.sklearn.mlp_recipe import continued, cost_and_recipe
from jaxnn.training.fit import announce, solve
from jaxnn.training.networks.defaults import ONE_BATCH
from jaxnn.training.preparing.prepare import prepare
from jaxnn.training.recipe.status import Interrupted, Status
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population


@dataclass(eq=False, repr=False)
class _Network(Estimator):
    """What the two networks share. `MLPClassifier` describes the settings."""

    _saved_attributes = (*Estimator._saved_attributes, "_epochs_before", "t_")
    _epochs_before = 0  # Those of earlier calls, in `loss_curve_`.

    hidden_layer_sizes: Any = (100,)
    activation: Any = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float | None = None
    batch_size: int | str = "auto"
    learning_rate: str = "auto"
    learning_rate_init: float | None = None
    max_iter: int | None = None
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float | None = None
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float | None = None
    beta_2: float | None = None
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    class_weight: Any = None
    cost: CostLike | None = None
    optimizer: Any = None
    init: Any = None
    n_networks: int = 1
    scale: bool = True
    dtype: str | None = None

    @all_or_nothing
    def fit(
        self,
        X: Values,
        y: Values,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Values | None = None,
        y_val: Values | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Learn from `X` and `y`. With `X_val` and `y_val`, keep the weights best on those rows."""
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        continues = self.warm_start and self.__sklearn_is_fitted__()
        data = self._rows(X, y, sample_weight, reset=not continues)
        held = None if X_val is None else self._rows(X_val, y_val, sample_weight_val, reset=False)
        return self._train(data, held, continues, partial=False)

    def _train(self, data: Data, held: Data | None, continues: bool, partial: bool) -> Self:
        activation = "sigmoid" if self.activation == "logistic" else self.activation
        model = MLP(self.hidden_layer_sizes, activation, self._output())
        n_rows = len(data.x)
        is_small = n_rows <= ONE_BATCH and self.batch_size == "auto"
        if is_small and not self.early_stopping and self.cost is None:
            data = _merged(data)
        cost, recipe = cost_and_recipe(self, model, data, held, partial)
        epochs_before = len(self.loss_curve_) if continues else 0
        seen = vars(self).get("t_", 0) if continues else 0
        init = None if continues else self._init(model)
        progress = bool(self.verbose)
        fits: list[Fit] = []
        try:
            if continues:
                if model != self.fits_[0].model:
                    raise ValueError("the layers and the activation cannot change on a warm start")
                if self.n_networks > 1 and len(self.fits_) == 1:
                    raise ValueError("n_networks cannot grow on a warm start")
                more = continued(recipe, self._first.recipe)
                how: Any = {"recipe": more, "cost": cost, "progress": progress}
                for fit in self.fits_:
                    fits.append(resume(fit, data, **how))
            elif len(seeds := self._seeds()) == 1:
                fits = [solve(prepare(model, data, cost, recipe, init), seeds[0], progress)]
            else:
                runs = fit_many(
                    model, data, cost, recipe, seeds=seeds, init=init, progress=progress
                )
                fits = [fit for fit in runs if fit.status != Status.diverged] or list(runs)
            self.fits_ = [announce(fit, ConvergenceWarning) for fit in fits]
        except Interrupted as stopped:
            if isinstance(stopped.fit, Population):
                self.fits_ = list(stopped.fit)
            elif stopped.fit is not None:
                done, waiting = (fits, self.fits_[len(fits) + 1 :]) if continues else ([], [])
                self.fits_ = [*done, stopped.fit, *waiting]
            self._epochs_before = epochs_before
            raise
        held_out = recipe.holdout.rows if recipe.holdout else 0.0
        n_train = round(n_rows * (1 - held_out)) if isinstance(held_out, float) else n_rows
        self._epochs_before = epochs_before
        self.t_ = seen + n_train * self.n_iter_

        # A missed gradient tolerance has been announced already.
        awaits_stop = self.tol is not None or (self.early_stopping and self.max_iter is not None)
        is_cut_short = any(fit.status == Status.max_steps for fit in self.fits_)
        if awaits_stop and is_cut_short and not partial and not recipe.goals:
            message = f"The loss was still falling after {self.n_iter_} epochs; raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    def _output(self) -> str:
        raise NotImplementedError

    def _seeds(self) -> list[int]:
        first = require.seed("random_state", seed_of(self.random_state))
        # Far apart, so that the ensembles of two random states share no network.
        count = require.count("n_networks", self.n_networks, most=10_000)
        return [(first + member * 0x9E3779B9) % 2**32 for member in range(count)]

    def _init(self, model: MLP) -> Any:
        if self.init is None:
            return None
        if all(isinstance(layer, Layer) for layer in self.init):
            return self.init
        if len(self.init) != 2 or {len(part) for part in self.init} != {len(model.hidden) + 1}:
            raise ValueError(
                "init must be a pair (coefs, intercepts), each with one array per layer"
            )
        return tuple(Layer(np.transpose(w), np.asarray(b)) for w, b in zip(*self.init, strict=True))

    def _storable_params(self) -> dict[str, Any]:
        params = super()._storable_params()
        if self.init is not None:
            layers = self._init(self.fits_[0].model)  # type: ignore[arg-type]
            weights = [np.transpose(w) for w, _ in layers]
            biases = [np.asarray(b) for _, b in layers]
            params["init"] = (weights, biases)
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = self.fits_[0].seed
        return params

    @property
    def _first(self) -> Fit:
        return self.fits_[0]

    @property
    def coefs_(self) -> list[Matrix]:
        """Each layer's weights, `(inputs, units)`, in the data's units."""
        return [read_only(layer.weight.T) for layer in self._first.params]

    @property
    def intercepts_(self) -> list[PerColumn]:
        """Each layer's biases, `(units,)`, in the data's units."""
        return [read_only(layer.bias) for layer in self._first.params]

    @property
    def loss_(self) -> float:
        """The last training loss."""
        return float(self._first.history.cost[-1])

    @property
    def best_loss_(self) -> float | None:
        """The lowest of `loss_curve_`; None with `early_stopping`."""
        return None if self.early_stopping else min(self.loss_curve_)

    @property
    def loss_curve_(self) -> list[float]:
        """The training loss in each epoch."""
        return self._first.history.cost[self._first.history.steps > 0].tolist()

    @property
    def validation_loss_curve_(self) -> list[float] | None:
        """The held-out rows' loss after each epoch; None if there are none."""
        history = self._first.history
        held_out = history.validation_cost
        return None if held_out is None else held_out[history.steps > 0].tolist()

    @property
    def n_iter_(self) -> int:
        """The epochs of the last call of `fit` or `partial_fit`."""
        return len(self.loss_curve_) - self._epochs_before

    @property
    def n_layers_(self) -> int:
        """The number of layers, counting the inputs as one."""
        return len(self.coefs_) + 1

    @property
    def n_outputs_(self) -> int:
        """The number of units in the last layer."""
        return self._first.problem.n_outputs

    @property
    def out_activation_(self) -> str:
        """The last layer's function: "identity", "logistic", "softmax" or "exp"."""
        output = self._first.model.output  # type: ignore[attr-defined]
        return {"linear": "identity", "sigmoid": "logistic"}.get(output, output)


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(Regressor, _Network):
    """A multilayer perceptron for one or several numeric targets.

    `loss` is "squared_error", or "poisson" for counts. See `MLPClassifier` for the other settings.

    >>> from jaxnn.sklearn import MLPRegressor
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> model = MLPRegressor((8,), random_state=0).fit(X, y)
    >>> [weights.shape for weights in model.coefs_], model.score(X, y) > 0.9
    ([(1, 8), (8, 1)], True)
    """

    loss: str = "squared_error"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        tags.target_tags.multi_output = self.loss != "poisson"  # That promises any sign.
        return tags

    @all_or_nothing
    def partial_fit(self, X: Values, y: Values, sample_weight: ArrayLike | None = None) -> Self:
        """One more epoch on these rows."""
        continues = self.__sklearn_is_fitted__()
        return self._train(self._rows(X, y, sample_weight, not continues), None, continues, True)

    def _one_column(self, y: Matrix) -> PerRow:
        return column_or_1d(y, warn=True)

    def _output(self) -> str:
        if self.class_weight is not None:
            raise ValueError("class_weight is for classifiers; pass sample_weight to fit")
        require.choice("loss", self.loss, ("squared_error", "poisson"))
        is_positive = self.loss == "poisson" or isinstance(self.cost, Poisson | Gamma)
        return "exp" if is_positive else "linear"


class MLPClassifier(Classifier, _Network):
    """A multilayer perceptron for classes, or for several labels. `jaxnn.MLP` has the equation.

    The parameters shared with scikit-learn mean what they do there; None picks for the data.

    Args:
        activation: A name, scikit-learn's "logistic" included, or a JAX function.
        alpha: The L2 penalty. By default, held-out rows decide how far the fit goes.
        learning_rate: "constant" or "cosine". "auto" is constant if you set `max_iter` or
            `warm_start`, and otherwise decays over a number of epochs chosen for the data.
        tol: Stop once the loss has gained less than this for over `n_iter_no_change` epochs.
        beta_1, beta_2: By default scikit-learn's at a constant rate, else the default recipe's.
        early_stopping: Hold out `validation_fraction` of the rows, or use `X_val`, stop when
            their loss stalls, and keep the best weights.
        warm_start: Another `fit` continues exactly, optimizer state included.
        class_weight: For a classifier, "balanced" or a dict by label.
        cost: Any jaxnn cost, in place of the usual one.
        optimizer: A `jaxnn.Optimizer` or any Optax transformation, in place of `solver`.
        init: Starting weights in the data's units, as a pair `(coefs, intercepts)`.
        n_networks: Fit this many seeds side by side and average their outputs.
        scale: Standardise the inputs, and a regression's targets, within the fit.

    In an ensemble, the weights and the loss curves are the first network's; `fits_` has them all.

    >>> from jaxnn.sklearn import MLPClassifier
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> MLPClassifier((8,), random_state=0).fit(X, y).predict([[0], [3]]).tolist()
    ['no', 'yes']
    """

    @all_or_nothing
    def partial_fit(
        self,
        X: Values,
        y: Values,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """One more epoch on these rows. The first call lists all `classes`."""
        continues = self.__sklearn_is_fitted__()
        if not continues and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        data = self._rows(X, y, sample_weight, not continues, classes)
        return self._train(data, None, continues, True)

    def _output(self) -> str:
        return "sigmoid" if self._multilabel else output_for(self.classes_.tolist())

    def _train(self, data: Data, held: Data | None, continues: bool, partial: bool) -> Self:
        if self._output() == "softmax" and data.y.max() + 1 < len(self.classes_):
            data = replace(data, y=np.eye(len(self.classes_), dtype=np.float32)[data.y])
        return super()._train(data, held, continues, partial)


def _merged(data: Data) -> Data:
    """Equal rows as one, and rows of weight 0 left out.

    On a full batch this is the same cost. Doing it outright makes a weight of 2 and a repeated
    row give the very same fit, where rounding would otherwise drive the two apart.
    """
    rows = as_arrays(data)
    weight = np.ones(len(rows.x)) if rows.weight is None else rows.weight
    table = np.concatenate([rows.x, rows.y], axis=1)[weight > 0]
    _, first, group = np.unique(table, axis=0, return_index=True, return_inverse=True)
    merged = data.take(np.flatnonzero(weight > 0)[first])
    return replace(merged, weight=np.bincount(group.ravel(), weight[weight > 0]))
