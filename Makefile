PYTHON ?= python3
# The version that the project is tested with. The package itself admits a range.
TORCH ?= torch==2.13.0
TEST_PROCESSES ?= 2
BIN := .venv/bin

.PHONY: install run demo test lint benchmark

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable '.[dev]'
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
