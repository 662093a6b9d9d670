"""Launches every CUDA kernel on small inputs, good and bad, for compute-sanitizer to watch.

python -m tests.every_kernel [dtype ...]
"""

import sys

import jax
import numpy as np

import jaxfix
from tests.helpers import FLOATS, key, keys, random_rows
from tests.remainder.test_remainder import INTEGERS, all_results, random_pairs

# Classes, draws and whether with replacement, for each route.
ROUTES = [
    *[(n, k, True) for n, k in [(5, 2), (33, 3), (1500, 300), (33, 50001), (4099, 1), (4608, 3)]],
    *[(n, k, True) for n, k in [(4099, 1400), (4099, 256), (16387, 1400), (16387, 150000)]],
    *[(2**19 + 1, k, True) for k in (2, 3000)],
    *[(n, k, False) for n, k in [(13, 13), (1001, 900), (4099, 9), (16387, 9), (16387, 16387)]],
    (40001, 9, False),
]


def with_a_bad_row(classes, dtype, log):
    rows = random_rows(classes, (3, classes), dtype, log)
    rows[1, -1] = np.nan
    rows[2, 0] = 6e4  # One class with nearly all the mass, and for logits the only one that races.
    return rows


def weighted(dtype):
    for classes, draws, replace in ROUTES:
        yield jax.jit(
            lambda w, x, draws=draws, replace=replace: (
                jaxfix.multinomial(key(), w, draws, replace),
                jaxfix.categorical(key(), x, shape=(draws, 3), replace=replace),
            )
        )(with_a_bad_row(classes, dtype, False), with_a_bad_row(classes, dtype, True))


def filtered(dtype):
    top_k, top_p = np.array([[50], [0], [900]]), np.array([[0.9], [0.1], [1]])
    for classes in (7, 1001, 70001):
        logits = with_a_bad_row(classes, dtype, True)
        logits[2] = np.round(np.random.default_rng(0).standard_normal(classes))
        yield jax.jit(
            lambda x: (
                jaxfix.sample_logits(key(), x, top_k=top_k, top_p=top_p, return_logprob=True),
                jaxfix.sample_logits(key(), x, top_p=top_p, min_p=0.01),
                jaxfix.sample_logits(key(), x, min_p=0.01),
                jaxfix.sample_logits(key(), x / 64, top_k=50, top_p=0.9),
                jaxfix.sample_logits(keys(2)[:, None], x, top_p=0.5),
            )
        )(logits)


def elementwise(dtype):
    x, y = random_pairs(dtype, 683, 0)
    yield all_results(x, y[0]), all_results(x.reshape(-1, 3), y[:3])
    if dtype in FLOATS:
        fmod_slope = jax.grad(lambda y: jaxfix.fmod(x, y).sum())
        yield fmod_slope(y), fmod_slope(y[0]), jaxfix.polygamma(np.arange(len(x)) % 30, x)
        ordinary = np.resize(np.concatenate([x[:9], y[683:]]), 2**22 + 3)
        for size in (999, 2**18 + 3, *[len(ordinary)] * (dtype.itemsize == 2)):
            yield jax.jit(lambda x: (jaxfix.digamma(x), jaxfix.trigamma(x)))(ordinary[:size])


def of_no_dtype():
    weights = with_a_bad_row(2500, np.float32, False)
    for method in ("systematic", "residual", "multinomial"):
        yield jaxfix.resample(keys(2)[:, None], weights, method=method, check=False)
    yield jaxfix.multinomial(key(), random_rows(0, (2**21 + 1,)), 2, True)
    yield jaxfix.multinomial(key(), np.ones(2**20 + 1, np.float32), 2**20 + 1, dtype=np.int32)
    for draws in (9000, 40001):  # A block lists candidates in several turns.
        yield jaxfix.multinomial(keys(120), np.ones(40001, np.float32), draws)
    yield jaxfix.sample_logits(key(), random_rows(0, (2**19 + 1,), log=True), top_p=0.9)
    for dtype in (np.int32, np.int64):
        for n, k in [(5, 5), (1000, 1000), (9001, 9001), (999, 7), (10**6, 2049)]:
            yield jaxfix.randperm(keys(3), n, k=k, dtype=dtype)
    yield jaxfix.randperm(key(), 2**20 + 1), jaxfix.choice(key(), 10, (99,))


def main(names):
    jax.config.update("jax_enable_x64", True)
    for dtype in [t for t in FLOATS + INTEGERS if not names or str(t) in names]:
        groups = [elementwise(dtype), *([weighted(dtype), filtered(dtype)] * (dtype in FLOATS))]
        groups += [of_no_dtype()] * (dtype == np.int32)
        calls = sum(1 for group in groups for _ in map(jax.block_until_ready, group))
        print(f"{dtype}: {calls} calls on {jax.default_backend()}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
