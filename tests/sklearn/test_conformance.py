import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxnn import sklearn as ours


@pytest.fixture(autouse=True)
def few_folds(monkeypatch):
    monkeypatch.setattr("jaxnn.tables.auto.fitting.FOLDS", 2)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        *(getattr(ours, name)() for name in ours.__all__ if name != "load"),
        ours.LogisticRegression(l1_ratio=0.5),
        ours.MLPRegressor(loss="poisson"),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
