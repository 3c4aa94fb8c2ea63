CONFIG ?= config/default.yaml
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

NEURAL := .venv-neural/.installed
PEERS := .venv-peers/.installed

.PHONY: run test test-slow lint setup neural ui bench

run: $(READY)
	$(BIN)/natlab run "$(CONFIG)" $(ARGS)

test: $(READY) $(NEURAL)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(READY) $(NEURAL)
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

ui: $(READY)
	$(BIN)/natlab ui

bench: $(READY) $(PEERS)
	$(BIN)/python -m benchmarks $(ARGS)

setup: $(READY)

neural: $(NEURAL)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.lock
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

# COMET and the benchmark's peers pin versions that clash with natlab's, so each has its own.
.venv-%/.installed: requirements-%.lock
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet -r $<
	touch $@
