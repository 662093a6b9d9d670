"""Draws with replacement equal the reference, on both sides of each boundary of a format."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import key, keys, random_rows
from tests.reference import sampling
from tests.reference.streams import Stream
from tests.sampling.rows import F32, F64, assert_equals_reference, draw, some_rows

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    ("rows", "classes", "draws"),
    [
        *[(300, n, 1) for n in (1, 2, 8, 9, 16, 17)],  # Runs.
        *[(9, n, 3) for n in (33, 256, 257, 512, 513, 1024, 1025, 2049)],  # Tiles.
        *[(9, n, 3) for n in (4096, 4097)],  # The longest row with no workspace.
        (1100, 5, 2),
        (1, 7, 70001),
        (3, 20001, 256),  # The most draws with no room for a table,
        (3, 20001, 257),  # the fewest with room for runs,
        (3, 20001, 6667),  # the most with that,
        (3, 20001, 6668),  # and the fewest with room for classes.
        *[(2, n, draws) for n in (2**19, 2**19 + 1) for draws in (1, 3000)],  # A block's own scan.
        *[(1, n, 5) for n in (2**21, 2**21 + 1)],  # The longest row whose total is never shifted.
    ],
)
def test_with_replacement(rows, classes, draws, log):
    assert_equals_reference(random_rows(classes, (rows, classes), log=log), draws, True, log)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("classes", [513, 544, 545, 1024])
def test_draws_at_the_edges_of_a_tiles_stretches(classes, log):
    """Without a table, a CPU searches a tile 32 classes at a time."""
    row = np.full(classes, -np.inf if log else 0, F32)
    row[[31, 32, 479, 480, 511, 512, classes - 1]] = 1
    ends = sampling.class_ends(row, log)
    expected = [sampling.with_replacement(Stream(key(), i), ends, 2) for i in range(64)]
    assert_array_equal(draw(np.tile(row, (64, 1)), 2, True, log), expected)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("draws", [7, 2**17, 2**21 + 2**18])
def test_a_total_past_63_bits_is_shifted(log, draws):
    values = np.random.default_rng(0).uniform(1.9, 2, (1, 2**22 + 2**20 + 5)).astype(F32)
    assert_equals_reference(values, draws, True, log)


@pytest.mark.parametrize(
    ("classes", "count", "draws"), [(9, 700, 1), (900, 30, 101), (9000, 20, 2)]
)
def test_many_keys_share_a_distribution(classes, count, draws):
    weights, batch = random_rows(2, (2, 1, classes)), keys(count)
    drawn = np.asarray(jaxfix.multinomial(batch, weights, draws, True))
    crossed = np.asarray(jaxfix.multinomial(batch[:, None], weights[:, 0], draws, True))
    assert_array_equal(crossed.swapaxes(0, 1), drawn)
    for position, ends in enumerate(map(sampling.class_ends, weights[:, 0])):
        for i in some_rows(count):
            expected = sampling.with_replacement(Stream(batch[i], position), ends, draws)
            assert_array_equal(drawn[position, i], expected)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("classes", [40, 1999])
def test_weights_on_both_sides_of_the_least_normal_draw_as_if_scaled_up(classes, dtype):
    tops = np.ldexp(np.finfo(dtype).smallest_normal, [[-20], [0], [2], [43], [45]])
    tiny = (tops * np.random.default_rng(0).random((5, classes)) ** 4).astype(dtype)
    tiny[:, 3] = -0.0
    assert_array_equal(draw(tiny, 300, True, False), draw(np.ldexp(tiny, 100), 300, True, False))
