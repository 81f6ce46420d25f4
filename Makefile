PYTHON ?= python3
BIN = $(if $(filter Windows_NT,$(OS)),Scripts,bin)
# The demo needs only the package; the rest needs the development tools too.
RUN = .venv-demo/$(BIN)
DEV = .venv/$(BIN)
OLD = .venv-oldest/$(BIN)
# The commit of release 0.2.0, which the benchmark compares with.
RELEASED = 4bb1d72

.PHONY: compiled demo test thorough lint bench faults fuzz oldest

demo: .venv-demo/ready
	$(RUN)/fedscreen demo --out demo

# An editable install has no bytecode, and some machines never write it.
compiled: .venv/ready
	$(DEV)/python -m compileall -q src

test: compiled
	$(DEV)/python -m pytest -n logical --dist worksteal -m "not thorough"

thorough: compiled
	$(DEV)/python -m pytest -n logical --dist worksteal -m thorough

lint: .venv/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

bench: compiled .venv-pooled/ready .venv-released/ready
	$(DEV)/python -m bench --pooled .venv-pooled/$(BIN)/python \
		--released .venv-released/$(BIN)/python $(ARGS)

faults: compiled
	FEDSCREEN_ALL_FAULTS=1 $(DEV)/python -m pytest -n 8 tests/system/test_faults.py

fuzz: .venv/ready
	$(DEV)/python tests/fuzz.py $(ARGS)

# Every dependency at its lower bound.
oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -n 's/^    "\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv-oldest/bounds.txt
	$(OLD)/python -m pip install --quiet -c .venv-oldest/bounds.txt .
	$(OLD)/fedscreen demo --out .venv-oldest/demo

.venv-demo/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-demo
	$(RUN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

# The tools that the benchmark compares with, which are no dependency.
.venv-pooled/ready:
	$(PYTHON) -m venv .venv-pooled
	.venv-pooled/$(BIN)/python -m pip install --quiet optbinning==1.0.0 pyarrow
	touch $@

.venv-released/ready:
	$(PYTHON) -m venv .venv-released
	git archive --prefix=source/ $(RELEASED) | tar -x -C .venv-released
	cd .venv-released/source && ../$(BIN)/python -m pip install --quiet -c constraints.txt .
	touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(DEV)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
