# Every target sets up its own environment in $(VENV). Build options: docs/building.md.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

SOURCES := pyproject.toml CMakeLists.txt $(shell find bindings core cpu cuda -type f)
NATIVE := $(shell find bindings core cpu cuda tests -name '*.h' -o -name '*.cc' -o -name '*.cu*')

# Most installed modules are never imported, so byte code is written on first use and not by pip.
export PIP_COMPILE := 0
unexport PYTHONDONTWRITEBYTECODE

WHEEL_ARCHITECTURES ?= $(shell sed -n 's/^CUDAARCHS = "\(.*\)"/\1/p' pyproject.toml)
WHEEL_PYTHON ?= 3.12
WHEEL_FOLDER ?= dist
# nvcc 12.8, and all that a wheel for old systems is built with.
TOOLCHAIN := build/toolchain-$(WHEEL_PYTHON)
TOOLS := $(abspath $(TOOLCHAIN))/bin
WHEEL_CXX := $(TOOLS)/x86_64-conda-linux-gnu-g++

LISTED_GPUS := $(shell nvidia-smi -L 2>/dev/null | grep '^GPU')

# With no GPU, CUDA is left out unless it is asked for.
CUDA_MODE := $(or $(JAXFIX_CUDA),$(if $(LISTED_GPUS),AUTO,OFF))

# An environment serves this machine alone, and one CPU module builds in a third of the time.
BUILD := JAXFIX_CPU=$(or $(JAXFIX_CPU),OWN) $(BIN)/pip install \
  --config-settings=build-dir=build/$(notdir $(VENV))
EVERY_KERNEL := build/$(notdir $(VENV))/every_kernel

# A GPU gets JAX's plugin for the newest CUDA that it can run, and an nvcc to match.
ifneq ($(LISTED_GPUS),)
  CUDA := $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader | \
                  awk -F, '$$1 + 0 < 580 || $$2 + 0 < 7.5 { old = 1 } END { print old ? 12 : 13 }')
  GPU_EXTRA := ,cuda$(CUDA)
  NVCC_VERSION := $(shell PATH="$$PATH:/usr/local/cuda/bin" nvcc --version 2>/dev/null | \
                          sed -n 's/.*release \([0-9.]*\).*/\1/p')
  SUITABLE_NVCC := $(CUDACXX)$(filter 12.8 12.9 $(if $(filter 13,$(CUDA)),13.%),$(NVCC_VERSION))
  ifeq ($(SUITABLE_NVCC)$(filter OFF,$(CUDA_MODE)),)
    ifeq ($(CUDA),13)
      export JAXFIX_FETCH_NVCC ?= 1
    else ifneq ($(shell command -v micromamba),)
      # NVIDIA's Python packages have no nvcc 12.
      export CUDACXX := $(TOOLS)/nvcc
      FETCHED_NVCC := $(TOOLCHAIN)/ready
    else
      $(warning This GPU or its driver needs nvcc 12.8 or 12.9. Put one on PATH, or install \
                micromamba, with which make fetches it.)
      CUDA_MODE := $(subst AUTO,OFF,$(CUDA_MODE))
    endif
  endif
endif

# Unless another mode is asked for, a build that has CUDA also serves where there is no GPU.
ifneq ($(JAXFIX_CUDA)$(LISTED_GPUS),)
  ifneq ($(CUDA_MODE),$(shell cat $(VENV)/installed 2>/dev/null))
    REBUILD := other-cuda-mode
  endif
endif

.PHONY: demo install test cross every-kernel sanitize-gpu bench lint wheel clean other-cuda-mode

demo: install
	$(BIN)/python -m jaxfix

test: install
	$(BIN)/python -m pytest -n auto --maxprocesses 8 $(ARGS)

cross: install
	$(BIN)/pip install --quiet ziglang
	$(BIN)/python -m pytest -m cross $(ARGS)

every-kernel: $(EVERY_KERNEL)
	$(EVERY_KERNEL) $(ARGS)

sanitize-gpu: $(EVERY_KERNEL)
	tools/sanitize_gpu.sh $(EVERY_KERNEL) $(ARGS)

$(EVERY_KERNEL): $(VENV)/installed $(filter tests/%,$(NATIVE))
	JAXFIX_CUDA=ON $(BUILD) --quiet --config-settings=build.targets="all;every_kernel" --editable .
	touch $@

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

lint: install
	$(BIN)/pip install --quiet clang-format mypy ruff
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

# Each module gets a hidden copy of libstdc++, and so loads beside any other.
wheel: $(TOOLCHAIN)/ready
	rm -rf build/unrepaired
	JAXFIX_CUDA=ON JAXFIX_FETCH_NVCC=0 CUDAARCHS="$(WHEEL_ARCHITECTURES)" CUDACXX="$(TOOLS)/nvcc" \
	  CXX="$(WHEEL_CXX)" CUDAHOSTCXX="$(WHEEL_CXX)" \
	  LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL" \
	  "$(TOOLS)/python" -m pip wheel --verbose --no-deps --wheel-dir build/unrepaired \
	  --config-settings=build-dir=build/wheel .
	PATH="$(TOOLS):$$PATH" auditwheel repair --plat manylinux_2_28_x86_64 \
	  --wheel-dir "$(WHEEL_FOLDER)" build/unrepaired/*.whl

# The sed stops this GCC from writing its own folder into each module's library path.
$(TOOLCHAIN)/ready:
	micromamba create --yes --quiet --prefix "$(abspath $(@D))" --override-channels -c conda-forge \
	  cuda-version=12.8 cuda-nvcc-impl gxx_impl_linux-64=12 sysroot_linux-64=2.28 \
	  python=$(WHEEL_PYTHON) pip auditwheel patchelf
	sed -i 's/%{!static:-rpath [^}]*}//' $(@D)/lib/gcc/*/*/specs
	touch $@

install: $(VENV)/installed

# Only with --verbose does pip show the compiler's progress.
$(VENV)/installed: $(SOURCES) $(REBUILD) | $(BIN)/pip $(FETCHED_NVCC)
	@echo "Building jaxfix with JAXFIX_CUDA=$(CUDA_MODE). The first time takes a few minutes."
	JAXFIX_CUDA=$(CUDA_MODE) $(BUILD) --verbose --editable ".[test$(GPU_EXTRA)]"
	echo $(CUDA_MODE) > $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

clean:
	rm -rf build dist $(VENV)
