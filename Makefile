PYTHON ?= python3
ARCH ?= aarch64
PERF ?= yes
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Tests and benchmarks start Python hundreds of times; without bytecode, most of that is compiling.
unexport PYTHONDONTWRITEBYTECODE
BENCHMARKS := daemon live_profile bundle soak flight_recorder wakeup_rule spans many_spans probes scheduling convert unwinding analyze compare_accuracy memory_growth report_page ui_memory fleet release

.PHONY: demo setup test test-real-time test-compat test-viewers test-deploy test-fleet test-board test-wheel releases bundle lint web test-web generate bench

demo: .venv/installed
	@scripts/system-packages.sh demo
	@mkdir -p build
	cc -O1 -g -fno-omit-frame-pointer -pthread examples/frame_loop.c -o build/frame_loop
	$(BIN)/perfboard record -- build/frame_loop 240 80 0

setup: .venv/installed-dev
	@scripts/system-packages.sh test

test: setup
	$(BIN)/pytest -q -n 3 --dist worksteal

test-real-time: setup
	@scripts/system-packages.sh real-time
	$(BIN)/pytest -q -m real_time

test-compat: setup releases
	$(BIN)/pytest -q -m compat -n 3 --dist loadfile --timeout 600 tests/compat

releases: .venv/installed
	@$(BIN)/python scripts/releases.py

test-viewers: setup
	@scripts/system-packages.sh viewers
	cd tests/viewers && npm install --no-package-lock --no-audit --no-fund
	cd examples/basic-client && npm install --no-package-lock --no-audit --no-fund
	$(BIN)/pytest -q -m browser

test-deploy: setup releases
	@scripts/system-packages.sh deploy
	$(BIN)/pytest -q -m deploy -n 2 --timeout 600 tests/deploy

test-fleet: setup
	@scripts/system-packages.sh fleet
	$(BIN)/pytest -q -m fleet -n 2 --dist worksteal --timeout 600 tests/fleet

test-board: setup releases
	@scripts/system-packages.sh deploy
	@scripts/system-packages.sh board
	$(BIN)/pytest -q -m board

test-wheel: setup
	scripts/check-wheel.sh

bundle: .venv/installed
	@scripts/system-packages.sh bundle $(ARCH)
	@$(BIN)/python -m perfboard.bundle --perf=$(PERF) $(ARCH)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

web: web/node_modules/.installed
	cd web && npm run --silent build

test-web: web/node_modules/.installed
	cd web && npm run --silent lint && npm test --silent && npm run --silent check-built

generate: .venv/installed-dev
	$(BIN)/python scripts/generate_proto.py
	$(BIN)/python scripts/generate_cli_docs.py
	$(BIN)/python scripts/generate_schemas.py

bench: setup
	@scripts/system-packages.sh bench
	@scripts/system-packages.sh deploy
	@scripts/system-packages.sh viewers
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

$(BIN)/pip:
	@PYTHON=$(PYTHON) scripts/system-packages.sh python
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

web/node_modules/.installed: web/package.json
	@scripts/system-packages.sh web
	cd web && npm install --no-audit --no-fund
	@touch $@
