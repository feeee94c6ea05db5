PYTHON ?= python3
# Options for the build, such as -Csetup-args=-Dwerror=true.
BUILD_OPTIONS ?=

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
EDITABLE := $(INSTALL) --no-build-isolation $(BUILD_OPTIONS) --editable

.PHONY: demo test quick-test lint docs bench

demo: .venv/installed
	"$(BIN)/pimfast" demo

test: .venv/installed-test
	"$(BIN)/pytest" -n auto --dist worksteal

quick-test: .venv/installed-test
	"$(BIN)/pytest" -n auto --dist worksteal -m "not slow"

docs: .venv/installed-docs
	"$(BIN)/python" -m tools.reference
	"$(BIN)/mkdocs" build

lint: .venv/installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	@# Without the editable install's import hook, which hides the source folder from it.
	MESONPY_EDITABLE_SKIP="$$(printf '%s:' "$(CURDIR)"/build/cp*)" "$(BIN)/lint-imports" --no-cache
	git ls-files -z '*.c' '*.h' '*.cpp' '*.hpp' '*.cu' | xargs -0 "$(BIN)/clang-format" --dry-run --Werror

# DFATOOL=FOLDER puts a checkout of dfatool beside the other peers.
bench: .venv/installed-bench
	"$(BIN)/python" -m bench $(if $(DFATOOL),--dfatool "$(DFATOOL)")

.venv/installed: pyproject.toml
	@echo "Setting up .venv and compiling; this takes a few minutes, once."
	$(PYTHON) -m venv .venv
	$(INSTALL) meson-python ninja pybind11 Cython
	$(EDITABLE) '.[plot]'
	@# An installation from a wheel does this too, and commands then start faster.
	"$(BIN)/python" -m compileall -q pimfast
	touch $@

.venv/installed-%: .venv/installed
	$(EDITABLE) '.[$*]'
	touch $@
