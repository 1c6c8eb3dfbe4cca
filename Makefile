# The first Python for which every pin has a wheel; `make test PYTHON=/path/to/python` names another.
SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python3.14; do \
	$$p $(SUPPORTED) 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
# Three workers keep two cores busy, since many tests wait for other processes.
PYTEST := -m pytest --numprocesses=3 --dist=loadgroup --no-loadscope-reorder

.PHONY: bench test test-long test-lowest test-frameworks lint dashboard peers

bench: .venv/.dashboard
	$(BIN)/python -m tools.bench

dashboard: .venv/.dashboard
	$(BIN)/asv publish
	$(BIN)/python -m rlperf.dashboard $(ARGS)

test: .venv/.test
	$(BIN)/python $(PYTEST) -m 'not long' $(ARGS)

test-long: .venv/.test
	$(BIN)/python $(PYTEST) -m long $(ARGS)

# On the lowest version of each package that pyproject.toml allows. Some have no wheel after Python 3.12.
test-lowest: .venv-lowest/.test
	.venv-lowest/bin/python $(PYTEST) $(ARGS)

# The tests of Stable-Baselines3's, PyTorch's and JAX's envs. Here a missing library is a failure, not a skip.
test-frameworks: .venv-frameworks/.test
	RLPERF_REQUIRE_FRAMEWORKS=1 .venv-frameworks/bin/python -m pytest -m frameworks $(ARGS)

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/zizmor --offline .github

peers: .venv-peers/.peers
	.venv-peers/bin/python -m tools.peers $(ARGS)

.venv/bin/python .venv-peers/bin/python .venv-lowest/bin/python .venv-frameworks/bin/python:
	@"$(PYTHON)" $(SUPPORTED) 2>/dev/null || { \
		echo "rlperf needs a Python from 3.11 to 3.14. On a Mac: brew install python@3.13" >&2; exit 2; }
	"$(PYTHON)" -m venv $(@:/bin/python=) || { rm -rf $(@:/bin/python=); exit 2; }

.venv/.base: pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dashboard .venv/.test .venv/.lint: .venv/.%: pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@ .venv/.base

.venv-peers/.peers: pyproject.toml tools/peers/requirements.txt | .venv-peers/bin/python
	.venv-peers/bin/python -m pip install --quiet --editable . --requirement tools/peers/requirements.txt
	@touch $@

.venv-frameworks/.test: pyproject.toml tests/frameworks.txt | .venv-frameworks/bin/python
	.venv-frameworks/bin/python -m pip install --quiet --editable '.[test]' --requirement tests/frameworks.txt
	@touch $@

.venv-lowest/.test: pyproject.toml | .venv-lowest/bin/python
	grep -oE '"[][A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > .venv-lowest/constraints.txt
	.venv-lowest/bin/python -m pip install --quiet --editable '.[test]' --constraint .venv-lowest/constraints.txt
	@touch $@
