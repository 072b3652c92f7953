PYTHON ?= python3
SCALE ?= cpu
OUT ?= runs/$(SCALE)
ARGS ?=
BIN := .venv/bin
FIGURES := fig1 fig2 fig3 fig4 fig5 fig6 fig7 fig8 fig9 table1 layers ensemble

.PHONY: help install demo test lint bench gpu-check dashboard figures $(FIGURES)

help:
	@echo "make demo | test | lint | bench | gpu-check | dashboard | figures"
	@echo "make fig1 ... fig9 | table1 | layers | ensemble  [SCALE=smoke|cpu|paper] [ARGS=--dry_run]"

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/diffprobe figure demo --out runs/demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check: install
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'no GPU found')"
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks --no_compile

dashboard: install
	$(BIN)/tensorboard --logdir runs $(ARGS)

$(FIGURES): install
	$(BIN)/diffprobe figure $@ --scale $(SCALE) --out "$(OUT)" $(ARGS)

figures: install
	$(BIN)/diffprobe figure all --scale $(SCALE) --out "$(OUT)" $(ARGS)
