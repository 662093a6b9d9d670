"""Loads the compiled modules and registers their FFI targets, without starting a JAX backend."""

import importlib
import importlib.metadata
import os
import re
from types import ModuleType

import jax

OLDEST_JAXLIB = (0, 10, 2)
_BUILD_COMMAND = "pip install --force-reinstall --no-deps --no-cache-dir <path or URL of jaxfix>"
_IF_REFUSED = (
    "jaxfix (which was built for another version of jaxlib: upgrade jaxfix, or rebuild it for this "
    "jaxlib with `pip install scikit-build-core nanobind cmake ninja` and then "
    f"`{_BUILD_COMMAND} --no-build-isolation`)"
)


def _require_recent_jaxlib() -> None:
    # Registering with an older one would break every backend, with no hint of the cause.
    version = importlib.metadata.version("jaxlib")
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_JAXLIB:
        oldest = ".".join(map(str, OLDEST_JAXLIB))
        raise ImportError(
            f"jaxfix needs jaxlib {oldest} or later, and this is {version}. "
            f'Run: pip install --upgrade "jax>={oldest}"'
        )


def _load(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"jaxfix.{name}")
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{os.path.dirname(__file__)} has no compiled module {name}. If this is a source "
            "checkout, run `pip install -e .` in it, or start Python in another folder."
        ) from error


def _choose_instruction_set() -> str:
    available = host.instruction_sets()
    chosen = os.environ.get("JAXFIX_CPU_ISA") or available[0]
    if chosen not in available:
        raise ImportError(f"JAXFIX_CPU_ISA is {chosen!r}; this processor runs {available}")
    return chosen


def _register(module: ModuleType, platform: str) -> list[str]:
    handlers = module.handlers()
    for name, capsule in handlers.items():
        jax.ffi.register_ffi_target(name, capsule, platform=platform)
    return list(handlers)


_require_recent_jaxlib()
host = _load("_host")
Fault, Filter, Method = host.Fault, host.Filter, host.Method
instruction_set = _choose_instruction_set()
_cpu = _load(f"_cpu_{instruction_set}")
SIGNATURES = {signature.name: signature for signature in _cpu.signatures()}
# XLA checks a target's FFI version as the CPU backend starts, where we cannot catch the error, and
# the CUDA plugin reports nothing. The error quotes the first target's name, so that name explains.
jax.ffi.register_ffi_target(_IF_REFUSED, _cpu.handlers()["jaxfix_check"], platform="cpu")
TARGETS = _register(_cpu, "cpu")
OP_TARGETS = [name for name in TARGETS if name != "jaxfix_check"]
checks_passed = _cpu.checks_passed
if host.cuda_architectures:
    _cuda = _load("_cuda")
    _register(_cuda, "CUDA")
    checks_passed = _cuda.checks_passed
for _target in OP_TARGETS:
    jax.ffi.register_ffi_target_as_batch_partitionable(_target)

EXPORT_CHECKS = tuple(jax.export.DisabledSafetyCheck.custom_call(name) for name in TARGETS)
"""Pass as `disabled_checks` to `jax.export.export`."""


def require_kernels(op: str, platform: str, *, will_run: bool) -> None:
    """Raises if `op` `will_run` on a platform whose kernels were not built."""
    if platform == "cuda" and will_run and not host.cuda_architectures:
        raise RuntimeError(
            f"{op} was called on a GPU, but jaxfix was built without CUDA. "
            f"With nvcc on PATH, run: JAXFIX_CUDA=ON {_BUILD_COMMAND}"
        )


def describe() -> str:
    """Says what was built."""
    cuda = host.cuda_architectures
    return (
        f"CPU kernels: {instruction_set}. CUDA kernels: {f'for {cuda}' if cuda else 'not built'}."
    )
