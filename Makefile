PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint openapi bench compare fuzz pins

run: $(VENV)/has-run  ## Serve on 127.0.0.1:8000. Flags: make run ARGS="--port 8080"
	$(BIN)/glmengine serve $(ARGS)

test: $(VENV)/has-test  ## Tests that need PostgreSQL, S3, Dask, Node or Chromium say so and skip without them.
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: $(VENV)/has-run
	$(BIN)/glmengine openapi > openapi/openapi.json

bench: $(VENV)/has-bench  ## Beside the peers; see docs/speed.md.
	$(BIN)/python -m benchmarks $(ARGS)

compare: $(VENV)/has-test  ## 2,000 random problems against R; see docs/statistics.md.
	$(BIN)/python -m tests.reference.compare $(ARGS)

fuzz: $(VENV)/has-test
	$(BIN)/python -m tests.fuzz.fuzz_formulas $(ARGS)
	$(BIN)/python -m tests.fuzz.fuzz_tables $(ARGS)

pins:  ## Pin the newest versions that work together on Python 3.11 and later.
	$(PYTHON) -m venv $(VENV) && $(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--no-strip-markers pyproject.toml --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".$(if $(filter-out run,$*),[$*])"
	touch $@
