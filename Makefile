# `make paper` and `make test` set up all that they need. Pass options with: make paper ARGS="--data prices/"
PYTHON ?= python$(shell cat .python-version)
VENV   := .venv
BIN    := $(VENV)/bin
SYSTEM := sh .ci/system

.PHONY: paper test lint export setup bench lock

paper: setup
	$(BIN)/deepmom reproduce $(ARGS)

test: export OPENBLAS_NUM_THREADS = 1
test: export OMP_WAIT_POLICY = passive
# The tests already fill the cores, and each further worker would load TensorFlow and compile again.
test: export DEEPMOM_WORKERS = 1
test: setup
	@$(SYSTEM) postgres
	$(MAKE) lint
	$(BIN)/nbdev-test nbs --skip-file-re '^[0-9]' --n-workers 2
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# From an empty folder, because nbdev leaves a deleted notebook's module behind.
export: $(VENV)/ready
	find deepmom -name '*.py' -delete
	$(BIN)/nbdev-export
	$(BIN)/python docs/reference.py > docs/reference.md

setup: $(VENV)/ready
	@$(SYSTEM) tex openmp

$(VENV)/ready: requirements.lock pyproject.toml
	@$(SYSTEM) venv $(PYTHON)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(VENV) --compile-bytecode -r requirements.lock -e .
	touch $@

# The peers have their own environment. make bench ARGS="--data prices/" times on your panel, ONLY=training runs one.
bench: .venv-bench/ready
	@for script in benchmarks/bench_$(or $(ONLY),*).py; do .venv-bench/bin/python $$script $(ARGS) || exit; done

.venv-bench/ready: benchmarks/requirements.lock | $(VENV)/ready
	$(PYTHON) -m venv .venv-bench
	$(BIN)/uv pip install --quiet --python .venv-bench -r benchmarks/requirements.lock -e .
	touch $@

COMPILE = $(BIN)/uv pip compile --quiet --universal --no-header --no-annotate $(ARGS) pyproject.toml
lock: $(VENV)/ready
	$(COMPILE) --all-extras -o requirements.lock
	$(COMPILE) benchmarks/requirements.in -o benchmarks/requirements.lock
