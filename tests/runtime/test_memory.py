"""Scratch memory follows the job. Nothing here is run, or allocated."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfix
from tests.helpers import key, keys, scratch_bytes

MEGABYTE = 10**6


def array(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def batch(count):
    return jax.eval_shape(lambda: keys(count))


def draws(count, replace=True):
    return lambda key, x: jaxfix.multinomial(key, x, count, replace)


def few_draws(function, x):
    return function, key, x, 0.02 * x.size * x.dtype.itemsize + 16 * math.prod(x.shape[:-1])


def per_class(function, x, size, count=None):
    return function, (lambda: batch(count)) if count else key, x, size * x.size


def decode(key, x):
    return jaxfix.sample_logits(key, x, top_k=50, top_p=0.9)


def gumbel_max(key, x):
    return jaxfix.sample_logits(key, x, top_p=0.9, ties="first", method="gumbel")


def score(key, x):
    return jaxfix.token_logprobs(x, np.zeros(len(x), np.int32), top_p=0.9)


def verify(key, x):
    return jaxfix.verify_draft(key, np.zeros(4, np.int32), None, x, top_k=50)


HALF = array(1024, 250002, dtype=jnp.bfloat16)

# A function of a key and an array, what makes that key, the array, and the limit in bytes.
JOBS = {
    "one draw": few_draws(draws(1), array(256, 131072)),
    "one draw, short rows": few_draws(draws(1), array(2**21, 16)),
    "16 draws": few_draws(draws(16), array(32768, 1024)),
    "256 draws, one row": few_draws(draws(256), array(1, 2**24)),
    "256 draws, many rows": few_draws(draws(256), array(2047, 16385)),
    "1000 draws": per_class(draws(1000), array(2047, 16385), 0.6),
    "logits": few_draws(jaxfix.categorical, array(256, 131072)),
    "bfloat16 logits": few_draws(jaxfix.categorical, array(256, 131072, dtype=jnp.bfloat16)),
    "filters": few_draws(decode, array(256, 131072)),
    "bfloat16 filters": few_draws(decode, array(256, 131072, dtype=jnp.bfloat16)),
    "gumbel": few_draws(gumbel_max, HALF),
    "gumbel, many keys": per_class(gumbel_max, array(10**6), 0.1, 10**4),
    "filter_logits": few_draws(lambda key, x: jaxfix.filter_logits(x, top_k=50), HALF),
    "token_logprobs": few_draws(score, HALF),
    "token_logprobs, short rows": (score, key, array(2**21, 16), 150 * 2**21),
    "its gradient": few_draws(jax.grad(lambda key, x: score(key, x).sum(), 1), HALF),
    "top_logprobs": few_draws(lambda key, x: jaxfix.top_logprobs(x, 20), HALF),
    "verify_draft": few_draws(verify, array(256, 5, 250002, dtype=jnp.bfloat16)),
    "many draws": per_class(draws(10**6), array(1, 10**6), 12),
    "many more draws": per_class(draws(10**8), array(1, 2**20 + 1), 12),
    "many keys": per_class(draws(1), array(10**6), 12, 10**5),
    "vmap over keys": per_class(jax.vmap(draws(1), (0, None)), array(10**6), 12, 10**5),
    "resampling": per_class(jaxfix.resample, array(10**7), 12),
    "residual": per_class(
        lambda key, x: jaxfix.resample(key, x, 10**5, method="residual"), array(10**7), 12.1
    ),
    "counts": per_class(
        lambda key, x: jaxfix.multinomial_counts(key, 10**9, x), array(64, 10**6), 0.02
    ),
    "256 distinct": per_class(draws(256, False), array(1, 2**24), 16),
    "64 distinct": per_class(draws(64, False), array(8192, 4096), 16),
    "1e5 distinct": per_class(draws(10**5, False), array(1, 10**6), 16),
    "all distinct": per_class(draws(10**7, False), array(10**7), 16),
    "shuffle": (lambda key, x: jaxfix.randperm(key, 10**8), key, array(), 8 * 10**8),
    "shuffles": (lambda k, x: jaxfix.randperm(k, 1000), lambda: batch(10**4), array(), 8 * 10**7),
    **{
        f"{k} of {n}": (lambda key, x, n=n, k=k: jaxfix.randperm(key, n, k=k), key, array(), 64 * k)
        for n, k in [(10**9, 1000), (10**9, 10**7), (6 * 10**7, 10**7)]
    },
    "remainder": (lambda key, x: jaxfix.remainder(x, np.pi), key, array(2**26), 0),
    "divisor per row": (lambda key, x: jaxfix.divmod(x, x[:, :1]), key, array(2**13, 2**13), 0),
    "polygamma": (lambda key, x: jaxfix.polygamma(3, x), key, array(2**26, dtype=np.float16), 0),
}


@pytest.mark.parametrize("name", JOBS)
def test_what_xla_plans(name, device):
    """On the CPU, this leaves out what the kernels allocate for themselves."""
    function, make_key, x, limit = JOBS[name]
    compiled = jax.jit(function).lower(make_key(), x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= limit + MEGABYTE


@pytest.mark.parametrize("name", JOBS)
def test_the_cuda_workspace(name):
    """Fault codes and workspaces are the results of bytes. Lowering needs no GPU."""
    function, make_key, x, limit = JOBS[name]
    text = jax.jit(function).trace(make_key(), x).lower(lowering_platforms=("cuda",)).as_text()
    results = "".join(re.findall(r"custom_call @jaxfix_.* -> (.*)", text))
    assert results
    shapes = re.findall(r"tensor<([\dx]+)xui8>", results)
    assert sum(math.prod(map(int, shape.split("x"))) for shape in shapes) <= limit + MEGABYTE


def test_no_shape_takes_over_16_bytes_a_class_without_replacement():
    """With many rows, the spare megabyte covers nothing."""
    for classes in [*range(4097, 20000, 53), 2**20 + 1, 2**31 - 1]:
        for count in {1, *(classes * i // 48 for i in range(1, 49))}:
            assert (
                scratch_bytes("multinomial_distinct", classes=classes, draws=count) <= 16 * classes
            ), (
                classes,
                count,
            )


def test_fewer_draws_never_need_more_room():
    """A shard runs in a workspace that was sized for the whole."""
    for classes in (4097, 16385, 2**19 + 1, 10**7):
        counts = np.unique(np.geomspace(1, 10 * classes, 300).astype(int)).tolist()
        sizes = [scratch_bytes("multinomial", classes=classes, draws=count) for count in counts]
        assert sizes == sorted(sizes), classes
