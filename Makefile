PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bounds docs transcripts

demo: $(VENV)/.core
	$(BIN)/steadyforest demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2 --dist loadgroup

bounds: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n 2 tests/kernels tests/estimators tests/learners \
		tests/explain tests/model_file tests/noise tests/export/test_shapley.py \
		--ignore tests/kernels/test_compiling.py --ignore tests/partitions/test_dask.py

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

transcripts: $(VENV)/.test
	$(BIN)/python tests/transcripts.py $(PAGES)

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.core
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
