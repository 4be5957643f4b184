"""The rows on which networks are timed."""

import os
from pathlib import Path

import numpy as np
from sklearn import datasets

from benchmarks.regressions import table


def mnist(part="train"):
    from jaxnn.io import read_idx

    folder = Path(os.environ["JAXNN_DATA"], "mnist")
    images = read_idx(folder / f"{part}-images-idx3-ubyte.gz").reshape(-1, 784)
    return images / np.float32(255), read_idx(folder / f"{part}-labels-idx1-ubyte.gz")


def iris():
    x, y = datasets.load_iris(return_X_y=True)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return np.resize(x, (160, 4)).astype(np.float32), np.resize(y, 160)


def digits():
    x, y = datasets.load_digits(return_X_y=True)
    return np.float32(x[:1792] / 16), y[:1792]


def classes(rows, columns=30, count=3, dtype=np.float32):
    x, y = table(rows, columns, count)
    return ((x - x.mean(axis=0)) / x.std(axis=0)).astype(dtype), y
