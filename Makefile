PYTHON ?= python3
SCALE ?= cpu
OUT ?= runs/$(SCALE)
ARGS ?=
BIN := .venv/bin
FIGURES := $(filter-out __init__ demo,$(basename $(notdir $(wildcard diffprobe/paper/figures/*.py))))
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: help install demo test test-slow lint bench calibration gpu-check dashboard figures $(FIGURES)

help:
	@echo "make demo | test | test-slow | lint | bench | calibration | gpu-check | dashboard | figures"
	@echo "make $(FIGURES)  [SCALE=smoke|quick|cpu|paper] [ARGS=--dry_run]"

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/diffprobe figure demo --out runs/demo

test: install
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: install
	$(PYTEST) -m slow $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

calibration: install
	$(BIN)/python -m benchmarks.false_differences
	$(BIN)/python -m benchmarks.calibration $(ARGS)

gpu-check: install
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'no GPU found')"
	$(BIN)/pytest -m gpu $(ARGS)

dashboard: install
	$(BIN)/tensorboard --logdir runs $(ARGS)

$(FIGURES): install
	$(BIN)/diffprobe figure $@ --scale $(SCALE) --out "$(OUT)" $(ARGS)

figures: install
	$(BIN)/diffprobe figure all --scale $(SCALE) --out "$(OUT)" $(ARGS)
