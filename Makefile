PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The newest is the last for which every extra has wheels.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.14
WORKERS ?= 2

.PHONY: demo wheel test lint bounds docs transcripts compatibility test-versions test-oldest test-newest

demo: $(VENV)/.core
	$(BIN)/steadyforest demo

wheel: $(VENV)/.core
	STEADYFOREST_KERNELS=2 $(BIN)/pip wheel -q --no-deps --wheel-dir dist .

test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup

bounds: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n 2 tests/kernels tests/estimators tests/training \
		tests/analysis/explain tests/io/model_file tests/analysis/noise \
		tests/io/export/test_shapley.py \
		--ignore tests/kernels/test_compiling.py --ignore tests/training/dask

compatibility: $(VENV)/.test
	PYTHONPATH=tests/compatibility $(BIN)/pytest -q -p swap --disable-warnings \
		--pyargs sklearn.ensemble.tests.test_forest sklearn.tree.tests.test_tree

test-versions: test-oldest test-newest

test-oldest: $(BIN)/uv
	$(BIN)/uv venv -q --clear --python $(OLDEST_PYTHON) $(VENV)/oldest
	$(BIN)/uv pip install -q --python $(VENV)/oldest --resolution lowest-direct \
		-r pyproject.toml --extra dask --extra onnx --extra shap
	$(BIN)/uv pip install -q --python $(VENV)/oldest -e ".[test]"
	$(VENV)/oldest/bin/pytest -q -n $(WORKERS) --dist loadgroup

test-newest: $(BIN)/uv
	$(BIN)/uv venv -q --clear --python $(NEWEST_PYTHON) $(VENV)/newest
	$(BIN)/uv pip install -q --python $(VENV)/newest -e ".[test]"
	$(VENV)/newest/bin/pytest -q -n $(WORKERS) --dist loadgroup

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

transcripts: $(VENV)/.test
	$(BIN)/python tests/transcripts.py $(PAGES)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q uv

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	STEADYFOREST_KERNELS=0 $(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q src
	$(BIN)/steadyforest compile
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.core
	STEADYFOREST_KERNELS=0 $(BIN)/pip install -q -e ".[$*]"
	touch $@
