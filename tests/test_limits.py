"""Input past a stated limit is refused without the memory that it asks for."""

import sys

import pytest

from tests.helpers import python

PAST_THE_LIMITS = """
import resource, struct, sys
from pathlib import Path
import numpy as np, scipy.sparse
import jaxnn as jn
from jaxnn.sklearn import MLPRegressor
from jaxnn.assignment import parse
from jaxnn.tables.dataset import load_dataset
from jaxnn.tables.layout import Dialect

def file(content):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path("file")

def table(rows, **options):
    return load_dataset(file("\\n".join(rows)), "y", Dialect(), **options)

line, header = jn.Data([0, 1], [0, 1]), ",".join(f"x{n}" for n in range(30)) + ",y"
cases = [
    lambda: jn.fit(jn.MLP((10**5, 10**5)), line),
    lambda: jn.MLP((2,) * 300),
    lambda: jn.fit(jn.MLP(), line, recipe=jn.Recipe(jn.Optimizer(jn.newton), steps=2 * 10**9)),
    lambda: jn.fit(jn.LogisticRegression(), jn.Data([0, 1], [0, 10**9])),
    lambda: jn.fit_many(jn.MLP(), line, seeds=range(10**12)),
    lambda: jn.fit_many(jn.MLP((3000, 3000)), line, seeds=range(1000)),
    lambda: MLPRegressor().fit(scipy.sparse.eye(10**5), np.ones(10**5)),
    lambda: table([",".join(f"x{n}" for n in range(60_000)) + ",y", "1," * 60_000 + "1"]),
    lambda: table(["x,y", *(f"c{n},{n}.5" for n in range(5000))], categorical=["x"]),
    lambda: table([header, *(f"c{n % 999}," * 30 + f"{n}.5" for n in range(40_000))]),
    lambda: parse("2 1000000000 2", one_of=False),
    lambda: jn.io.read_idx(file(struct.pack(">4B2I", 0, 0, 8, 2, 2**20, 2**20))),
    lambda: jn.io.read_uesmann(file(struct.pack("<4I", 1000, 2, 2**20, 2**20))),
    lambda: jn.load(file(struct.pack("<Q", 2**40) + b"{}")),
]
jn.fit(jn.LinearRegression(), line)  # XLA starts its threads before the cap is set.
size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**30,) * 2)
for number, case in enumerate(cases):
    try:
        case()
    except ValueError:
        continue
    print("case", number, "was not refused")
print(len(cases))
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_under_a_memory_cap(tmp_path):
    assert python(PAST_THE_LIMITS, cwd=tmp_path) == "14\n"
