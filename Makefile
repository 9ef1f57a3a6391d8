# `make suites` and `make test` need only Python 3.11+ and make. Pass options in ARGS="...".
PYTHON ?= python3
VENV := .venv

.PHONY: suites test

# The emulator takes one core a process. A card is not shared, since the largest cases fill it.
WORKERS = $(if $(shell $(VENV)/bin/python scripts/cuda_extra.py),,-n auto --maxprocesses=4)

suites: $(VENV)/suites-ready
	$(VENV)/bin/pytest suites/ $(WORKERS) $(ARGS)

# The short environments take turns beside the long one. Those named in ARGS may need the whole GPU.
test: $(VENV)/bin/tox
	$(VENV)/bin/tox $(if $(ARGS),run $(ARGS),run-parallel --parallel 2)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/bin/tox: | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet tox

$(VENV)/suites-ready: pyproject.toml Makefile | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet pytest-xdist --editable ".$$($(VENV)/bin/python scripts/cuda_extra.py)"
	touch $@
