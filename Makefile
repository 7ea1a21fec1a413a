PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# The tests start many processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE
# Tests wait for browsers, servers and the disk, so it takes three workers to fill two cores.
IN_PARALLEL := --numprocesses 3 --dist worksteal

.PHONY: setup demo dashboard test test-quick lint

setup: $(READY)  ## Make .venv, with the pinned versions

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
ifdef TORCH_INDEX
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --no-deps --index-url $(TORCH_INDEX) torch
else ifeq ($(shell uname),Linux)
	@echo "PyTorch's usual build brings 3 GB of CUDA. With no GPU, stop and set TORCH_INDEX: see README.md."
endif
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[dev]"
	touch $@

demo: $(READY)  ## Simulate, train, run days and replay, in demo/
	$(BIN)/nextshot demo demo

dashboard: $(READY)  ## Open a practice day, with the demo's archive and model
	$(BIN)/nextshot dashboard demo --practice $(addprefix --replay ,$(wildcard demo/replay))

test: $(READY)
	bash .ci/install-chromium
	$(BIN)/pytest $(IN_PARALLEL)

test-quick: $(READY)  ## All that needs no training, browser or cluster
	$(BIN)/pytest $(IN_PARALLEL) -m "not slow"

# Static tools can't follow the editable install, so they get a copy.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/types .
	MYPYPATH=build/types $(BIN)/mypy -p nextshot
	PYTHONPATH=build/types $(BIN)/lint-imports
