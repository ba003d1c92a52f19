PYTHON := python$(shell cat .python-version)
BIN := .venv/bin
OUT := runs/ske

.PHONY: demo reproduce models test test-slow lint

demo: .venv/installed
	@$(BIN)/python run_predict.py examples/sentences.txt

# See docs/reproduce.md. OPTIONS are passed to run_train.py. A finished model is reused, and an unfinished one resumed.
reproduce: .venv/installed
	$(if $(DATA),,$(error Give the SKE download: make reproduce DATA=DIRECTORY))
	$(BIN)/python -m tools.prepare_ske "$(patsubst ~/%,$(HOME)/%,$(DATA))" $(OUT)
ifeq ($(wildcard $(OUT)/model/config.json),)
	$(BIN)/python run_train.py $(OUT)/train.jsonl --schema $(OUT)/schema.jsonl --preset ske --distant-supervision on --out $(OUT)/model $(OPTIONS)
else
	@echo "Reusing $(OUT)/model. Delete it to train again." >&2
endif
	$(BIN)/python run_predict.py $(OUT)/test.jsonl --model $(OUT)/model --format submission -o result.zip
	$(BIN)/python run_predict.py $(OUT)/dev.jsonl --model $(OUT)/model -o $(OUT)/dev-predictions.jsonl
	$(BIN)/python -m kg2019 evaluate $(OUT)/dev.jsonl $(OUT)/dev-predictions.jsonl

# See docs/model-card.md.
models: .venv/installed-dev
	$(if $(DATA),,$(error Give the data directory: make models DATA=DIRECTORY))
	$(BIN)/python -m tools.make_models "$(patsubst ~/%,$(HOME)/%,$(DATA))" runs/models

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
