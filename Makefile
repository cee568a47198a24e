PYTHON ?= python3
BIN := .venv/bin
INSTALL := PYTHONWARNINGS="ignore:Editable installation" \
	$(BIN)/python -m pip install --quiet --no-compile -c infra/constraints.txt
# Python compiles only what it imports, and keeps that even where a CI machine says not to.
unexport PYTHONDONTWRITEBYTECODE

# The `kernels` extra is PyPI's torch and Triton. ROCm and older NVIDIA drivers need those of another index.
NOT_PYPI := $(shell $(PYTHON) -Bc 'from tracker.gpus.this_host import why_not_pypis_torch as why; print(why())')
TORCH_STAMP := $(if $(TORCH_INDEX),.venv/installed-torch-$(firstword $(shell echo '$(TORCH_INDEX)' | cksum)))
OWN_TORCH := $(or $(NOT_PYPI),$(TORCH_STAMP),$(wildcard .venv/installed-torch-*))

# The oldest Ray that pyproject.toml allows. `make test` runs the newest.
RAY ?= 2.54.0
RAY_TESTS ?= tests/test_dependencies.py tests/e2e/test_run_offline.py \
	tests/cluster/test_mixed.py::test_a_host_that_is_no_node_can_drive

.PHONY: run test test-ray lint

run: .venv/installed
	$(BIN)/tracker run $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder $(ARGS)

test-ray: .venv/installed-dev
	test -d .venv/ray-$(RAY) || $(BIN)/python -m pip install --quiet --no-deps --target .venv/ray-$(RAY) ray==$(RAY)
	PYTHONPATH=$(CURDIR)/.venv/ray-$(RAY) $(BIN)/pytest $(RAY_TESTS) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The pip that comes with Python 3.11 is much slower than the newest.
$(BIN)/python:
	$(if $(NOT_PYPI),$(if $(TORCH_INDEX),,$(error $(NOT_PYPI). Add TORCH_INDEX=URL to name it)))
	$(PYTHON) -m venv --upgrade-deps .venv

# pip would keep a torch of the right version, whatever it was built for.
.venv/installed-torch-%: | $(BIN)/python
	rm -f .venv/installed-torch-*
	$(BIN)/python -m pip uninstall --quiet --quiet --yes torch triton
	$(BIN)/python -m pip install --quiet --index-url '$(TORCH_INDEX)' 'torch>=2.11'
	touch $@

.venv/installed: pyproject.toml infra/constraints.txt | $(BIN)/python $(TORCH_STAMP)
	$(INSTALL) $(if $(OWN_TORCH),-e . nvidia-ml-py,-e '.[kernels]')
	touch $@

.venv/installed-dev: pyproject.toml infra/constraints.txt | $(BIN)/python $(TORCH_STAMP)
	$(INSTALL) $(if $(OWN_TORCH),-e '.[dev]' nvidia-ml-py,-e '.[kernels,dev]')
	touch $@ .venv/installed
