"""What a user reads when jaxlib refuses the FFI version that jaxfix was built with."""

import os
import subprocess
import sys

import jax
import pytest

pytestmark = pytest.mark.packaging

HANDLER = """
    #include "xla/ffi/api/c_api.h"
    #undef XLA_FFI_API_MINOR
    #define XLA_FFI_API_MINOR 0
    #include "xla/ffi/api/ffi.h"
    XLA_FFI_DEFINE_HANDLER_SYMBOL(handler, xla::ffi::Error::Success, xla::ffi::Ffi::Bind());
"""
PROGRAM = """if True:
    import ctypes, sys, jax

    register, too_old = jax.ffi.register_ffi_target, ctypes.CDLL(sys.argv[1]).handler
    jax.ffi.register_ffi_target = lambda name, _, platform: register(
        name, jax.ffi.pycapsule(too_old), platform
    )
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Its handler claims version 0.0, which every supported jaxlib refuses."""
    path = tmp_path_factory.mktemp("refused") / "handler.so"
    options = ["-std=c++17", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir(), "-o", path]
    subprocess.run(["c++", *options, "-x", "c++", "-"], input=HANDLER, text=True, check=True)
    return path


@pytest.mark.parametrize("steps", ["import jaxfix; jax.devices()", "jax.devices(); import jaxfix"])
def test_a_refused_version_names_its_cause_and_cure(library, steps):
    command = [sys.executable, "-c", f"{PROGRAM}    {steps}", library]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    error = done.stderr.splitlines()[-1]
    assert done.returncode != 0 and "API version (0.0) is incompatible" in error
    assert "built for another version of jaxlib: upgrade jaxfix, or rebuild" in error
