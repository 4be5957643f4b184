"""Readers for the outside data that tests and benchmarks find through JAXNN_DATA."""

import re

import numpy as np


def proben1(folder, name):
    """Training and validation rows together, then test rows: (x, y, test_x, test_y)."""
    lines = (folder / "proben1" / f"{name}.dt").read_text().splitlines()
    counts = {key: int(value) for key, value in (line.split("=") for line in lines[:7])}
    x, y = np.split(np.loadtxt(lines[7:]), [counts["bool_in"] + counts["real_in"]], axis=1)
    y = y.argmax(axis=1) if counts["bool_out"] else y
    end = counts["training_examples"] + counts["validation_examples"]
    return x[:end], y[:end], x[end:], y[end:]


def nist(folder, name):
    """(x, y, certified coefficients), with a polynomial's powers as columns."""
    path = folder / "nist" / f"{name}.dat"
    certified = np.array(re.findall(r"^\s*B\d+\s+(\S+)", path.read_text(), re.MULTILINE), float)
    table = np.loadtxt(path, skiprows=60)
    degree = {"Pontius": 2, "Wampler1": 5, "Filip": 10}.get(name)
    x = table[:, 1:] if degree is None else table[:, 1:] ** np.arange(1, degree + 1)
    return x, table[:, 0], certified


def nist_deviations(folder, name):
    """The certified standard deviations of the estimates."""
    text = (folder / "nist" / f"{name}.dat").read_text()
    return np.array(re.findall(r"^\s*B\d+\s+\S+\s+(\S+)", text, re.MULTILINE), float)
