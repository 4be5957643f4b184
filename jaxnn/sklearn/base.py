"""What the estimators share: checking rows, encoding labels, predicting and saving."""

import functools
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from jaxnn import io, metrics
from jaxnn.data import Data, as_per_row
from jaxnn.runtime.atomic import PathLike
from jaxnn.shapes import Matrix, PerRow
from jaxnn.sparse import as_csr, dense, is_sparse
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population

type Values = ArrayLike | sparse.sparray | sparse.spmatrix


def all_or_nothing[Method: Callable[..., Any]](fit: Method) -> Method:
    """Leave the estimator as it was if `fit` fails, never an old model under new labels."""

    @functools.wraps(fit)
    def guarded(self: Any, *arguments: Any, **named: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **named)
        except BaseException:
            if vars(self).get("fits_") is before.get("fits_"):  # Ctrl-C keeps the fit so far.
                vars(self).clear()
                vars(self).update(before)
            raise

    return cast(Method, guarded)


class Estimator(BaseEstimator):
    """After fitting, `fits_` holds the `jaxnn.Fit` or fits behind the estimator."""

    fits_: list[Fit]
    _takes_sparse: ClassVar[bool] = False  # Else it is made dense.
    _saved_attributes: ClassVar[tuple[str, ...]] = ("feature_names_in_", "classes_", "_multilabel")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "fits_" in vars(self)

    def save(self, path: PathLike) -> None:
        """Write a file without pickle, which `jaxnn.sklearn.load` reads."""
        check_is_fitted(self)
        fitted = {name: vars(self)[name] for name in self._saved_attributes if name in vars(self)}
        result = self.fits_[0] if len(self.fits_) == 1 else Population.of(self.fits_)
        notes = {
            "estimator": type(self).__name__,
            "settings": self._storable_params(),
            "fitted": fitted,
        }
        io.save(result, path, notes=notes)

    def _storable_params(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def _rows(
        self, X: Values, y: Any, sample_weight: ArrayLike | None, reset: bool, classes: Any = None
    ) -> Data:
        """Training or validation rows, with the targets encoded."""
        if y is None:
            validate_data(self, X, y)  # For scikit-learn's own error.
        x = self._inputs(X, reset)
        refuse_masked(y=y, sample_weight=sample_weight)
        check_consistent_length(x, y)
        weight = None if sample_weight is None else np.asarray(sample_weight)
        if weight is not None and weight.ndim > 1:
            raise ValueError(f"sample_weight must have one axis, got shape {weight.shape}")
        weight = as_per_row("sample_weight", weight, len(x))
        if weight is not None and not weight.any():
            raise ValueError("sample_weight must contain at least one non-zero number")
        rows = Data(x, y.toarray() if sparse.issparse(y) else y, weight=weight)
        return self._encoded(rows, reset, classes)

    def _encoded(self, rows: Data, reset: bool, classes: Any) -> Data:
        raise NotImplementedError

    def _inputs(self, X: Any, reset: bool = False) -> Matrix:
        """`X` as an array. `jaxnn` itself then checks that it is finite."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size
        goes_by_position = not reset and "feature_names_in_" not in vars(self)
        if is_plain and goes_by_position and X.shape[1] == self.n_features_in_:
            return X  # `validate_data` would find nothing, and takes longer than one prediction.
        refuse_masked(X=X)
        X = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
        return as_csr(X) if self._takes_sparse and is_sparse(X) else dense(X, "X")

    def _outputs(self, X: Values, method: str = "predict") -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        x = self._inputs(X)
        # As in scikit-learn, float64 rows are predicted in float64. In float32, a row's result
        # would depend in its last digit on how many others came with it.
        dtype = "float64" if x.dtype == np.float64 else None
        outputs = [getattr(fit, method)(x, dtype=dtype) for fit in self.fits_]
        return outputs[0] if len(outputs) == 1 else self._combine(outputs)

    def _combine(self, outputs: list[np.ndarray]) -> np.ndarray:
        return np.mean(outputs, axis=0)


class Regressor(RegressorMixin, Estimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Values) -> PerRow | Matrix:
        """`(rows,)` if y was flat, and otherwise `(rows, outputs)`."""
        return self._outputs(X).astype(np.float64, copy=False)

    def _encoded(self, rows: Data, reset: bool, classes: Any) -> Data:
        y = check_array(rows.y, ensure_2d=False, input_name="y", dtype=np.float64)
        return replace(rows, y=self._one_column(y) if y.shape[1:] == (1,) else y)

    def _one_column(self, y: Matrix) -> np.ndarray:
        """scikit-learn's estimators differ in whether they flatten it, and warn."""
        return y


class Classifier(ClassifierMixin, Estimator):
    class_weight: Any
    classes_: np.ndarray
    _multilabel: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict_proba(self, X: Values) -> Matrix:
        """`(rows, classes)`, in the order of `classes_`; `(rows, labels)` if multi-label."""
        return metrics.per_class(self._outputs(X))

    def predict_log_proba(self, X: Values) -> Matrix:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Values) -> PerRow | Matrix:
        """Labels `(rows,)`; zeros and ones `(rows, labels)` if multi-label."""
        if len(getattr(self, "fits_", ())) > 1:
            scores, threshold = self._outputs(X), 0.5
        else:
            scores, threshold = self._outputs(X, "logits"), 0.0
        if self._multilabel:
            return (scores > threshold).astype(int)
        picks = (scores > threshold).view(np.int8) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_.take(picks)

    def _encoded(self, rows: Data, reset: bool, classes: Any) -> Data:
        y, weight = checked_labels(rows.y), rows.weight
        multilabel = y.ndim == 2 and y.shape[1] > 1
        if not multilabel:
            y = column_or_1d(y, warn=True)
        elif type_of_target(y) != "multilabel-indicator" or not np.isin(y, (0, 1)).all():
            raise ValueError("y with several columns must hold only 0 and 1, one column per label")
        if reset:
            self._multilabel = multilabel
            labels = y if classes is None else classes
            self.classes_ = np.arange(y.shape[1]) if multilabel else np.unique(labels)
            if len(self.classes_) < 2:
                raise ValueError(
                    f"y needs at least 2 classes, but has only one class: {labels[0]!r}"
                )
        if not multilabel and len(unknown := y[~np.isin(y, self.classes_)]):
            raise ValueError(
                f"y has the label {unknown[0]!r}, which is not in {self.classes_.tolist()}"
            )
        if self.class_weight is not None:
            weight = self._class_weights(y, weight) * (1.0 if weight is None else weight)
        targets = y.astype(np.float32) if multilabel else np.searchsorted(self.classes_, y)
        return Data(rows.x, targets, weight=weight)

    def _class_weights(self, y: PerRow | Matrix, weight: PerRow | None) -> PerRow:
        if y.ndim == 1 and isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return metrics.balancing_weights(y, weight)
        if y.ndim == 1 and isinstance(self.class_weight, dict):
            # Not through scikit-learn, which before 1.10 reads the label "007" as the number 7.
            labels = self.classes_.tolist()
            unknown = set(self.class_weight) - set(labels)
            if unknown and any(label not in self.class_weight for label in labels):
                raise ValueError(f"class_weight names {unknown.pop()!r}, which is not in {labels}")
            by_class = np.array([self.class_weight.get(label, 1.0) for label in labels])
            return by_class[np.searchsorted(self.classes_, y)]
        return compute_sample_weight(self.class_weight, y)


def checked_labels(y: Any) -> np.ndarray:
    """`y` as an array, if scikit-learn would take it for classes."""
    if isinstance(y, np.ndarray) and y.dtype.kind == "T":  # scikit-learn cannot read these.
        y = y.astype(object)
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    return y


def seed_of(random_state: Any) -> Any:
    """A whole number as it is; else a draw from the generator that scikit-learn would use."""
    if isinstance(random_state, numbers.Integral):
        return random_state
    return check_random_state(random_state).randint(2**31)


def read_only(weights: np.ndarray) -> np.ndarray:
    """Writing to `coef_` would not change the predictions, so it must fail."""
    view = weights.view()
    view.flags.writeable = False
    return view


def refuse_masked(**arrays: Any) -> None:
    """scikit-learn's checks drop a mask, and keep whatever lies beneath it."""
    for name, array in arrays.items():
        if np.ma.is_masked(array):
            row = np.ma.getmaskarray(array).nonzero()[0][0]
            raise ValueError(f"{name} has a masked value at row {row}; fill it or drop the row")
