PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo check test test-slow tools lint e2e

# pip writes bytecode on one core. A few files in torch are for a newer Python, and do not compile.
install = $(BIN)/pip install --quiet --no-compile --editable '.[$(EXTRAS)]' \
	&& { $(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib || true; }

.venv/runner.stamp: EXTRAS = runner
.venv/runner.stamp: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(install)
	touch $@

.venv/dev.stamp: EXTRAS = runner,dev
.venv/dev.stamp: .venv/runner.stamp
	$(install)
	touch $@

demo: .venv/runner.stamp
	$(BIN)/accuracy-bot demo

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Bytecode first, since the tests start the command hundreds of times and Python may not save it.
check: WHICH = not slow and not torch
test: WHICH = not slow
check test: lint
	$(BIN)/python -m compileall -q bot
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -rfEs -m "$(WHICH)"

test-slow: .venv/dev.stamp
	$(BIN)/pytest -rfEs -m slow

# Each area's own targets. Each adds to `tools` the outside tools without which its tests skip.
include $(wildcard make/*.mk)
