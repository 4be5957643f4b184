"""The problems that `jaxnn compare` fits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn import datasets
from sklearn.utils import Bunch

from jaxnn.data import Data
from jaxnn.models import MLP, LinearRegression, LogisticRegression, Model
from jaxnn.models.layers import output_for
from jaxnn.training.recipe.validation import split_rows


@dataclass(frozen=True)
class Job:
    """A model with standardised training and held-out rows."""

    title: str
    model: Model
    train: Data
    test: Data
    inputs: tuple[str, ...]
    classes: Sequence[str] | None
    y_mean: float
    y_spread: float


def jobs_for(
    name: str, train: Data, test: Data, inputs: Sequence[str], classes: Sequence[str] | None
) -> tuple[Job, ...]:
    """The regression and the network that suit a table."""
    mean = train.x.mean(axis=0)
    spread = np.where(np.ptp(train.x, axis=0) > 0, train.x.std(axis=0), np.inf)
    linear: Model
    if classes:
        kind, linear = "Logistic", LogisticRegression()
        y_mean, y_spread = 0.0, 1.0
    else:
        kind, linear = "Linear", LinearRegression()
        y_mean, y_spread = train.y.mean(), train.y.std() or 1.0
    train, test = (Data((d.x - mean) / spread, (d.y - y_mean) / y_spread) for d in (train, test))
    network = MLP((16,), "tanh", output_for(classes))
    shared = (train, test, tuple(inputs), classes, y_mean, y_spread)
    return (
        Job(f"{kind} regression on {name}", linear, *shared),
        Job(f"MLP on {name}", network, *shared),
    )


def bundled_jobs() -> tuple[Job, ...]:
    """Each model on a real data set that comes with scikit-learn."""

    def both(name: str, bunch: Bunch) -> tuple[Job, ...]:
        classes = tuple(map(str, bunch.target_names)) if "target_names" in bunch else None
        parts = split_rows(len(bunch.data), 0.2, classes=bunch.target if classes else None)
        train, test = (Data(bunch.data, bunch.target).take(rows) for rows in parts)
        return jobs_for(name, train, test, bunch.feature_names, classes)

    return (
        both("diabetes", datasets.load_diabetes(scaled=False))[0],
        both("breast cancer", datasets.load_breast_cancer())[0],
        both("digits", datasets.load_digits())[1],
    )
