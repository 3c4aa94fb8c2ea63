CONFIG ?= config/default.yaml
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

NEURAL := .venv-neural/.installed

.PHONY: run test test-slow lint setup neural ui

run: $(READY)
	$(BIN)/natlab run "$(CONFIG)" $(ARGS)

test: $(READY) $(NEURAL)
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

neural: $(NEURAL)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.lock
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

# COMET needs an older NumPy than natlab does, so it and BLEURT have an environment of their own.
$(NEURAL): requirements-neural.lock
	$(PYTHON) -m venv .venv-neural
	.venv-neural/bin/pip install --quiet -r requirements-neural.lock
	touch $@
