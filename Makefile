PYTHON ?= python3
OUT ?= results/quickstart
# The tests' networks are too small to gain from threads, so each of two processes has one.
PYTEST = OMP_NUM_THREADS=1 PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/pytest --numprocesses 2 --dist worksteal

.PHONY: install quickstart test test-cluster test-all test-slurm lint

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

quickstart: install
	.venv/bin/raydg search quickstart --out '$(OUT)'

test: install
	$(PYTEST) -m 'not cluster' $(ARGS)

test-cluster: install
	$(PYTEST) -m cluster $(ARGS)

test-all: install
	$(PYTEST) $(ARGS)

test-slurm: install
	.venv/bin/python tests/cluster/slurm.py

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
