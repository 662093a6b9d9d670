"""Programs that could hang or abort. tests/runtime/test_hangs.py gives each a process."""

import itertools
import os
import resource
import signal
import sys
import tempfile
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.sharding import AxisType

import jaxfix
from tests.helpers import key, keys, raises

WEIGHTS = np.ones((8, 3), np.float32)
ONE_EMPTY_ROW = np.where(np.arange(8)[:, None] == 5, 0, WEIGHTS)


def out_of_memory():
    """Each call reads from a device: fault codes, a size or a flag."""
    if jax.default_backend() == "cpu":
        # A system that overcommits would grant the memory, and then kill the process.
        resource.setrlimit(resource.RLIMIT_AS, (2**40, 2**40))
    many, row = 2**44, jnp.ones(4)
    failed = jax.jit(lambda: jaxfix.multinomial(key(), row, many, True)[0])
    for call in [
        lambda: jaxfix.categorical(key(), row[None], shape=(many // 2**4,)),
        lambda: jaxfix.multinomial(key(), row, many, True),
        lambda: jaxfix.choice(key(), 4, (many,), p=row),
        lambda: jaxfix.sample_logits(key(), row * failed()),
        lambda: jaxfix.resample(key(), row * failed()),
        lambda: jaxfix.randperm(key(), failed()),
        lambda: jaxfix.choice(key(), failed()),
        lambda: jaxfix.multinomial(key(), row, 1, failed()),
    ]:
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"RESOURCE_EXHAUSTED|Out of memory"):
            call()
    assert jaxfix.categorical(key(), row) >= 0


def interrupted():
    """Ctrl-C ends the wait for a draw whose logits would take days."""
    after = jax.jit(lambda x, steps: lax.fori_loop(0, steps, lambda _, y: jnp.sin(y @ x), x))
    x = jnp.ones((300, 300))
    jaxfix.categorical(key(), after(x, 1))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    k, logits = key(), after(x, 2**31 - 1)
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        jaxfix.categorical(k, logits)
    os._exit(0)  # A normal exit would wait for the logits.


def total(batch, weights):
    return lax.psum(jaxfix.multinomial(batch, weights, 2).sum(), ("a", "b"))


def on_mesh(function, **options):
    mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)
    rows = P(("a", "b"))
    return jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=rows, **options)


def check_before_a_collective():
    def in_pmap(batch, weights):
        def run(batch, weights):
            return lax.psum(jaxfix.multinomial(batch, weights, 2).sum(), "a")

        return jax.pmap(run, "a")(batch.reshape(4, 2), weights.reshape(4, 2, 3))

    def shard(batch, weights):
        return total(batch, weights)[None]

    expected = jaxfix.multinomial(keys(8), WEIGHTS, 2).sum()
    eager = on_mesh(shard)
    for run in (jax.jit(eager), eager, jax.jit(on_mesh(shard, check_vma=False)), in_pmap):
        assert (run(keys(8), WEIGHTS) == expected).all()
        for device in range(4):
            with raises("row 5 has no mass"):
                run(keys(8), ONE_EMPTY_ROW).addressable_data(device).block_until_ready()


def check_in_a_branch_of_some_devices():
    """A collective there would hang. A fault is logged at once, by the device that has it."""

    @jax.jit
    def draw(batch, weights):
        return jaxfix.multinomial(batch, weights, 1)

    def in_cond(batch, weights, draw=draw):
        taken = lax.axis_index("a") == 1
        return lax.cond(taken, draw, lambda _, w: jnp.int32(w[:, :1]), batch, weights)

    def directly_in_cond(batch, weights):
        return in_cond(batch, weights, draw.__wrapped__)

    def before_and_in_cond(batch, weights):
        return draw(batch, weights) + in_cond(batch, weights)

    def in_while(batch, weights):
        def step(state):
            return state[0] - 1, draw.__wrapped__(batch, weights)

        start = lax.axis_index("a"), jnp.int32(weights[:, :1])
        return lax.while_loop(lambda state: state[0] > 0, step, start)[1]

    for function in (in_cond, directly_in_cond, before_and_in_cond, in_while):
        run = jax.jit(on_mesh(function))
        assert (run(keys(8), WEIGHTS) >= 0).all()
        with raises("row 5 has no mass"):
            run(keys(8), ONE_EMPTY_ROW).block_until_ready()


def check_on_meshes_that_xla_partitions():
    for kinds in itertools.product([AxisType.Auto, AxisType.Explicit], repeat=2):
        mesh = jax.make_mesh((2, 2), ("a", "b"), kinds)
        for spec, check in [(P(("a", "b")), None), (P("a"), True), (P(), None)]:
            good, bad = jax.device_put((WEIGHTS, ONE_EMPTY_ROW), jax.NamedSharding(mesh, spec))
            with jax.set_mesh(mesh):
                run = jax.jit(lambda w, check=check: jaxfix.multinomial(key(), w, 2, check=check))
                assert run.lower(good).compile().as_text().count(" all-reduce(") == (spec != P())
                for device in range(4):
                    with raises("row 5 has no mass"):
                        run(bad).addressable_data(device).block_until_ready()
                assert (run(good) >= 0).all()


def check_from_the_compilation_cache():
    """It also ends in silence, after errors."""
    hits = []
    jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("_hits")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with tempfile.TemporaryDirectory() as folder:
        jax.config.update("jax_compilation_cache_dir", folder)
        batch = keys(8)
        for check, is_cached in itertools.product([None, True], [False, True]):
            jax.clear_caches()
            hits.clear()
            run = jax.jit(lambda k, w, check=check: jaxfix.multinomial(k, w, 2, check=check))
            with raises("row 5 has no mass"):
                run(batch, ONE_EMPTY_ROW).block_until_ready()
            assert any(hits) == is_cached


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    globals()[sys.argv[1]]()
