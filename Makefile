CONFIG ?= config/default.yaml
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test test-slow lint setup ui

run: $(READY)
	$(BIN)/natlab run "$(CONFIG)" $(ARGS)

test: $(READY)
	$(BIN)/pytest

test-slow: $(READY)
	$(BIN)/pytest -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

ui: $(READY)
	$(BIN)/natlab ui

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.lock
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@
