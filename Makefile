# `make suites` and `make test` need only Python 3.11+ and make. Pass options in ARGS="...".
PYTHON ?= python3
VENV := .venv

.PHONY: suites test

suites: $(VENV)/suites-ready
	$(VENV)/bin/pytest suites/ $(ARGS)

test: $(VENV)/bin/tox
	$(VENV)/bin/tox run $(ARGS)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/bin/tox: | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet tox

$(VENV)/suites-ready: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".$$($(VENV)/bin/python scripts/cuda_extra.py)"
	touch $@
