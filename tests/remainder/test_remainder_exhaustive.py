"""Every 16-bit pair, and many wider ones. NumPy is slow, so one answer serves every device."""

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from tests import routes
from tests.conftest import PLATFORMS
from tests.helpers import FLOATS, assert_same_bits
from tests.reference.remainders import true_divmod
from tests.remainder.test_remainder import INTEGERS, all_results, random_pairs

pytestmark = pytest.mark.exhaustive


def assert_blocks_equal_numpy(block_at, count):
    # A program for each, as a CUDA graph would replay its first plan.
    gpu_programs = {name: jax.jit(lambda x, y: all_results(x, y)) for name in routes.ARITHMETIC}
    fused = functools.partial(all_results, fuse=True)
    overriding, taken_anywhere = threading.Lock(), set()

    def run(program, platform, x, y):
        with jax.enable_x64(True), jax.default_device(jax.devices(platform)[0]):
            return jax.block_until_ready(program(x, y))

    def results_by_each_route(x, y):
        yield run(all_results, "cpu", x, y)
        for platform in PLATFORMS:
            if platform == "gpu" or x.dtype in INTEGERS:
                yield run(fused, platform, x, y)
        for arithmetic, program in gpu_programs.items() if "gpu" in PLATFORMS else []:
            with overriding, routes.overridden(forced=[arithmetic]) as taken:
                results = run(program, "gpu", x, y)
                taken_anywhere.update(taken())
            yield results

    def check(index):
        x, y = block_at(index)
        with np.errstate(all="ignore"):
            truncated, (quotient, rest) = np.fmod(x, y), true_divmod(x, y)
        for results in results_by_each_route(x, y):
            expected = rest, truncated, quotient, quotient, rest
            for actual, wanted in zip(results, expected, strict=True):
                assert_same_bits(actual, wanted)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(check, range(count)))
    if "gpu" in PLATFORMS and block_at(0)[0].dtype in FLOATS[:3]:
        assert taken_anywhere >= set(routes.ARITHMETIC)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_all_16_bit_pairs(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    assert_blocks_equal_numpy(lambda i: (values, values[i::2048, None]), 2048)


@pytest.mark.parametrize("dtype", [t for t in FLOATS[2:] + INTEGERS if t.itemsize > 1], ids=str)
def test_a_hundred_million_pairs(dtype):
    assert_blocks_equal_numpy(lambda i: random_pairs(dtype, 2**19, 1 + i), 64)
