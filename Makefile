PYTHON ?= python$(shell cat .python-version)
NEWEST_PYTHON ?= python3.15
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

.PHONY: demo test test-long lint pytest plots bench wheel-check

demo: $(VENV)/installed
	$(BIN)/jaxnn compare

test: lint pytest

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/installed
	$(PYTEST) --quick

test-long: $(VENV)/installed
	$(PYTEST) -m long

plots: $(VENV)/installed
	$(BIN)/python -m plots.draw
	$(BIN)/python examples/modulated_sweep.py plots
	$(BIN)/python examples/grokking.py plots

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks

# Installs a wheel as a new user would: outside the checkout, with unpinned dependencies.
wheel-check: $(VENV)/installed
	PYTHON=$(NEWEST_PYTHON) bash .ci/check-wheel $(BIN)/python

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[tensorflow,dask,parquet,xlsx,dev]"
	touch $@
