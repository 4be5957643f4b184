"""Bad input raises before compiling, and names the argument and the value."""

import numpy as np
import optax
import pandas as pd
import pytest

import jaxnn as jn
from tests.helpers import IRIS, LINE, XOR_AND, online, sgd

LINEAR, LOGISTIC = jn.LinearRegression(), jn.LogisticRegression()
THREE_OUTPUTS = jn.Layer(np.zeros((3, 1)), np.zeros(3))


def fit(model=LINEAR, x=(0, 1, 2), y=(0, 1, 1), h=None, weight=None, **options):
    return lambda: jn.fit(model, jn.Data(x, y, h, weight), **options)


CASES = {
    "x must be finite, got NaN at row 1, column 2": fit(x=[[0, 0, 0], [0, 0, np.nan], [0, 0, 0]]),
    "y must be finite, got -inf at row 2": fit(y=[0, 1, -np.inf]),
    "x must be finite, got NaN at row 1": fit(x=np.ma.masked_equal([0, 1, 2], 1)),
    "x must be finite, got NaN at row 2, column 1": fit(
        x=pd.DataFrame({"a": 0.5, "b": [1, 2, None]}).convert_dtypes()
    ),
    "x has no rows": fit(x=np.empty((0, 2)), y=[]),
    "x has 3 rows but y has 2": fit(y=[0, 1]),
    "y must hold real numbers": fit(y=["a", "b", "a"]),
    r"y must have shape .* got shape \(3, 2, 2\)": fit(y=np.ones((3, 2, 2))),
    "x holds 1e\\+300, too large for float32": fit(jn.MLP(), x=[0, 1, 1e300], recipe=online(1)),
    "weight must be at least 0, got -1.0 at row 1": fit(weight=[1, -1, 1]),
    "weight is zero for every row": fit(weight=0),
    r"weight must be one value, or one for each of the 3 rows": fit(weight=[1, 1]),
    "labels from 0 to 2, got 3 at row 2": fit(
        LOGISTIC, y=[0, 1, 3], init=THREE_OUTPUTS, recipe=online(1)
    ),
    "labels from 0, got -1 at row 0": fit(LOGISTIC, y=[-1, 1, 2], init=THREE_OUTPUTS),
    "from 0 to 1 under cross-entropy, got 2 at row 1": fit(jn.MLP(output="sigmoid"), y=[0, 2, 1]),
    "from 0 to 1 under cross-entropy, got -1": fit(LOGISTIC, y=[-1, 1, 1]),
    "no label 0": fit(LOGISTIC, y=[1, 2, 2]),
    "at most 10,000 classes, got 1e\\+09": fit(LOGISTIC, y=[0, 1, 1e9]),
    "sum to 1 in each row": fit(LOGISTIC, y=np.ones((3, 2))),
    "CrossEntropy needs a model with logits": fit(cost=jn.CrossEntropy()),
    "cost must be a value": fit(cost=jn.SquaredError),
    "model must be a value": fit(jn.LinearRegression),
    "h is missing": fit(jn.UESMANN()),
    "h was given, but MLP": fit(jn.MLP(), h=1),
    "h must lie from 0 to 1 for blending": fit(jn.OutputBlending(), h=2),
    "consecutive blocks": fit(jn.UESMANN(), h=[0, 0, 1], recipe=online(1)),
    "init must be parameters": fit(init=[1.0]),
    "seed must be a whole number .* got -1": fit(seed=-1),
    "10,000,400,001 parameters; the limit": fit(jn.MLP((10**5, 10**5))),
    "validation x must have 1 columns, got shape .150, 4.": fit(recipe=online(1, validation=IRIS)),
    "slices must be at most the 1 held-out": fit(
        recipe=online(1, validation=jn.Validation(0.3, slices=2))
    ),
    "learning_rate must be .* got -0.1": lambda: sgd(-0.1),
    "learning_rate must be .* got '0.1'": lambda: sgd("0.1"),
    "does not fit its factory.*learning_rate": lambda: jn.Optimizer(optax.sgd, rate=0.1),
    "without its brackets": lambda: jn.Optimizer(optax.sgd(0.1)),
    "l2 must be .* got nan": lambda: jn.SquaredError(np.nan),
    "either steps or epochs": lambda: jn.Recipe(sgd(1)),
    "batch_size must be .* got 0": lambda: jn.Recipe(sgd(1), 1, batch_size=0),
    "shuffle must be one of .* got 'random'": lambda: online(1, shuffle="random"),
    "dtype must be one of .* got 'float16'": lambda: online(1, dtype=np.float16),
    "stop must be a rule .* got 1e-06": lambda: online(1, stop=1e-6),
    "validation must be a fraction .* got 1.5": lambda: online(1, validation=1.5),
    "seeds must be whole numbers.* got 10": lambda: jn.fit_many(LINEAR, LINE, seeds=10),
    "seeds is empty": lambda: jn.fit_many(LINEAR, LINE, seeds=[]),
    "too many members": lambda: jn.fit_many(jn.UESMANN(), XOR_AND, seeds=range(10**30)),
    "parameters in all; the limit": lambda: jn.fit_many(
        jn.MLP((999, 999)), LINE, seeds=range(9999)
    ),
    "data is an empty list": lambda: jn.fit_many(LINEAR, []),
}


@pytest.mark.parametrize("message", CASES)
def test_is_refused_before_compiling(message, compilations):
    with pytest.raises(ValueError, match=message):
        CASES[message]()
    assert not compilations


@pytest.mark.parametrize("model", [LINEAR, jn.MLP((2,))])
def test_predict_checks_its_input(model):
    fitted = jn.fit(model, jn.Data(np.column_stack([LINE.x, np.ones(5)]), LINE.y))
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        fitted.predict([[1, np.nan]])
    with pytest.raises(ValueError, match=r"2 columns.*one row as \[row\]"):
        fitted.predict([1, 2])
