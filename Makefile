PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-drivers lint docs site pictures soak bench

demo: .venv/has-base
	$(BIN)/irispipe demo

# The tests start many processes, each of which would otherwise compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

# Three at once keep two cores busy, since many tests wait. More threads would only spin.
test: .venv/has-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist worksteal $(ARGS)

# Under the real camera drivers and DDS. Needs Linux, a C compiler and iproute2.
test-drivers: .venv/has-dev
	tests/drivers/isolated $(BIN)/pytest -n 3 --dist worksteal tests/drivers $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-dev
	$(BIN)/python -m tests.reference
	$(BIN)/python -m tests.benchmarks.publish

# The manual as HTML, in site/. A dead link or anchor fails the build.
site: .venv/has-docs
	$(BIN)/zensical build --strict --clean

pictures: .venv/has-dev
	$(BIN)/python docs/pictures/remake.py $(ARGS)

soak: .venv/has-dev
	$(BIN)/python -m tests.soak.run

bench: .venv/has-bench
	$(BIN)/python -m tests.benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@ .venv/has-base
