"""A long vector of 32-bit values is shuffled by a primitive of its own, with the same order."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix._common.keys import seed_operands
from jaxfix._shuffle.permute import _by_values
from tests.helpers import key, keys

N = 5001


def order_of(key, n=N):
    return np.asarray(jaxfix.randperm(key, n))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32])
@pytest.mark.parametrize("n", [4096, 4097, 2**20 + 1])
def test_every_bit_pattern_is_moved(device, dtype, n):
    words = np.random.default_rng(n).integers(2**32, size=n, dtype=np.uint32)
    expected = words[order_of(key(), n)]
    shuffled = np.asarray(jaxfix.permutation(key(), words.view(dtype)))
    assert shuffled.dtype == dtype
    assert_array_equal(shuffled.view(np.uint32), expected)
    if n > 4096:  # The CPU has the target too, though only CUDA is lowered to it.
        seeds = seed_operands("test", key(), ())
        moved = _by_values(*seeds.values(), jax.device_put(words.view(dtype)))
        assert_array_equal(np.asarray(moved).view(np.uint32), expected)


def test_derivatives_and_the_transpose(device):
    x, t = np.random.default_rng(0).random((2, N), np.float32)
    shuffle, order = functools.partial(jaxfix.permutation, key()), order_of(key())
    back = np.argsort(order)
    assert_array_equal(jax.jvp(shuffle, [x], [t]), [x[order], t[order]])
    assert_array_equal(jax.linear_transpose(shuffle, x)(t)[0], t[back])
    gradient = jax.grad(lambda x: (t * shuffle(x) ** 2).sum() / 2)
    assert_array_equal(jax.jit(gradient)(x), t[back] * x)
    assert_array_equal(jax.grad(lambda x: gradient(x).sum())(x), t[back])


@pytest.mark.parametrize("axes", [(0, None), (None, 1), (0, 1)])
def test_vmap(device, axes):
    batch, x = keys(3), np.arange(3 * N, dtype=np.int32).reshape(N, 3)
    operands = batch[0] if axes[0] is None else batch, x[:, 0] if axes[1] is None else x
    shuffled = jax.vmap(jaxfix.permutation, axes)(*operands)
    for i in range(3):
        own_key, column = (0 if axis is None else i for axis in axes)
        assert_array_equal(shuffled[i], x[order_of(batch[own_key]), column])
