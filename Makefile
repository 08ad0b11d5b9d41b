PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: help install train test test-gpu lint wheel bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-10s %s\n", $$1, $$2}' Makefile

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@

install: $(VENV)/installed ## Make a virtual environment and install cagpu in it

train: install ## Train on MNIST; pass settings as ARGS="automata=870"
	$(BIN)/python -m cagpu.train $(or $(ARGS),+order=phi4)

test: install ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 8 --dist worksteal

test-gpu: install ## Run every test that needs a GPU
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'there is no CUDA GPU'"
	$(BIN)/python -m pytest --quiet -m gpu

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: install ## Build a wheel, and run every command from it outside the checkout
	$(BIN)/python scripts/check_install.py

bench: install ## Measure every feature beside its peers, and write docs/benchmarks-DEVICE.md
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python -m scripts.bench $(ARGS)
