PYTHON ?= python3
BIN := .venv/bin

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
	$(BIN)/python -m pip install --quiet -c infra/constraints.txt -e '.[kernels]'
	touch $@

.venv/installed-dev: pyproject.toml infra/constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c infra/constraints.txt -e '.[kernels,dev]'
	touch $@ .venv/installed
