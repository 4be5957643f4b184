"""Estimators that take a raw table: text, gaps, dates, identifiers and outliers."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_array, check_is_fitted

from jaxnn.data import Data
from jaxnn.runtime.atomic import PathLike
from jaxnn.shapes import Matrix, PerRow
from jaxnn.sklearn.base import checked_labels, refuse_masked, seed_of
from jaxnn.tables.dataset import Roles, Target, dataset_of
from jaxnn.tables.frame_table import FrameTable, as_pandas_reads
from jaxnn.tables.kinds import MAX_CATEGORIES, Kind
from jaxnn.tables.labels import UNSEEN
from jaxnn.tables.model import TableModel
from jaxnn.tables.settings import Settings

Names = str | Sequence[Any] | None


@dataclass(eq=False, repr=False)
class _TableEstimator(BaseEstimator):
    """What the two estimators share. `TableRegressor` describes the settings."""

    model: str = "auto"
    _: KW_ONLY
    ignore: Names = None
    categorical: Names = None
    numeric: Names = None
    modulator: str | None = None
    l2: float | str | None = None
    hidden: Sequence[int] | None = None
    activation: str | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    random_state: int | np.random.RandomState | None = 0
    verbose: bool | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn from the table `X` and `y`, `(rows,)`. If it fails, the estimator is unchanged."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        frame = _as_frame(X)
        refuse_masked(y=y)
        plain = y.to_numpy() if isinstance(y, pd.Series) else y  # Else Int64 would become floats.
        target, fitted = self._target(_target_name(y, frame), column_or_1d(plain, warn=True))
        check_consistent_length(frame, target.y)
        table = FrameTable.of(frame)
        lists = (self.ignore, self.categorical, self.numeric)
        roles = Roles.of(table, self.modulator, *(table.names_of(own) for own in lists))
        for name in table.coded_categories:
            roles.kinds.setdefault(name, Kind.category)
        dataset = dataset_of(table, roles.read(table), target, roles, self.model == "auto")
        settings = self._settings().settled(dataset.schema, table.option)
        model, notes = TableModel.fit(dataset, settings)
        return self._with(model, notes_=dataset.notes + notes, **fitted)

    def save(self, path: PathLike) -> None:
        """Write one file without pickle, for `jaxnn.sklearn.load` and `jaxnn predict`."""
        check_is_fitted(self)
        settings = {name: _storable(value) for name, value in self.get_params().items()}
        fitted = {name: vars(self)[name] for name in ("notes_", "classes_") if name in vars(self)}
        self.table_model_.save(path, settings=settings, fitted=fitted)

    def _with(self, model: TableModel, **fitted: Any) -> Self:
        schema, names = model.schema, model.schema.without_target
        self.table_model_, self.n_features_in_ = model, len(names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.has_header:
            self.feature_names_in_ = np.array(names, object)
        self.__dict__.update(fitted)
        return self

    def _settings(self) -> Settings:
        shared = {own.name for own in fields(Settings)} & {own.name for own in fields(self)}
        given = {name: getattr(self, name) for name in shared}
        return Settings(**given, seed=int(seed_of(self.random_state)), progress=self.verbose)

    def _target(self, name: str, y: np.ndarray) -> tuple[Target, dict[str, Any]]:
        """And any attributes that it settles."""
        raise NotImplementedError

    def _rows(self, X: Any) -> Data:
        """Columns are matched by name, and others are ignored. Without names, they go by place."""
        check_is_fitted(self)
        frame, schema = _as_frame(X), self.table_model_.schema
        table, names = FrameTable.of(frame), schema.without_target
        labels = [str(label).strip() for label in frame.columns]
        known = names if schema.has_header else list(map(str, range(len(names))))
        if isinstance(X, pd.DataFrame) and sorted(labels) == sorted(known):
            table.names = list(map(dict(zip(known, names, strict=True)).__getitem__, labels))
        elif not (table.has_header and schema.has_header):
            if table.width != len(names):
                raise ValueError(
                    f"X has {table.width} features, but {type(self).__name__} is expecting "
                    f"{len(names)} features as input"
                )
            table.names = names
        rows = schema.rows_of(table)[0]
        for column, values in zip(schema.columns, rows.x.T, strict=True):
            if column.categories and len(values) >= 10 and np.mean(values == UNSEEN) > 0.9:
                warnings.warn(
                    f"Hardly any value of {column.name!r} is among its training labels, such as "
                    f"{column.fill!r}. They all count as an average label.",
                    stacklevel=3,
                )
        for caution in self.table_model_.cautions(rows):
            warnings.warn(caution, stacklevel=3)
        return rows


@dataclass(eq=False, repr=False)
class TableRegressor(RegressorMixin, _TableEstimator):
    """Predicts a number from a raw DataFrame, which may hold text, gaps, dates and identifiers.

    It reads X as `jaxnn fit` reads a file. docs/auto.md describes the default model.

    Args:
        model: "auto", "linear" or "logistic", "mlp", or with a `modulator` a modulated network.
        ignore, categorical, numeric: Columns to leave out, or to take as labels or as numbers.
        l2: A penalty, or for a regression "cv" to choose one by cross-validation.
        hidden, activation, epochs, learning_rate, batch_size: For "mlp".
        verbose: Show a progress bar. By default, on long work in a terminal or notebook.

    Attributes:
        notes_: What was decided about the columns, in words.

    >>> import pandas as pd
    >>> from jaxnn.sklearn import TableRegressor
    >>> homes = pd.DataFrame({"town": ["Ayr", "Bath"] * 6, "rooms": [1, 2, 4] * 4})
    >>> price = 50 * homes.rooms + 100 * (homes.town == "Bath")
    >>> model = TableRegressor("linear").fit(homes, price)
    >>> model.predict(pd.DataFrame({"town": ["Bath"], "rooms": [3]})).round()
    array([250.])
    """

    def predict(self, X: Any) -> PerRow:
        """`(rows,)` numbers. Columns are matched by name, and others are ignored."""
        rows = self._rows(X)
        return self.table_model_.outputs(rows)

    def predict_interval(self, X: Any, confidence: float = 0.9) -> Matrix:
        """`(rows, 2)`: the ends between which that share of new rows' targets should fall."""
        predictions = self.predict(X)
        return self.table_model_.intervals(predictions, confidence)

    def _target(self, name: str, y: np.ndarray) -> tuple[Target, dict[str, Any]]:
        if y.dtype.kind in "mM":
            raise ValueError("y must be numbers; give a date or a duration in a unit, such as days")
        y = check_array(y, ensure_2d=False, input_name="y", dtype=np.float64)
        return Target(name, y, None), {}


@dataclass(eq=False, repr=False, kw_only=True)
class TableClassifier(ClassifierMixin, _TableEstimator):
    """Predicts a class from a raw DataFrame. See `TableRegressor` for the settings.

    With `balanced=True`, its probabilities are for classes that are equally common.

    >>> import pandas as pd
    >>> from jaxnn.sklearn import TableClassifier
    >>> pets = pd.DataFrame({"sound": ["purr", "bark"] * 6, "kilos": [4, 9, None, 20] * 3})
    >>> model = TableClassifier("logistic", l2=1.0).fit(pets, ["cat", "dog"] * 6)
    >>> model.predict(pets[:2]).tolist()
    ['cat', 'dog']
    """

    balanced: bool = False

    def predict_proba(self, X: Any) -> Matrix:
        """`(rows, classes)`, in the order of `classes_`."""
        rows = self._rows(X)
        return self.table_model_.outputs(rows)

    def predict(self, X: Any) -> PerRow:
        """`(rows,)`: the most probable class. Columns are matched by name."""
        picks = self.predict_proba(X).argmax(axis=1)
        return self.classes_[picks]

    def _target(self, name: str, y: np.ndarray) -> tuple[Target, dict[str, Any]]:
        if (missing := pd.isna(y)).any():
            raise ValueError(f"y contains NaN, at row {missing.argmax()}; drop such rows")
        if len(y) and isinstance(y[0], pd.Interval):
            raise ValueError(
                f"y holds intervals, such as {y[0]}. Make them text with y.astype(str), or pass "
                "labels= to pd.cut"
            )
        classes, codes = np.unique(checked_labels(y), return_inverse=True)
        if not 1 < len(classes) <= MAX_CATEGORIES:
            found = "only one class" if len(classes) == 1 else f"{len(classes):,}"
            raise ValueError(f"y must have 2 to {MAX_CATEGORIES:,} classes, but has {found}")
        return Target(name, codes, tuple(map(str, classes))), {"classes_": classes}


def restored(result: Any, notes: dict[str, Any], path: PathLike) -> _TableEstimator:
    """The estimator for a file that has a table's encoding, whoever wrote it."""
    model = TableModel.restored(result, notes, path)
    kind: Any = TableRegressor
    fitted: dict[str, Any] = {"notes_": []}
    if model.schema.classes:
        kind, fitted["classes_"] = TableClassifier, as_pandas_reads(model.schema.classes)
    settings = {"model": model.name, "modulator": model.schema.modulator}
    settings |= notes.get("settings", {})
    known = {own.name for own in fields(kind)}
    estimator = kind(**{name: value for name, value in settings.items() if name in known})
    kept = {name: notes.get("fitted", {}).get(name, value) for name, value in fitted.items()}
    return estimator._with(model, **kept)


def _as_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame | pd.Series) and hasattr(X, "__arrow_c_stream__"):
        X = pd.DataFrame.from_arrow(X)
    if isinstance(X, pd.DataFrame) and X.size:
        return X
    refuse_masked(X=X)
    return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False, input_name="X"))


def _target_name(y: Any, frame: pd.DataFrame) -> str:
    """One that no column has."""
    name, taken = getattr(y, "name", None), {str(own).strip() for own in frame.columns}
    name = name.strip() if isinstance(name, str) and not name.isdigit() else "target"
    while name in taken:
        name += "_"
    return name


def _storable(value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return None
    return list(value) if isinstance(value, pd.Index | range | set) else value
