# Needs only Python 3.11 or newer, git and make. Everything else goes into .venv.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check install --quiet
PYTEST := $(BIN)/python -m pytest --numprocesses=auto --dist=worksteal

.PHONY: run test test-all test-shared test-install test-agents lint lock bench chaos

# REPO reaches the shell as a variable, so that no character in a path needs quoting.
run: export TENDRIL_MAKE_REPO := $(value REPO)
run: .venv/.installed
	@exec $(BIN)/tendril up "$${TENDRIL_MAKE_REPO:---demo}" $(ARGS)

test: .venv/.installed-dev
	$(PYTEST) -m 'not (slow or agents or install)' $(ARGS)

# The slow tests too, and then the other deployment.
test-all: .venv/.installed-dev
	$(PYTEST) $(ARGS)
	$(MAKE) --no-print-directory test-shared

# The tests that tests/fixtures/selection.py picks, on a PostgreSQL and a Redis server that it starts for itself.
test-shared: .venv/.installed-dev
	$(BIN)/python -m tests.support.services $(PYTEST) --database-only $(ARGS)

# Both deployments and every command, from an environment that has none of the test tools.
test-install: .venv/.installed-dev
	$(BIN)/python -m pytest -m install tests/install $(ARGS)

test-agents: .venv/.installed-dev
	tests/agents/run $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/python -m ruff check
	$(BIN)/python -m ruff format --check
	$(BIN)/python -m mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/.installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

# Keeps the versions that are pinned already; `make lock ARGS=--upgrade` takes the newest.
LOCK := $(BIN)/python -m uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock: .venv/.installed-dev
	$(LOCK) pyproject.toml --output-file requirements.txt $(ARGS)
	$(LOCK) requirements.txt --group dev --output-file requirements-dev.txt $(ARGS)
	{ echo '-r requirements.txt'; grep -vxFf requirements.txt requirements-dev.txt; } > .venv/only-dev.txt
	mv .venv/only-dev.txt requirements-dev.txt

.venv/.created:
	@test -n "$(PYTHON)" || { echo "Tendril needs Python 3.11 or newer. Name it with PYTHON=/path/to/python." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.installed: requirements.txt pyproject.toml | .venv/.created
	@echo "Installing Tendril into .venv; the first time takes a minute or two."
	@$(PIP) --requirement requirements.txt
	@$(PIP) --no-deps --editable .
	@touch $@

.venv/.installed-dev: requirements-dev.txt .venv/.installed
	@echo "Installing the test tools into .venv."
	@$(PIP) --requirement requirements-dev.txt
	@touch $@
