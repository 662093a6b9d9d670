"""Programs that need a JAX of their own. tests/transformations/test_processes.py starts them."""

import re
import sys

import jax
import numpy as np
import pytest
from jax.sharding import AxisType

import jaxfix
from tests.calls import BY_ROW, CALLS, assert_same_results, collectives, operands, together
from tests.helpers import key, keys
from tests.transformations import test_sharded_classes as sharded_classes
from tests.transformations.test_sharded_layer import check_an_explicit_mesh


def distributed(address, process):
    """One of two processes, with two CPU devices each."""
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address, 2, int(process), coordinator_bind_address=address, initialization_timeout=120
    )
    everything, (x, y) = jax.jit(together(CALLS)), operands(8)
    expected = jax.device_get(everything(key(), x, y))
    for kind in (AxisType.Auto, AxisType.Explicit):
        rows = jax.NamedSharding(jax.make_mesh((4,), ("a",), (kind,)), jax.P("a"))

        def split(x, rows=rows):
            return jax.make_array_from_callback(x.shape, rows, x.__getitem__)

        compiled = everything.lower(key(), split(x), split(y)).compile()
        assert not collectives(compiled)
        results = compiled(key(), split(x), split(y))
        for result, whole in zip(*map(jax.tree.leaves, (results, expected)), strict=True):
            for shard in result.addressable_shards:
                assert_same_results(shard.data, whole[shard.index])

        # Both processes raise, though only one holds the row.
        bad = split(np.where(np.arange(8)[:, None] == 5, 0, x))
        with pytest.raises(ValueError, match="row 5 has no mass"):
            jaxfix.multinomial(key(), bad, 2)
    jax.distributed.shutdown()


def eight_devices():
    """A class axis in four pieces, on a 2 x 4 mesh."""
    jax.config.update("jax_num_cpu_devices", 8)
    mesh = sharded_classes.grid(2, 4)
    sharded_classes.check_a_large_vocabulary(mesh)
    sharded_classes.check_every_function(mesh, 8, {"all-to-all", "all-gather"})
    sharded_classes.check_every_function(mesh, 4, {"all-gather"})
    check_an_explicit_mesh(mesh)


def four_gpus():
    """Compiles for four GPUs, with one."""
    jax.config.update("jax_mock_gpu_topology", "1x4x1")
    assert [device.platform for device in jax.devices()] == ["gpu"] * 4
    one, many, (x, y) = jax.eval_shape(key), jax.eval_shape(lambda: keys(8)), operands(8)
    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = jax.make_mesh((4,), ("a",), (kind,))
        manual = jax.shard_map(together(BY_ROW), in_specs=jax.P("a"), out_specs=jax.P("a"))
        for function, args in [(together(CALLS), (one, x, y)), (manual, (many, x, y))]:
            specs = [jax.NamedSharding(mesh, jax.P("a") if a.ndim else jax.P()) for a in args]
            shapes = [
                jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=s)
                for a, s in zip(args, specs, strict=True)
            ]
            with jax.set_mesh(mesh):
                compiled = jax.jit(function).lower(*shapes).compile()
            assert "jaxfix_sample_logits" in compiled.as_text()
            assert not collectives(compiled), re.findall(r".* all-[-a-z]*\(.*", compiled.as_text())

    with jax.set_mesh(jax.make_mesh((2, 2), ("data", "tensor"), (AxisType.Explicit,) * 2)):
        logits = jax.ShapeDtypeStruct((64, 32768), np.float32, sharding=jax.P("data", "tensor"))
        compiled = jax.jit(sharded_classes.decode).lower(one, logits).compile()
    sharded_classes.assert_exchanged(compiled, 32768)


if __name__ == "__main__":
    programs = {"distributed": distributed, "eight_devices": eight_devices, "four_gpus": four_gpus}
    programs[sys.argv[1]](*sys.argv[2:])
