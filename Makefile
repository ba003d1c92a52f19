PYTHON := python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-slow lint

demo: .venv/installed
	@$(BIN)/python run_predict.py examples/sentences.txt

test: .venv/installed-dev
	$(BIN)/python -m pytest -m "not slow" --numprocesses 2 --dist worksteal

test-slow: .venv/installed-dev
	$(BIN)/python -m pytest -m slow --numprocesses 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml .python-version
	@$(PYTHON) -c "import ensurepip" || { \
	  echo "kg2019 needs $(PYTHON) with its venv module. Install it from python.org or your package manager." >&2; exit 1; }
	@echo "Installing kg2019 into .venv" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --editable . >&2
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --group dev --editable ".[cluster,jax,notebooks,server]"
	$(BIN)/python tools/install_gensim.py
	@touch $@
