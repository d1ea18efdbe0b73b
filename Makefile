PYTHON ?= python3
VENV := .venv
# One more than two cores, because many tests wait for other processes.
WORKERS ?= 3
# More arguments for pytest: `make runs ONLY='-k chaos'`
ONLY ?=
# `make images REGISTRY=example.org/team PUSH=1`
export REGISTRY TAG PUSH
export PATH := $(CURDIR)/$(VENV)/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test quick runs long tools lint images e2e generate docs

demo: $(VENV)/.train  ## Train CartPole on this machine. It needs no Redis and no cluster.
	$(VENV)/bin/rollcast run examples/cartpole.yaml

test: $(VENV)/.dev  ## The linters, and all tests but those below.
	$(MAKE) -j2 lint quick

quick: tools
	$(VENV)/bin/pytest -n $(WORKERS) --dist loadgroup --durations=10 -m "not runs and not long"

runs: tools  ## Training runs whose processes are killed, frozen and resumed, and whose S3 server goes away.
	scripts/tools runs
	$(VENV)/bin/pytest -n $(WORKERS) --dist loadgroup --durations=10 -m "runs and not long" $(ONLY)

long: tools  ## Every example, and every algorithm and mode under faults.
	$(VENV)/bin/pytest -n $(WORKERS) --durations=5 -m long

# Tests start hundreds of processes, which must not each compile our modules where bytecode is not written.
tools: $(VENV)/.dev
	scripts/tools test
	$(VENV)/bin/python -m compileall -q runtime operator benchmarks examples tests/helpers

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

images: $(VENV)/bin/python
	scripts/images

e2e: $(VENV)/.dev  ## Real pods on a real cluster: see e2e/README.md.
	e2e/run $(ONLY)

generate: $(VENV)/.dev  ## The CRD and the job reference, and new lines for the interface listing.
	$(VENV)/bin/python scripts/generate.py
	$(VENV)/bin/python -m tests.interface

docs: $(VENV)/.dev  ## The documentation, as a site in build/site.
	$(VENV)/bin/mkdocs build

$(VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Rollcast needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.train: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -c constraints.txt "$$(grep ^torch== constraints.txt)" -e ".[train]"
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -c constraints.txt "$$(grep ^torch== constraints.txt)" -e ".[train,atari,onnx,s3,video,operator,docs,dev]"
	touch $@ $(VENV)/.train
