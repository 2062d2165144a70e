PYTHON ?= python3
TEST_PROCESSES ?= 2
# `make constraints` takes the newest release of every package but this one.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: install run demo test lint benchmark constraints

install: .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

run: install
	$(BIN)/python -m node --config config.yaml

demo: install
	$(BIN)/python -m workers demo

test: install
	sh tests/system-programs.sh
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(TEST_PROCESSES) $(PYTEST_ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	sh tests/system-programs.sh
	$(BIN)/python -m benchmarks

constraints: | $(BIN)/pip
	$(BIN)/python deploy/write_constraints.py '$(TORCH)'
