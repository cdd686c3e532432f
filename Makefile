PYTHON ?= python3
UV_VERSION := 0.13.15
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)

# Without bytecode, each process compiles its libraries again.
unexport PYTHONDONTWRITEBYTECODE
# The tests' matrices are tiny, and idle threads of the linear algebra library would spin on the other core.
export OPENBLAS_NUM_THREADS := 1
PYTEST := .venv/bin/pytest -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: setup demo sdks quick test lint docs check-install check-lowest

setup: .venv/.synced

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv==$(UV_VERSION)

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --all-extras --all-groups --compile-bytecode --python $(PYTHON)
	.venv/bin/python -m compileall -q backend jobs
	touch $@

demo: setup
	.venv/bin/pusula demo $(if $(PORT),--port $(PORT))

sdks: tests/sdks/browser/node_modules

tests/sdks/browser/node_modules: tests/sdks/browser/package-lock.json
	cd tests/sdks/browser && npm ci --ignore-scripts --no-audit --no-fund
	touch $@

quick: setup
	$(PYTEST) -m quick

test: setup
	$(PYTEST)

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: setup
	rm -rf site
	.venv/bin/sphinx-build --quiet --fail-on-warning --nitpicky --doctree-dir site/.doctrees docs site

check-install: setup
	bash .ci/check-install $(UV)

check-lowest: setup
	bash .ci/check-lowest $(UV)
