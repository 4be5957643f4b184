"""Whole scripts, each in a new process, as a user waits for them."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

REPEATS = 7
SIDES = ("empty", "used", "scikit-learn", "jax")
ROWS, OTHER_ROWS = (750, 0), (690, 1)  # Their number and their seed.

_TABLE = """
import sys, warnings, numpy as np
warnings.simplefilter("ignore")
n, seed = map(int, sys.argv[1:])
rng = np.random.default_rng(seed)
x = rng.normal(size=(n, 14))
z = x @ np.linspace(-1, 1, 14) + rng.logistic(size=n)
y = (z > 0).astype(int)
sizes = np.arange(30) + (n - 435) // 30
groups = [slice(end - size, end) for end, size in zip(np.cumsum(sizes), sizes)]
"""
_CURVE = """
from sklearn.model_selection import learning_curve
from {} import MLPClassifier
print(learning_curve(MLPClassifier((32,), random_state=0), x, y)[2][-1].mean())
"""
_RFE = """
from sklearn.feature_selection import RFE
from {} import LogisticRegression
print(RFE(LogisticRegression(), n_features_to_select=1).fit(x, y).score(x, y))
"""


@dataclass(frozen=True)
class Script:
    """Both sides print a score, which must agree within `tolerance`."""

    title: str
    ours: str
    theirs: str
    tolerance: float
    targets: tuple  # With an empty cache, and with a used one.

    def time(self):
        """Each side's median seconds and its score. The sides take turns, to share any noise."""
        found = {side: [] for side in SIDES}
        with tempfile.TemporaryDirectory() as folder:
            _run(self.ours, OTHER_ROWS, f"{folder}/other")
            _run(self.theirs, OTHER_ROWS, "off")
            for repeat in range(REPEATS):
                # A copy, so that no run finds what an earlier one on these very rows has left.
                used = shutil.copytree(f"{folder}/other", f"{folder}/used-{repeat}")
                found["empty"].append(_run(self.ours, ROWS, f"{folder}/empty-{repeat}"))
                found["used"].append(_run(self.ours, ROWS, used))
                found["scikit-learn"].append(_run(self.theirs, ROWS, "off"))
                found["jax"].append(_run("import jax; print(0)", ROWS, "off"))
        return {
            side: tuple(map(statistics.median, zip(*runs, strict=True)))
            for side, runs in found.items()
        }


def _run(code, rows, cache):
    command = [sys.executable, "-c", _TABLE + code, *map(str, rows)]
    # An installed package has its bytecode, so a checkout may write its own.
    environment = os.environ | {"JAXNN_CACHE": cache, "PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    score = float(subprocess.check_output(command, env=environment))
    return time.perf_counter() - started, score


SCRIPTS = {
    "logistic": Script(
        "One logistic regression through `jn.fit`",
        """
import jaxnn as jn
fit = jn.fit(jn.LogisticRegression(), jn.Data(x, y), jn.CrossEntropy(l2=1.0))
print(np.mean((fit.predict(x) > 0.5) == y))
""",
        """
from sklearn.linear_model import LogisticRegression
print(np.mean(LogisticRegression().fit(x, y).predict(x) == y))
""",
        0.002,
        (0.8, 1.4),
    ),
    "mlp": Script(
        "One MLP of 32 units through `jn.fit`",
        """
import optax, jaxnn as jn
recipe = jn.Recipe(jn.Optimizer(optax.adam, learning_rate=0.001), epochs=200, batch_size=200)
fit = jn.fit(jn.MLP((32,), output="sigmoid"), jn.Data(x, y), recipe=recipe)
print(np.mean((fit.predict(x) > 0.5) == y))
""",
        """
from sklearn.neural_network import MLPClassifier
print(np.mean(MLPClassifier((32,), random_state=0).fit(x, y).predict(x) == y))
""",
        0.04,
        (1, 2),
    ),
    "groups": Script(
        "A line for each of 30 groups through `jn.fit`",
        """
import jaxnn as jn
fits = [jn.fit(jn.LinearRegression(), jn.Data(x[own, :1], z[own])) for own in groups]
print(np.mean([fit.params.weight for fit in fits]))
""",
        """
from sklearn.linear_model import LinearRegression
print(np.mean([LinearRegression().fit(x[own, :1], z[own]).coef_ for own in groups]))
""",
        1e-9,
        (0.5, 1.3),
    ),
    "curve": Script(
        "`learning_curve` of that MLP, as an estimator",
        _CURVE.format("jaxnn.sklearn"),
        _CURVE.format("sklearn.neural_network"),
        0.04,
        (1, 2),
    ),
    "rfe": Script(
        "`RFE` with a logistic regression, as an estimator",
        _RFE.format("jaxnn.sklearn"),
        _RFE.format("sklearn.linear_model"),
        0.002,
        (0.4, 0.65),
    ),
}
