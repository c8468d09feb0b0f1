# Each target installs what it needs into .venv. uv provides the interpreter of .python-version and
# the packages; without uv on the PATH, any python3 installs it into .uv.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin
# Trust the system's certificate store, as a package mirror or a proxy requires.
export UV_SYSTEM_CERTS ?= 1
# The tests start many interpreters, which must not compile their imports each time.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --editable

.PHONY: demo test lint docs extras

demo: .venv/installed
	$(BIN)/lfgmm demo

test: .venv/installed-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The manual as a site, in site/.
docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs site

# The optional packages, without which their tests are skipped.
extras: .venv/installed-cluster .venv/installed-deepinv .venv/installed-depth \
	.venv/installed-h264 .venv/installed-heic .venv/installed-train

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg | $(UV)
	$(INSTALL) .
	touch $@

.venv/installed-%: pyproject.toml .venv/pyvenv.cfg | $(UV)
	$(INSTALL) '.[$*]'
	touch $@
