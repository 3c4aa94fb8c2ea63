CONFIG ?= config/default.yaml
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
READY := .venv/.installed
NEURAL := .venv-neural/.installed
PEERS := .venv-peers/.installed

PACKAGES := lib/python$(VERSION)/site-packages
RIGHT_VERSION := -V 2>/dev/null | grep -qF "Python $(VERSION)."
INSTALL := pip install --quiet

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

$(READY): requirements.lock pyproject.toml .python-version
	@$(PYTHON) $(RIGHT_VERSION) || { \
	  echo "natlab needs Python $(VERSION), and '$(PYTHON)' is missing or is another version."; \
	  echo "Install it, or name it: make PYTHON=/path/to/python$(VERSION)"; exit 1; } >&2
	@$(BIN)/python $(RIGHT_VERSION) || rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/$(INSTALL) -r requirements.lock
	$(BIN)/$(INSTALL) --no-deps -e .
	touch $@

# A side environment holds only its lock's packages, and finds the rest, such as torch, in .venv.
define side_environment
	$(BIN)/python -m venv --clear $(@D)
	echo "../../../../.venv/$(PACKAGES)" > $(@D)/$(PACKAGES)/natlab.pth
	$(@D)/bin/$(INSTALL) --no-deps -r $<
endef

$(NEURAL): requirements-neural.lock $(READY)
	$(side_environment)
	touch $@

# The lock's header explains the two edits of fairseq.
$(PEERS): requirements-peers.lock $(READY)
	$(side_environment)
	find $(@D)/$(PACKAGES)/fairseq -name '*.py' -exec sed -i \
	  -e 's/typestring.startswith("typing.Optional")/typestring.endswith(" | None")/' \
	  -e '/^ *@torch.jit.script\s*$$/d' {} +
	touch $@
