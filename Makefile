# Each target does its own set-up into .venv. Needs only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint faults pin

demo: .venv/installed
	@exec $(BIN)/livecurve demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m tests.precompile
	$(BIN)/pytest --numprocesses 3 --dist loadscope $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: .venv/installed-dev
	$(BIN)/python -m tests.faults $(ARGS)

# Rewrites the pinned requirements after a change to pyproject.toml.
pin: .venv/installed
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements-dev.txt

.venv/installed: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "livecurve needs Python 3.11 or later: try make PYTHON=python3.12")'
	@echo "Installing into .venv; the first time takes a minute or two."
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	@$(BIN)/pip install --quiet --requirement requirements-dev.txt
	@touch $@
