PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench conformance

demo: .venv/.installed
	$(BIN)/python -m rushlight examples/char_gpt.py $(if $(TEXT),--text "$$TEXT")

test: .venv/.oracle
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

bench: .venv/.oracle
	$(BIN)/python -m benchmarks $(ONLY)

conformance: .venv/.oracle
	$(BIN)/python -m conformance

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# PyTorch is only the tests' oracle. It goes in first and pinned, so that nothing else chooses a version of it.
.venv/.oracle: .venv/.installed
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e '.[test]'
	touch $@
