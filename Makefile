PYTHON ?= python3
BIN := .venv/bin
INSTALL := PYTHONWARNINGS="ignore:Editable installation" \
	$(BIN)/python -m pip install --quiet --no-compile -c infra/constraints.txt
# Python compiles only what it imports, and keeps that even where a CI machine says not to.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint

run: .venv/installed
	$(BIN)/tracker run $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The pip that comes with Python 3.11 is much slower than the newest.
$(BIN)/python:
	$(PYTHON) -m venv --upgrade-deps .venv

.venv/installed: pyproject.toml infra/constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[kernels]'
	touch $@

.venv/installed-dev: pyproject.toml infra/constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[kernels,dev]'
	touch $@ .venv/installed
