# `make run` and `make test` set up all they need in .venv. The other targets install their tools under .tools.
PYTHON ?= python3
BIN := .venv/bin
TOOLS := $(CURDIR)/.tools
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest -q
# The tests start hundreds of processes. Without stored bytecode, each would compile evalkit again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo demo-console test lint test-suite test-install test-r test-slurm test-launchers test-browser test-servers test-backends test-clients test-local-model bench simulate pins

run: .venv/.run
	$(BIN)/python -m evalkit +experiment=hide_timeout

# `make demo ARGS='optimize …'` runs that evalkit command on the demo's model.
demo: .venv/.demo
	$(BIN)/python -m demo $(ARGS)

demo-console: .venv/.demo
	$(BIN)/python -m demo.console $(ARGS)

test: .venv/.dev
	$(PYTEST) -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/deptry evalkit

test-suite: .venv/.dev
	$(PYTEST) -n 2 --dist worksteal -m 'suite and not r'

test-install: .venv/.dev
	$(PYTEST) -m install

test-r: .venv/.dev $(TOOLS)/r/bin/R
	PATH="$$PATH:$(TOOLS)/r/bin" $(PYTEST) -m r

test-slurm: .venv/.dev
	.ci/with-slurm $(PYTEST) -m slurm

test-launchers: .venv/.dev $(TOOLS)/launchers/.installed
	PYTHONPATH=$(TOOLS)/launchers .ci/loopback-only $(PYTEST) -m hydra_launchers

test-browser: .venv/.dev
	$(PYTEST) -m browser

test-servers: .venv/.dev $(TOOLS)/servers/.installed $(TOOLS)/actionlint/bin/actionlint
	PATH="$$PATH:$(TOOLS)/servers/bin:$(TOOLS)/servers/node_modules/.bin:$(TOOLS)/actionlint/bin" $(PYTEST) -m public_servers

test-backends: .venv/.dev $(TOOLS)/backends/bin/postgres $(TOOLS)/backend-servers/.installed
	PATH="$(TOOLS)/backends/bin:$$PATH:$(TOOLS)/backend-servers/bin:$(TOOLS)/backend-servers/node_modules/.bin" $(PYTEST) -m backends

test-clients: .venv/.dev $(TOOLS)/clients/.installed
	EVALKIT_TEST_CLIENTS=$(TOOLS)/clients .ci/loopback-only $(PYTEST) -m real_clients

test-local-model: .venv/.dev .venv/.demo $(TOOLS)/llama/bin/llama-server
	PATH="$$PATH:$(TOOLS)/llama/bin" $(PYTEST) -m local_model

bench: .venv/.dev $(TOOLS)/inspect/.installed
	$(BIN)/python -m benchmarks.speed --inspect $(TOOLS)/inspect/bin/python
	$(BIN)/python -m benchmarks.habits

simulate: .venv/.dev
	$(BIN)/python benchmarks/simulate_suite.py
	$(BIN)/python -m benchmarks.simulate_stopping
	$(BIN)/python -m benchmarks.simulate
	$(BIN)/python -m benchmarks.simulate_decisions
	$(BIN)/python -m benchmarks.simulate_capable
	$(BIN)/python -m benchmarks.simulate_effects

# Resolve every dependency afresh, and pin the result.
pins:
	$(PYTHON) -m venv --clear $(TOOLS)/pins
	$(TOOLS)/pins/bin/pip install --quiet --editable '.[dev,demo]'
	$(TOOLS)/pins/bin/pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.run

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[openai,demo]'
	@touch $@

$(TOOLS)/r/bin/R:
	micromamba create -qy -p $(TOOLS)/r -c conda-forge r-base r-reticulate r-dbi r-duckdb r-nanoarrow

$(TOOLS)/llama/bin/llama-server:
	micromamba create -qy -p $(TOOLS)/llama -c conda-forge 'llama.cpp=*=cpu*'

$(TOOLS)/actionlint/bin/actionlint:
	micromamba create -qy -p $(TOOLS)/actionlint -c conda-forge actionlint

$(TOOLS)/servers/.installed:
	$(PYTHON) -m venv $(TOOLS)/servers
	$(TOOLS)/servers/bin/pip install --quiet uv==0.14.0 mcp-server-git==2026.10.19
	npm install --silent --no-package-lock --prefix $(TOOLS)/servers \
	  @modelcontextprotocol/server-memory@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31 \
	  @modelcontextprotocol/server-everything@2026.8.31
	@touch $@

$(TOOLS)/backends/bin/postgres:
	micromamba create -qy -p $(TOOLS)/backends -c conda-forge postgresql redis-server

$(TOOLS)/backend-servers/.installed:
	$(PYTHON) -m venv $(TOOLS)/backend-servers
	$(TOOLS)/backend-servers/bin/pip install --quiet redis-mcp-server==0.5.1
	npm install --silent --no-package-lock --prefix $(TOOLS)/backend-servers @bytebase/dbhub@1.4.0
	@touch $@

$(TOOLS)/clients/.installed:
	npm install --silent --no-package-lock --prefix $(TOOLS)/clients \
	  @openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358
	@touch $@

# Apart from .venv, since Hydra imports every plugin that it finds. Ray's needs an older cloudpickle.
$(TOOLS)/launchers/.installed:
	grep -v '^cloudpickle=' constraints.txt | $(BIN)/python -m pip install --quiet --constraint /dev/stdin --upgrade \
	  --no-compile --target $(TOOLS)/launchers hydra-joblib-launcher==1.2.0 hydra-ray-launcher==1.2.2 ray==2.61.0
	@touch $@

$(TOOLS)/inspect/.installed:
	$(PYTHON) -m venv $(TOOLS)/inspect
	$(TOOLS)/inspect/bin/pip install --quiet inspect-ai==0.3.299 mcp openai
	@touch $@
