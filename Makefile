# Every target sets up its own environment in $(VENV). Build options: docs/building.md.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

SOURCES := pyproject.toml CMakeLists.txt $(shell find bindings core cpu cuda -type f)
NATIVE := $(shell find bindings core cpu cuda tests -name '*.h' -o -name '*.cc' -o -name '*.cu*')
WHEEL_ARCHITECTURES := 75-real;80-real;90-real;100;120

LISTED_GPUS := $(shell nvidia-smi -L 2>/dev/null | grep '^GPU')

# With no GPU, CUDA is left out unless it is asked for, and a build that has it serves as well.
CUDA_MODE := $(or $(JAXFIX_CUDA),$(if $(LISTED_GPUS),AUTO,OFF))
ifneq ($(JAXFIX_CUDA)$(LISTED_GPUS),)
  ifneq ($(CUDA_MODE),$(shell cat $(VENV)/installed 2>/dev/null))
    REBUILD := other-cuda-mode
  endif
endif

# A GPU gets JAX's CUDA support, and NVIDIA's compiler too if there is none.
ifneq ($(LISTED_GPUS),)
  GPU_EXTRA := ,cuda13
  NEEDS_NVCC := 1
endif
ifneq ($(filter wheel,$(MAKECMDGOALS)),)
  NEEDS_NVCC := 1
endif
ifeq ($(CUDACXX)$(shell command -v nvcc)$(wildcard /usr/local/cuda/bin/nvcc),)
  export JAXFIX_FETCH_NVCC ?= $(NEEDS_NVCC)
endif

.PHONY: demo install test every-kernel bench lint wheel clean other-cuda-mode

demo: install
	$(BIN)/python -m jaxfix

test: install
	$(BIN)/python -m pytest -n auto --maxprocesses 8 $(ARGS)

every-kernel: install
	JAXFIX_CUDA=ON $(BIN)/pip install --quiet --config-settings=build-dir=build/$(notdir $(VENV)) \
	  --config-settings=build.targets="all;every_kernel" --editable .
	build/$(notdir $(VENV))/every_kernel $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

lint: install
	$(BIN)/pip install --quiet clang-format mypy ruff
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

wheel: $(BIN)/pip
	$(BIN)/pip install --quiet auditwheel patchelf
	rm -rf build/unrepaired
	JAXFIX_CUDA=ON CUDAARCHS="$(WHEEL_ARCHITECTURES)" $(BIN)/pip wheel --no-deps \
	  --config-settings=build-dir=build/wheel --wheel-dir build/unrepaired .
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/unrepaired/*.whl

install: $(VENV)/installed

# Only with --verbose does pip show the compiler's progress.
$(VENV)/installed: $(SOURCES) $(REBUILD) | $(BIN)/pip
	@echo "Building jaxfix with JAXFIX_CUDA=$(CUDA_MODE). The first time takes a few minutes."
	JAXFIX_CUDA=$(CUDA_MODE) $(BIN)/pip install --verbose \
	  --config-settings=build-dir=build/$(notdir $(VENV)) --editable ".[test$(GPU_EXTRA)]"
	echo $(CUDA_MODE) > $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

clean:
	rm -rf build dist $(VENV)
