PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint format check bench screenshot

demo: $(VENV)/.installed
	$(BIN)/jobtop demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 4 --dist loadfile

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
	$(BIN)/python -m tests.screenshot docs/dashboard.png

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
