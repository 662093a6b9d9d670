"""In this folder, `device` runs every primitive as its export for another platform."""

import functools

import jax
import pytest
from jax.interpreters import mlir

from benchmarks.plain import STAND_INS
from jaxfix._jax import Kernel
from tests.conftest import PLATFORMS
from tests.plain.exports import export, is_listed


@pytest.fixture(params=PLATFORMS, scope="module", ids=STAND_INS.get)
def device(request):
    """Each primitive is exported by itself, as a whole export cannot be mapped or raise."""

    def call_export(kernel, platform, ctx, values, **params):
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in ctx.avals_in]
        bind = functools.partial(kernel._bind, **params)
        exported = export(bind, STAND_INS[request.param], *shapes)
        return mlir.lower_fun(exported.call)(ctx, *values)

    chosen = jax.devices(request.param)[0]
    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch, jax.default_device(chosen):
        patch.setattr(Kernel, "_call_target", call_export)
        yield chosen
    jax.clear_caches()


def pytest_itemcollected(item):
    """No kernel runs here, so nothing is repeated under the sanitizers."""
    for node in (item, item.parent):
        node.own_markers = [mark for mark in node.own_markers if mark.name != "kernels"]
    if item.cls and not is_listed(item, item.cls.quick):
        item.add_marker("exhaustive")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not is_listed(item, getattr(item.cls, "without", ()))]
