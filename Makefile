PYTHON ?= python3
VENV := .venv
CONSTRAINTS := constraints.txt
CORE := runtime/rollcast/core/_native.abi3.so
LOWEST := build/lowest
# One more than two cores, because many tests wait for other processes.
WORKERS ?= 3
# More arguments for pytest: `make integration ONLY='-k chaos'`
ONLY ?=
PYTEST = $(VENV)/bin/pytest -n $(WORKERS) --dist loadgroup --durations=15
# `make images REGISTRY=example.org/team PUSH=1`
export REGISTRY TAG PUSH CUDA
export PATH := $(CURDIR)/$(VENV)/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test quick integration learning repeats test-lowest tools s3-server lint images package e2e generate docs
.DELETE_ON_ERROR:

demo: $(VENV)/.lite  ## Train CartPole on this machine. It needs no torch, no Redis and no cluster.
	$(VENV)/bin/rollcast run examples/cartpole.yaml

test: $(VENV)/.dev  ## The linters, and every test that has no marker.
	$(MAKE) -j2 lint quick

# The markers divide the tests among the next four targets. CI runs all but `repeats`.
quick: tools
	$(PYTEST) -m "not integration and not learning and not repeat" $(ONLY)

integration: tools s3-server  ## Whole jobs whose processes are killed, frozen and resumed, and whose S3 server goes away.
	$(PYTEST) --timeout=600 -m "integration and not repeat" $(ONLY)

learning: tools  ## Every example, trained until it reaches its return.
	$(PYTEST) --timeout=900 -m "learning and not repeat" $(ONLY)

repeats: tools s3-server  ## Slow variants of what other tests already cover.
	$(PYTEST) --timeout=900 -m repeat $(ONLY)

# On Linux, set PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu, or pip takes torch's large CUDA build.
test-lowest: $(LOWEST)/constraints.txt  ## `quick` and `integration`, with every dependency at its lower bound.
	$(MAKE) quick integration VENV=$(LOWEST)/venv CONSTRAINTS=$<

$(LOWEST)/constraints.txt: pyproject.toml scripts/lowest_versions.py
	mkdir -p $(LOWEST)
	$(PYTHON) scripts/lowest_versions.py >$@

s3-server: | tools
	scripts/tools s3

# Tests start hundreds of processes, which must not each compile our modules where bytecode is not written.
tools: $(VENV)/.dev
	scripts/tools test
	$(MAKE) -s $(CORE)
	$(VENV)/bin/python -m compileall -q runtime operator benchmarks examples tests/helpers

lint: tools
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	actionlint .github/workflows/*.yaml

images: $(VENV)/bin/python
	scripts/images

package: tools  ## The wheel, the source archive and the chart, in dist/.
	PYTHON=$(VENV)/bin/python scripts/package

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

# Installing compiles the core too. This compiles it again after a change.
$(CORE): $(wildcard runtime/rollcast/core/csrc/*) scripts/build_core.py | $(VENV)/bin/python
	$(VENV)/bin/python scripts/build_core.py

$(VENV)/.lite: pyproject.toml $(CONSTRAINTS) | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q -c $(CONSTRAINTS) -e ".[lite]"
	touch $@

# pip would compile on one core, and the packages' own tests too. A few of their files are for another Python.
$(VENV)/.dev: pyproject.toml $(CONSTRAINTS) | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -q --no-compile -c $(CONSTRAINTS) "$$(grep ^torch== $(CONSTRAINTS))" -e ".[train,atari,onnx,s3,video,tpe,mlflow,wandb,operator,docs,dev]"
	$(VENV)/bin/python -W ignore -m compileall -qq -j0 -x '/site-packages/.*/tests?/' $(VENV)/lib || true
	touch $@ $(VENV)/.lite
