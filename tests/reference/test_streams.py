"""The reference's Philox is the published one. The kernels are tested against the reference."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.reference.streams import philox


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            "a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_the_known_answers_of_random123(counter, key, expected):
    counter, key, expected = (
        [int(w, 16) for w in text.split()] for text in (counter, key, expected)
    )
    assert_array_equal(philox(counter, key), expected)


def test_jax_has_the_same_philox():
    """Its `fold_in` is the first half of a block, and its `bits` are the XOR of a whole one."""
    for *words, data in np.random.default_rng(0).integers(2**32, size=(20, 3), dtype=np.uint32):
        key = jax.random.wrap_key_data(np.array(words), impl="philox4x32")
        folded = jax.random.key_data(jax.random.fold_in(key, data))
        assert_array_equal(folded, philox((0, 0, 0, data), words)[:2])
        blocks = philox((0, np.arange(100), 0, 0), words)
        assert_array_equal(
            jax.random.bits(key, (100,), np.uint32), np.bitwise_xor.reduce(blocks, 1)
        )
