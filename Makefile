PYTHON ?= python3
BIN := .venv/bin
PROTOC = $(BIN)/python -m grpc_tools.protoc -Iprotos protos/xebench/recording/events.proto

.PHONY: demo test test-kernel test-isaac lint generate

demo: .venv/base
	$(BIN)/xebench demo

test: .venv/dev
	$(BIN)/pytest -q -n 2

test-kernel: .venv/dev
	$(BIN)/pytest -q -m slow tests/kernel

test-isaac:
	bash tests/isaac/run.sh

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/dev
	$(PROTOC) --python_out=. --pyi_out=.

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
