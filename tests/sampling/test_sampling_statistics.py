"""What the samplers draw, against the distributions asked for."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxfix
from tests.helpers import (
    DATA,
    FLOATS,
    SIGNIFICANCE,
    assert_distributed,
    assert_share,
    key,
    keys,
    random_rows,
    softmax,
)

pytestmark = pytest.mark.usefixtures("device")


def sample(keys, values, draws, replace, log, check=None):
    """`[keys, draws]` from one row."""
    if not log:
        return np.asarray(jaxfix.multinomial(keys, values, draws, replace, check=check))
    one = jax.vmap(
        lambda key: jaxfix.categorical(key, values, shape=(draws,), replace=replace, check=check)
    )
    return np.asarray(one(keys))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_power_law_with_its_tail(dtype, log, x64):
    weights = np.random.default_rng(0).permutation(np.arange(1, 20001) ** -1.5)
    values = (np.log(weights) if log else weights).astype(dtype)
    assert_distributed(
        sample(keys(1), values, 10**6, True, log), softmax(values) if log else values
    )


@pytest.mark.parametrize("classes", [2, 16, 700, 5000])
def test_single_draws_under_many_keys(classes):
    weights = random_rows(1, (classes,))
    assert_distributed(jaxfix.multinomial(keys(100000), weights, 1), weights)


def test_a_jitted_vmap_over_real_logits():
    logits = np.load(DATA / "gpt2_logits.npy")

    @jax.jit
    @jax.vmap
    def draw(key, row):
        return jaxfix.multinomial(key, jax.nn.softmax(row), 500000, True)

    for drawn, expected in zip(np.asarray(draw(keys(8), logits)), softmax(logits), strict=True):
        assert_distributed(drawn, expected)


def odds_of_order(weights, order):
    left, odds = list(weights), 1.0
    for index in order:
        odds *= left[index] / sum(left) if left[index] else 0
        left[index] = 0
    return odds


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    ("classes", "draws", "count"), [(6, 2, 100000), (6, 4, 100000), (4500, 2, 8000)]
)
def test_ordered_draws_without_replacement(classes, draws, count, log):
    weights = [5, 0.2, 1, 0, 2.5, 1]
    places = np.linspace(0, classes - 1, 6).astype(int)
    values = np.full(classes, -np.inf if log else 0, np.float32)
    with np.errstate(divide="ignore"):
        values[places] = np.log(weights) if log else weights
    drawn = sample(keys(count), values, draws, False, log)
    assert np.isin(drawn, places).all()
    orders = np.ravel_multi_index(np.searchsorted(places, drawn).T, (6,) * draws)
    expected = [odds_of_order(weights, o) for o in itertools.product(range(6), repeat=draws)]
    assert_distributed(orders, expected)


@pytest.mark.parametrize(
    ("values", "log"),
    [
        (np.float32([3e38, 2.0**-149, 3 * 2.0**-149]), False),
        (np.float64([1e308, 5e-324, 3 * 5e-324]), False),
        (np.float32([0, -1020, -1020 + np.log(3)]), True),
    ],
)
def test_a_later_draw_has_its_odds_however_small_the_classes_left(values, log, x64):
    drawn = sample(keys(100000), values, 2, False, log)
    assert (drawn[:, 0] == 0).all()
    assert_share(drawn[:, 1] == 2, 0.75)


def test_masked_logits_follow_the_others_and_only_minus_infinity_is_excluded():
    logits = np.float32([-1e9, 0, -np.inf, np.finfo(np.float32).min, 1, -2000])
    drawn = sample(keys(100), logits, 6, False, True, check=False)
    assert (np.sort(drawn[:, :2]) == [1, 4]).all()
    assert (drawn[:, 2:] == drawn[0, 2:]).all()
    assert sorted(drawn[0, 2:5]) == [0, 3, 5]
    assert drawn[0, 5] == -1


@pytest.mark.parametrize("log", [False, True])
def test_drawing_a_whole_long_row_does_not_lean_to_low_indices(log):
    """Scores that tie, as 2^20 float32 values would, put the lower index first."""
    n = 2**20
    (order,) = sample(keys(1), np.ones(n, jnp.bfloat16), n, False, log)
    assert (np.sort(order) == np.arange(n)).all()
    ascents = (np.diff(order) > 0).sum()
    assert (
        2 * scipy.stats.norm.sf(abs(ascents - (n - 1) / 2) / np.sqrt((n + 1) / 12)) > SIGNIFICANCE
    )
    assert_distributed(np.arange(n) // 2**16 * 16 + order // 2**16, np.ones(256))


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("source", ["rows", "seeds", "split", "grid"])
def test_neighbouring_rows_and_keys_are_independent(source, replace):
    count, weights = 2**16, np.float32([1, 2, 3, 4])
    batch, rows = {
        "rows": (key(), (count,)),
        "seeds": (jax.vmap(key)(np.arange(count)), ()),
        "split": (keys(count), ()),
        "grid": (keys(256), (256, 1)),
    }[source]
    drawn = jaxfix.multinomial(batch, np.broadcast_to(weights, (*rows, 4)), 2, replace)
    first = np.asarray(drawn).reshape(count, 2)[:, 0]
    for lag in (1, 2, 256, count // 2):
        left, right = first.reshape(-1, 2, lag).swapaxes(0, 1)
        assert_distributed(4 * left + right, np.outer(weights, weights))


def test_successive_draws_are_independent():
    weights = np.float32([1, 2, 3, 4])
    drawn = np.asarray(jaxfix.multinomial(key(), weights, 2**18, True))
    expected = np.einsum("i,j,k,l", *[weights] * 4)
    assert_distributed(drawn.reshape(-1, 4) @ [64, 16, 4, 1], expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.uint64, jnp.float8_e4m3fn])
def test_weights_of_other_dtypes(dtype, x64):
    scale = np.iinfo(dtype).max // 4 if np.dtype(dtype).kind in "iu" else 1
    weights = np.array([scale * share for share in (0, 1, 4, 0, 2)], dtype)
    assert_distributed(jaxfix.multinomial(key(), weights, 100000, True), weights)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
def test_large_integer_logits_keep_their_differences(dtype, x64):
    info = np.iinfo(dtype)
    logits = np.array([info.max, info.max - 1, info.min, info.max - 2], dtype)
    drawn = jaxfix.categorical(key(), logits, shape=(100000,))
    assert_distributed(drawn, softmax([0, -1, -np.inf, -2]))


@settings(max_examples=20)
@given(
    rows=st.lists(st.integers(1, 3), max_size=2),
    classes=st.integers(1, 40) | st.integers(500, 9000),
    share=st.floats(0, 1),
    dtype=st.sampled_from(FLOATS),
    replace=st.booleans(),
    seed=st.integers(0, 2**31 - 1),
)
def test_draws_are_valid_for_any_shape_and_zero_pattern(rows, classes, share, dtype, replace, seed):
    rng, draws = np.random.default_rng(seed), max(1, round(share * classes))
    shape, index = (*rows, classes), np.arange(classes)
    cut = rng.integers(classes, size=(*rows, 1))
    patterns = [index == cut, index < cut, index >= cut, rng.random(shape) < rng.random() ** 3]
    for present in patterns:
        weights = (present * 2.0 ** rng.uniform(-20, 15, shape)).astype(dtype)
        with jax.enable_x64(dtype == np.float64):
            drawn = np.asarray(jaxfix.multinomial(key(seed), weights, draws, replace, check=False))
        assert drawn.shape == (*rows, draws)
        for row in np.ndindex(*rows):
            positive = present[row].sum()
            valid = min(draws, positive * draws if replace else positive)
            assert (drawn[row][:valid] >= 0).all()
            assert (drawn[row][valid:] == -1).all()
            assert present[row][drawn[row][:valid]].all()
            assert replace or len(set(drawn[row][:valid])) == valid
