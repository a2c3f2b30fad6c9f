PYTHON ?= python3
BIN := .venv/bin

.PHONY: run demo test lint format docs benchmark pins

run: .venv/installed
	$(BIN)/nextpick serve $(ARGS)

demo: .venv/installed
	$(BIN)/nextpick demo $(ARGS)

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --dist loadfile -rs $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: .venv/installed
	$(BIN)/python -m tests.references

# The OpenBLAS variables would slow the peers down.
benchmark: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[benchmark]'
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

# Pins the newest versions that pyproject.toml allows. Needs uv.
pins:
	uv pip compile --quiet --upgrade --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate --output-file constraints.txt pyproject.toml

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dask,test,lint]'
	touch $@
