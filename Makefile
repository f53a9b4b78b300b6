PYTHON ?= python3
BIN := .venv/bin
INSTALL := STANDWATCH_SKIP_CONSOLE=1 $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt
HAS_NODE := $(shell command -v npm)
CONSOLE := $(if $(HAS_NODE),standwatch/api/console/index.html)
CONSOLE_SOURCES := $(shell find frontend -type f -not -path '*/node_modules/*')

export DO_NOT_TRACK := 1
export npm_config_update_notifier := false
# `make run` compiles only the modules that it imports, and must keep them for its next start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint bench constraints clean

run: .venv/.core $(CONSOLE)  ## Serve agentspec.yaml. ARGS="--port 9000" passes options.
	@exec $(BIN)/standwatch serve agentspec.yaml $(ARGS)

test: .venv/.all $(CONSOLE)  ## ARGS="tests/engine -k budget" narrows it.
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.all $(if $(HAS_NODE),frontend/node_modules/.package-lock.json)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(HAS_NODE),cd frontend && npm run check)

bench: .venv/.all  ## ARGS="latency storm" picks benchmarks.
	$(BIN)/python -m benchmarks $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras \
		pyproject.toml -o constraints.txt

clean:
	rm -rf .venv frontend/node_modules standwatch/api/console

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Standwatch needs Python 3.11 or later. Try: make PYTHON=python3.13")'
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt uv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Standwatch into .venv …"
	@$(INSTALL) -e .
	@touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Standwatch, its extras and its test tools into .venv …"
	@$(INSTALL) --compile-bytecode -e '.[dev,bedrock,google,memory,markets]'
	@touch $@ .venv/.core

frontend/node_modules/.package-lock.json: frontend/package-lock.json
	@cd frontend && npm ci --silent --no-audit --no-fund || echo "The console's packages could not be installed. To see why: cd frontend && npm ci"

# If this fails, everything but the console still works, and its page says what is missing.
standwatch/api/console/index.html: frontend/node_modules/.package-lock.json $(CONSOLE_SOURCES)
	@echo "Building the console …"
	@cd frontend && npm run --silent build -- --logLevel error || echo "The console could not be built."
