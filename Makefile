# Every target builds the virtual environment that it needs.
PYTHON ?= $(shell command -v python3.11 || command -v python3)
PIP_INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
BIN = .venv/bin
# Tests and benchmarks start many processes, each of which would compile the Python source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: app demo test test-slow lint check-install bench clean

app: .venv/.server
	$(BIN)/upcurve app $(ARGS)

demo: .venv/.runtime
	$(BIN)/upcurve plan examples/synthetic_cases.csv --arm team --outcome success --order date \
		--adjust-for risk --prior-experience prior_cases --floor 5% --report report.html

test: .venv/.dev
	$(BIN)/pytest -n auto --dist loadgroup -m "not slow"

test-slow: .venv/.dev
	$(BIN)/pytest -n auto --dist loadgroup -m slow

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m tests.package.check_types
	$(BIN)/lint-imports

check-install: .venv/.dev
	.ci/install $(BIN)/python

bench: .venv-bench/.ready
	.venv-bench/bin/python benchmarks/speed $(ARGS)

clean:
	rm -rf .venv .venv-* dist report.html

.venv/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP_INSTALL) --editable .
	touch $@

.venv/.server: .venv/.runtime
	$(BIN)/python $(PIP_INSTALL) --editable '.[server]'
	touch $@

.venv/.dev: .venv/.runtime
	$(BIN)/python $(PIP_INSTALL) --editable '.[dev]'
	touch $@

.venv-bench/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(PIP_INSTALL) --editable '.[client,postgres,server]' \
		pymab river mabwiser vowpalwabbit
	touch $@
