PYTHON ?= python3
VENV := .venv
# `make images REGISTRY=example.org/team PUSH=1`
export REGISTRY TAG PUSH
export PATH := $(CURDIR)/$(VENV)/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint images e2e generate

demo: $(VENV)/.train  ## Train CartPole on this machine. It needs no Redis and no cluster.
	$(VENV)/bin/rollcast run examples/cartpole.yaml

test: lint  ## Everything that needs no kubelet.
	scripts/tools test
	$(VENV)/bin/pytest -n 3 --dist loadgroup --durations=10

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

images: $(VENV)/bin/python
	scripts/images

e2e: $(VENV)/.dev  ## Real pods on a real cluster: see e2e/README.md.
	e2e/run

generate: $(VENV)/.dev  ## The CRD and the job reference, from the job model.
	$(VENV)/bin/python scripts/generate.py

$(VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Rollcast needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.train: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -c constraints.txt "$$(grep ^torch== constraints.txt)" -e ".[train]"
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -c constraints.txt "$$(grep ^torch== constraints.txt)" -e ".[train,operator,dev]"
	touch $@ $(VENV)/.train
