import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxnn.sklearn import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [LinearRegression(), LogisticRegression(), MLPClassifier(), MLPRegressor()]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
