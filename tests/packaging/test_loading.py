"""Importing jaxfix, and the errors where it has no kernel."""

import importlib
import subprocess
import sys
import textwrap

import jax
import pytest

from jaxfix import _backend
from jaxfix._jax import kernel
from tests.calls import CALLS, operands, together
from tests.helpers import key


def lower(function, *platforms):
    return jax.jit(function).trace(key(), *operands(3)).lower(lowering_platforms=platforms)


def import_backend_again():
    spec = importlib.util.find_spec("jaxfix._backend")
    spec.loader.exec_module(importlib.util.module_from_spec(spec))


def test_importing_starts_no_backend_and_warns_of_nothing():
    """JAX refuses to change the number of devices once a backend has started."""
    program = """
        import jax, jaxfix
        jax.config.update("jax_num_cpu_devices", 3)
        assert len(jax.devices("cpu")) == 3
    """
    subprocess.run([sys.executable, "-W", "error", "-c", textwrap.dedent(program)], check=True)


def test_a_jaxlib_that_is_too_old(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", {"jaxlib": "0.10.1"}.get)
    with pytest.raises(ImportError, match=r"0\.10\.2 or later.* 0\.10\.1.*pip install --upgrade"):
        import_backend_again()


def test_a_checkout_that_is_not_built(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxfix._host", None)
    with pytest.raises(ImportError, match=r"no compiled module _host.*pip install -e"):
        import_backend_again()


@pytest.fixture
def without_cuda(monkeypatch):
    monkeypatch.setattr(_backend.host, "cuda_architectures", "")


def test_a_build_without_cuda_runs_on_the_cpu_and_exports_for_cuda(without_cuda):
    with jax.default_device(jax.devices("cpu")[0]):
        jax.jit(together(CALLS))(key(), *operands(3))
        assert "jaxfix_randperm" in lower(together(CALLS), "cuda").as_text()
    export = jax.export.export(
        jax.jit(together(CALLS)), platforms=["cuda"], disabled_checks=_backend.EXPORT_CHECKS
    )
    assert "jaxfix_randperm" in export(key(), *operands(3)).mlir_module()


def test_a_build_without_cuda_on_a_mock_gpu(without_cuda, monkeypatch):
    monkeypatch.setattr(kernel, "targets_a_gpu", lambda ctx: True)
    with pytest.raises(RuntimeError, match=r"built without CUDA.*JAXFIX_CUDA=ON pip install"):
        lower(together(CALLS), "cuda")


def test_a_build_without_cuda_on_a_gpu(without_cuda, gpu):
    with pytest.raises(RuntimeError, match="built without CUDA"):
        jax.jit(together(CALLS))(*jax.device_put((key(), *operands(3)), gpu))
