PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bounds

demo: $(VENV)/.core
	$(BIN)/steadyforest demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2 --dist loadgroup

# Checked kernels must not be mixed with the usual ones, so they get a cache of their own.
bounds: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/bounds $(BIN)/pytest -q -n 2 \
		tests/engine tests/estimators tests/explain tests/files/test_models.py \
		tests/stability/test_seed_noise.py tests/export/test_shapley.py

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.core
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
