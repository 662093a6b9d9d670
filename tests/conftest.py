"""Runs the suite on every kind of device that is present, with four CPU devices for meshes."""

import gc
import os
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# In the environment, so that the processes which tests start share the cache.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / "build/jax"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

import hypothesis
import jax
import pytest

jax.config.update("jax_num_cpu_devices", 4)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

PLATFORMS = sorted({"cpu", jax.default_backend()})


def pytest_collection_finish():
    """What is imported by now lives to the end, so the garbage collector need not walk it."""
    gc.freeze()


@pytest.fixture(params=PLATFORMS, scope="module")
def device(request):
    """Makes each kind of device the default in turn."""
    chosen = jax.devices(request.param)[0]
    with jax.default_device(chosen):
        yield chosen


@pytest.fixture
def gpu():
    if "gpu" not in PLATFORMS:
        pytest.skip("needs a GPU")
    return jax.devices("gpu")[0]


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
