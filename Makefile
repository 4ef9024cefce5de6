# Every target sets up what it needs in .venv. uv is fetched into .tools if it is not on the PATH.
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
READY := .venv/.ready
INSTALL := $(UV) pip install --quiet --python .venv -c constraints.txt

.PHONY: demo test test-quick check notebooks lab wheel docs bench validate

# Python keeps the bytecode of just the modules that the demo imports, which is quicker than compiling them all.
demo: .venv/.package
	PYTHONDONTWRITEBYTECODE= $(BIN)/bayesmix demo

# Each worker has one core, so more threads or processes would only wait. Tests of those ask for them.
PYTEST := OPENBLAS_NUM_THREADS=1 LOKY_MAX_CPU_COUNT=1 $(BIN)/pytest -q -n 2 --dist loadgroup
test: $(READY)
	$(PYTEST)

test-quick: $(READY)
	$(PYTEST) @tests/quick.txt

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Two at a time. Sliders need a browser, so their cells are skipped: an earlier cell draws the same picture.
NOTEBOOKS = notebooks/*.ipynb notebooks/solutions/*.ipynb
notebooks: $(READY)
	ls $(NOTEBOOKS) | TQDM_DISABLE=1 xargs -n 1 -P 2 $(BIN)/jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.timeout=600 --ExecutePreprocessor.record_timing=False \
		--ExecutePreprocessor.skip_cells_with_tag=controls

lab: $(READY)
	$(BIN)/jupyter lab notebooks

# Installs the built wheel outside the checkout, with no constraints, and runs the demo there.
wheel: $(READY)
	$(UV) build --wheel --clear
	away=$$(mktemp -d) && trap 'rm -rf "$$away"' EXIT && \
		$(UV) venv --python $(BIN)/python "$$away/venv" && \
		$(UV) pip install --compile-bytecode --python "$$away/venv" dist/*.whl && \
		cd "$$away" && test -f venv/lib/*/site-packages/bayesmix/py.typed && \
		test ! -e venv/lib/*/site-packages/models && venv/bin/bayesmix demo && test -s bayesmix-demo/report.html

docs: $(READY)
	$(BIN)/python docs/make_api.py

bench: $(READY) .peers/.ready
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.sequences
	$(BIN)/python -m benchmarks.classes

validate: $(READY)
	$(BIN)/python -m benchmarks.calibration

# The demo needs only the package. The other targets add the extras and the tools.
.venv/.package: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(INSTALL) -e .
	touch $@

# uv compiles the bytecode only of what it installs, so it installs everything again.
$(READY): .venv/.package
	$(INSTALL) --compile-bytecode --reinstall -e ".[dask,spss,notebooks]" --group dev
	touch $@

.peers/.ready: benchmarks/peers.txt | $(UV)
	$(UV) venv --quiet --allow-existing .peers
	$(UV) pip install --quiet --python .peers -r benchmarks/peers.txt
	touch $@

# Made from outside the checkout, where .python-version cannot ask pyenv for a Python that it lacks.
.tools/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/pip install --quiet uv
