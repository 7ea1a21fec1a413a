PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo dashboard test lint

setup: $(READY)  ## Make .venv, with the pinned versions

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[dev]"
	touch $@

demo: $(READY)  ## Simulate, train, run a day and replay, in demo/
	$(BIN)/nextshot demo demo

dashboard: $(READY)  ## Open a practice day on the virtual tokamak, in practice/
	$(BIN)/nextshot dashboard practice --practice

test: $(READY)
	bash .ci/install-chromium
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# Static tools can't follow the editable install, so they get a copy.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/types .
	MYPYPATH=build/types $(BIN)/mypy -p nextshot
	PYTHONPATH=build/types $(BIN)/lint-imports
