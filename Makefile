# PYTHON=/path/to/python chooses the Python of a new environment.
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest
# Between them, these use every dependency.
CORE_TESTS := tests/protocol tests/model tests/history tests/report tests/relay/test_server.py tests/relay/test_metrics.py \
	tests/cli/test_in_a_terminal.py tests/views/test_filters.py $(wildcard tests/sources/test_*.py) \
	tests/sources/files/test_events.py tests/sources/ducc/test_webserver.py tests/sampling/test_gpus.py \
	tests/sources/k8s/apiserver/test_gateways.py tests/sources/k8s/auth/test_kubeconfig_fields.py

# The tests start jobtop hundreds of times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint format check bench screenshot snapshots

demo: $(VENV)/.installed
	$(BIN)/jobtop demo

test: $(VENV)/.installed-dev
	.ci/with-loopback-hostname $(BIN)/pytest -n 4 --dist loadfile

test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -n 4 --dist loadfile $(CORE_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

check: lint test

bench: $(VENV)/.installed-dev
	$(BIN)/python -m tests.benchmarks $(ONLY)

screenshot: $(VENV)/.installed-dev
	$(BIN)/python -m tests.screenshot docs/images

snapshots: $(VENV)/.installed-dev
	UPDATE_SNAPSHOTS=1 $(BIN)/pytest tests/ui/test_snapshots.py

# With no recipe, so that an environment whose Python has gone is set up again.
$(BIN)/python:

$(VENV)/.installed: pyproject.toml $(BIN)/python
	@.ci/make-venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(BIN)/python
	@.ci/make-venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(LOWEST)/.installed: $(VENV)/.installed
	$(BIN)/python -m venv --clear $(LOWEST)
	$(BIN)/python .ci/lowest-versions > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python -m pip install --quiet --no-compile --constraint $(LOWEST)/constraints.txt --editable '.[k8s,test]'
	touch $@
