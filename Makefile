PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs pictures model windows windows-test

# With SCAN=PATH, it reads that scan in place of a simulated one.
demo: .venv/base
	@$(BIN)/mamip $(if $(SCAN),detect "$(SCAN)",demo) -o demo

test: .venv/dev
	npm test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run lint

docs: .venv/dev
	$(BIN)/mkdocs build

pictures: .venv/dev
	$(BIN)/python -m benchmarks.pictures

# This needs micromamba, and writes dist/mamip-VERSION-windows.zip.
windows: .venv/windows
	$(BIN)/python -m windows.build

# This needs Debian's wine, wine64 and binutils-mingw-w64-x86-64.
windows-test: windows .venv/dev
	$(BIN)/pytest windows/tests

# ORGANS and TORSOS are the folders of label maps that docs/concepts/model.md names.
model: .venv/dev
	$(BIN)/python -m mamip.train.bundle out/bundled "$(ORGANS)" "$(TORSOS)"
	$(BIN)/python -m mamip.train.atlas "$(ORGANS)" "$(TORSOS)"
	cp out/bundled/*.onnx out/bundled/*.safetensors out/bundled/model.json src/mamip/bundled/

.venv/base: pyproject.toml
	@echo "Installing mamip into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install -e . >.venv/install.log 2>&1 || { cat .venv/install.log; exit 1; }
	@touch $@

.venv/windows: .venv/base
	$(BIN)/pip install --quiet "uv>=0.11" pefile
	touch $@

# Only the checks of the pages' scripts need Node.js.
node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

# The tests run with the PyTorch that built the bundled model.
.venv/dev: .venv/base
	$(BIN)/pip install --quiet torch==2.14.1 torchvision==0.29.1 -e ".[dev]"
	touch $@
