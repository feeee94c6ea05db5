PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
C_SOURCES = $(shell git ls-files '*.c' '*.h' '*.cpp' '*.hpp')

.PHONY: demo test lint bench

demo: .venv/installed
	pimfast demo

test: .venv/installed
	pytest -n auto

lint: .venv/installed
	ruff check .
	ruff format --check .
	mypy
	clang-format --dry-run --Werror $(C_SOURCES)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	pip install --quiet meson-python ninja pybind11 Cython
	pip install --quiet --no-build-isolation --editable '.[test,lint]'
	touch $@
