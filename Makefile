PYTHON ?= python3
DEVICE ?= cuda
REPORT ?= gpu-report.md
BIN := .venv/bin
# Most modules of the dependencies are never imported, so compiling them all would waste a minute.
# Those that are imported must then be cached, as many tests start a new Python.
unexport PYTHONDONTWRITEBYTECODE
PIP := -m pip install --quiet --no-compile
PYTEST := -m pytest -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-quick test-untrained lint docs dist test-oldest peers gpu-check

demo: .venv/.package
	$(BIN)/python examples/demo.py

test: .venv/.test .venv/.lint
	$(MAKE) -j2 lint test-untrained
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

test-quick: .venv/.test
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST) -m "not slow"

# With training disabled, every test of what the networks learn must fail.
test-untrained: .venv/.test
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST) -m networks_learn --untrained

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/sphinx-build -W --keep-going -q -b html docs docs/_build/html

dist: .venv/.dist
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/twine check --strict dist/*

# It installs nothing, so it needs no network. It takes .venv's Python if there is one, unless
# PYTHON names another.
GPU_PYTHON := $(if $(filter file,$(origin PYTHON)),$(or $(wildcard $(BIN)/python),$(PYTHON)),$(PYTHON))
gpu-check:
	$(GPU_PYTHON) benchmarks/gpu_check.py --device $(DEVICE) --report "$(REPORT)"

# The lowest version of every dependency that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python tools/install_torch.py 2.5.0
	.venv-oldest/bin/python $(PIP) -e '.[test]' -c tools/oldest.txt
	OMP_NUM_THREADS=1 .venv-oldest/bin/python $(PYTEST)

# The environment of the benchmarks' neural peers.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python tools/install_torch.py
	.venv-peers/bin/python $(PIP) -e . -r benchmarks/peers.txt

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python tools/install_torch.py
	$(BIN)/python $(PIP) -e .
	touch $@

.venv/.%: .venv/.package
	$(BIN)/python $(PIP) -e '.[$*]'
	touch $@
