"""What a GPU with little float64 computes in float32 has the bits of every other device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxfix
from tests import routes


@pytest.mark.exhaustive
@pytest.mark.parametrize("function", [jaxfix.digamma, jaxfix.trigamma], ids=lambda f: f.__name__)
@pytest.mark.parametrize(
    ("dtype", "route"),
    [
        ("float32", "special.packs"),
        ("float32", "special.elements"),
        ("float16", "special.elements"),
        ("bfloat16", "special.elements"),
    ],
)
def test_all_inputs_on_a_gpu(gpu, function, dtype, route):
    width = jnp.finfo(dtype).bits
    word, count = np.dtype(f"uint{width}"), min(2**width, 2**27)

    @jax.jit
    def inputs(first):
        return lax.bitcast_convert_type(first + lax.iota(word, count), dtype)

    @jax.jit
    def differences(a, b):
        differ = lax.bitcast_convert_type(a, word) != lax.bitcast_convert_type(b, word)
        return jnp.sum(differ & ~(jnp.isnan(a) & jnp.isnan(b)))  # A NaN's payload is not promised.

    # A program for each, as a CUDA graph would replay its first plan.
    programs = {name: jax.jit(lambda x: function(x)) for name in routes.ARITHMETIC}
    for first in range(0, 2**width, count):
        x, results = inputs(word.type(first)), []
        for arithmetic, program in programs.items():
            with routes.overridden(forced=[route, arithmetic]) as taken:
                results.append(program(x).block_until_ready())
                assert first > 0 or taken() == {route, arithmetic}
        assert differences(*results) == 0, f"from {first:#x}"
