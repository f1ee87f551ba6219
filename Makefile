PYTHON ?= python3
CLANG ?= clang-22
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest
WINE := PYTHON=$(BIN)/python bash .ci/wine
ON_METAL := CLANG=$(CLANG) PYTHONPATH=.ci/metal $(PYTEST) -n 2 -p plugin @.ci/metal/cases.txt
LAVAPIPE := build/lavapipe/share/vulkan/icd.d/lvp_icd.$(shell uname -m).json
# Dawn's shaders are not saved for `make shaders`, since naga cannot read those that use matrix units.
ON_DAWN := WGPUKERNELS_RUNTIME=dawn VK_DRIVER_FILES=$(CURDIR)/$(LAVAPIPE) PYTEST_ADDOPTS=
DAWN_TESTS ?= @.ci/dawn-cases.txt
NPM_PACKAGES := .ci/shaders/node_modules/.installed

.PHONY: demo test test-slow test-accel test-dawn test-wine selftest-swiftshader selftest-metal selftest-dx12
.PHONY: lint shaders shaders-dx12 shaders-amd bench bench-compile compiler

demo: .venv/.with-nothing
	@sh .ci/ensure-driver
	$(BIN)/python -m wgpukernels demo

test: .venv/.with-test
	@sh .ci/ensure-driver
	$(PYTEST) -n 2 -m "not slow"

test-slow: .venv/.with-test
	@sh .ci/ensure-driver
	$(PYTEST) -n 2 -m slow

# scikit-learn's own installed tests, under `accel --always`.
test-accel: .venv/.with-test
	@sh .ci/ensure-driver
	cd .ci/accel && SKLEARN_RUN_FLOAT32_TESTS=1 ../../$(PYTEST)

# For all the quick tests: make test-dawn DAWN_TESTS=tests.
test-dawn: .venv/.with-test .venv/.with-dawn $(LAVAPIPE)
	@sh .ci/ensure-driver
	$(ON_DAWN) $(BIN)/python -m wgpukernels selftest
	$(ON_DAWN) $(PYTEST) -n 2 -m "not slow" $(DAWN_TESTS)

# The quick tests on a Windows Python and DirectX 12. ARGS go to pytest: make test-wine ARGS="tests/index -x".
test-wine: $(NPM_PACKAGES) | $(BIN)/pip
	$(WINE) -m pytest -m "not slow" $(ARGS)

selftest-swiftshader: .venv/.with-nothing
	bash .ci/swiftshader $(BIN)/python -m wgpukernels selftest

selftest-dx12: $(NPM_PACKAGES) | $(BIN)/pip
	$(WINE) -m wgpukernels selftest

# Runs kernels as MSL that clang has built for the CPU as Apple's compiler would, with threads in both orders.
selftest-metal: .venv/.with-test $(NPM_PACKAGES)
	@sh .ci/ensure-driver
	@command -v $(CLANG) >/dev/null || sh .ci/apt-install $(CLANG)
	$(ON_METAL)
	$(ON_METAL) --backwards

lint: .venv/.with-lint build/actionlint/bin/actionlint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	build/actionlint/bin/actionlint

# Checks the shaders that a test run saved: see .ci/run.
shaders: .venv/.with-nothing $(NPM_PACKAGES)
	$(BIN)/python .ci/shaders/naga_versions.py
	$(BIN)/python .ci/metal/check_saved.py build/shaders
	find build/shaders -name '*.wgsl' | xargs -P 2 -n 200 node .ci/shaders/check.mjs

# The same shaders, through wgpu's Windows library. ARGS=--all gives FXC every form of each kernel.
shaders-dx12: $(NPM_PACKAGES) | $(BIN)/pip
	WINEDLLOVERRIDES=d3dcompiler_47=b $(WINE) .ci/shaders/dx12.py build/shaders
	$(WINE) .ci/shaders/dx12.py build/shaders --fxc $(ARGS)

# The same shaders for AMD GPUs, with their registers and spills.
shaders-amd: .venv/.with-nothing
	PYTHON=$(BIN)/python sh .ci/amd/run build/shaders $(ARGS)

$(NPM_PACKAGES): .ci/shaders/package.json
	cd .ci/shaders && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

bench-compile: .venv/.with-nothing
	@sh .ci/ensure-driver
	$(BIN)/python -m bench.compile_times

bench: .venv/.with-bench
	@sh .ci/ensure-driver
	$(PYTEST) bench -s -q --benchmark-columns=median,iqr,rounds
	$(BIN)/python -m bench.plot

# Debian's own Python comes without venv's installer.
$(BIN)/pip:
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || sh .ci/apt-install python3-venv
	$(PYTHON) -m venv .venv

.venv/.with-nothing: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# hnswlib ships as C++ source.
.venv/.with-test: | compiler
compiler:
	@command -v c++ >/dev/null || sh .ci/apt-install g++
	@$(PYTHON) -c "import os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')" 2>/dev/null \
		|| sh .ci/apt-install python3-dev

.venv/.with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

# Dawn refuses the lavapipe of Debian 12.
$(LAVAPIPE):
	micromamba create --yes --quiet --prefix $(CURDIR)/build/lavapipe \
		--override-channels --channel conda-forge mesa-lavapipe=26.2.3

# Its makers publish no Python package.
build/actionlint/bin/actionlint:
	micromamba create --yes --quiet --prefix $(CURDIR)/build/actionlint \
		--override-channels --channel conda-forge actionlint=1.7.12
