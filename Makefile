PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: test test-slow test-frameworks gate lint docs signatures demo bench wheels

test: $(VENV)/installed
	pytest -n auto --dist loadfile -m 'not slow' --ignore tests/frameworks $(ARGS)

# Whole projects, shards, workers, the docs' examples and the sanitizers.
test-slow: $(VENV)/libraries
	pytest -n auto --dist loadfile -m slow --ignore tests/frameworks $(ARGS)

test-frameworks: $(VENV)/frameworks
	pytest -n auto tests/frameworks $(ARGS)

# faultcuda's own owners and kernels, swept as a user's library would be.
gate: $(VENV)/installed
	pytest tests/kernels/test_wrappers.py -n auto -q --faultcuda-sweep --faultcuda-fail-under=100

lint: $(VENV)/installed
	ruff check .
	ruff format --check .
	mypy

docs: $(VENV)/installed
	for script in docs/*.py; do python $$script > $${script%.py}.md || exit; done

signatures: $(VENV)/libraries
	python -m faultcuda._catalog.signatures

demo: $(VENV)/installed
	python examples/demo.py

bench: $(VENV)/libraries
	pip install --quiet --group bench
	@for script in benchmarks/bench_*.py; do echo "== $$script"; python $$script || exit; done

wheels:
	PYTHON=$(PYTHON) .ci/wheels

$(VENV)/installed: pyproject.toml setup.py $(wildcard faultcuda/_catalog/libraries/*.py) $(shell find faultcuda -name '*.[ch]' -o -name '*.json')
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --editable . --group dev
	$(BIN)/python -m faultcuda._catalog.signatures --fetch-only
	$(BIN)/python -m compileall -q faultcuda plugins kernels
	touch $@

$(VENV)/libraries: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --no-compile --group libraries
	touch $@

$(VENV)/frameworks: $(VENV)/libraries
	$(BIN)/python -m pip install --quiet --no-compile --group frameworks
	touch $@
