PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev,postgres
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INSTALLED_DEV := $(VENV)/.installed-$(EXTRAS)

.PHONY: test lint demo bench sql

test: $(INSTALLED_DEV)
	$(BIN)/python -m pytest -n 2

lint: $(INSTALLED_DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p tldb

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

bench: $(INSTALLED)
	$(BIN)/python -m bench $(if $(ONLY),--only '$(ONLY)')

sql: $(INSTALLED)
	$(BIN)/python -m examples.compile_sql

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("tldb needs Python 3.11 or later" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

$(INSTALLED_DEV): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[$(EXTRAS)]'
	touch $@
