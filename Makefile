VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: run demo test image-check lint format docs benchmark pins

run: .venv/kernels
	$(BIN)/nextpick serve $(ARGS)

demo: .venv/kernels
	$(BIN)/nextpick demo $(ARGS)

test: .venv/kernels .venv/with-test
	$(BIN)/pytest --numprocesses auto --dist loadfile -rs $(ARGS)

# Runs the Dockerfile's own commands without a container engine. Needs micromamba.
image-check: .venv/with-test .venv/compose
	PATH="$(CURDIR)/.venv/compose/bin:$$PATH" $(BIN)/pytest -rs tests/processes/check_image.py $(ARGS)

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

format: .venv/with-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: .venv/installed
	$(BIN)/python -m tests.references

# The OpenBLAS variables would slow the peers down.
benchmark: .venv/kernels .venv/with-test .venv/with-benchmark
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

# Pins the newest versions that pyproject.toml allows. Needs uv.
pins:
	uv pip compile --quiet --upgrade --universal --python-version $(VERSION) --all-extras \
		--no-header --no-annotate --output-file constraints.txt pyproject.toml

.venv/compose: | .venv/installed
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge docker-compose

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/with-%: .venv/installed
	$(INSTALL) '.[dask,$*]'
	touch $@

# numba would keep a compiled kernel although one that it calls, in another file, has changed.
.venv/kernels: .venv/installed $(shell grep -rlE --include='*.py' '^@[a-z_]*kernel' app)
	find app -name '*.nb[ic]' -delete
	touch $@
