PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile -c infra/constraints.txt
# pip would compile on one core. Like pip, pass over what does not compile, such as files for a newer Python.
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '/site-packages/.*/(tests|examples)/' .venv/lib || true

.PHONY: run test lint

run: .venv/installed
	$(BIN)/tracker run $(ARGS)

# The tests start Python hundreds of times, and CI machines often forbid it to cache bytecode.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q tracker dashboards
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml infra/constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[kernels]'
	$(COMPILE)
	touch $@

.venv/installed-dev: pyproject.toml infra/constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[kernels,dev]'
	$(COMPILE)
	touch $@ .venv/installed
