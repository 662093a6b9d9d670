"""The kept set equals the reference's when a filter's budget is on the boundary of two logits.

No estimate can decide such a row, so these also take a GPU's rare exact passes. A token's
log-probability gives away the mass that was kept.
"""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxfix
from tests.helpers import DATA, FLOATS, key
from tests.reference import sampling, streams

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device")]

F16, BF16, F32, F64 = FLOATS
REAL = np.load(DATA / "gpt2_logits.npy")
# About so many classes are kept. A GPU lists the first two kinds, and has no room for the last.
FEW, SOME, MOST = (1, 40), (100, 3000), (9000, 20000)
SHAPES = pytest.mark.parametrize(
    ("classes", "dtype", "sizes"),
    [
        (700, F16, (1, 700)),
        *[(20011, BF16, sizes) for sizes in (FEW, SOME, MOST)],
        (24000, F64, (1, 20000)),
        *[(40001, F32, sizes) for sizes in (FEW, SOME, MOST)],
    ],
    ids=str,
)
FEW_EXAMPLES = settings(max_examples=7)
TEMPERATURES = st.sampled_from([1.0, 0.1, 0.7, 2.0])


@st.composite
def rows(draw, classes, dtype):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    normal = rng.standard_normal(classes)
    row = {
        "real": np.resize(REAL[rng.integers(len(REAL))], classes),
        "random": 3 * normal,
        "flat": 0.01 * normal,
        "tied": np.round(8 * normal) / 8,
        "peaked": normal + 12 * (rng.random(classes) < 30 / classes),
    }[draw(st.sampled_from(["real", "random", "flat", "tied", "peaked"]))]
    if draw(st.booleans()):
        mask = draw(st.sampled_from([-np.inf, -6e4, float(jax.numpy.finfo(dtype).min)]))
        row = np.where(rng.random(classes) < 0.3, mask, row)
    order = draw(st.sampled_from([0, 0, 1, -1]))
    return (np.sort(row)[::order] if order else row).astype(dtype)


def logit_of_rank(row, rank):
    return np.sort(sampling.widened(row))[-rank]


def top_ps_around(row, temperature, logit):
    """The float32 nearest to the share of the mass above `logit`, and its two neighbours."""
    x = sampling.widened(row)
    masses = np.rint(np.float64(sampling.logit_weights(x, x.max(), temperature))).astype(np.uint64)
    share = np.float32(int(masses[x > logit].sum()) / int(masses.sum()))
    return np.float32([np.nextafter(share, 0), share, np.nextafter(share, 1)])


@partial(jax.jit, static_argnames="return_logprob")
def _sample(own_key, row, **options):
    return jaxfix.sample_logits(own_key, row, **options)


def sample(own_key, row, return_logprob=True, **options):
    """Each option has three values, or one for all three."""
    dtypes = {"temperature": np.float32, "top_k": np.int32, "top_p": np.float32}
    options = {name: np.full(3, values, dtypes[name]) for name, values in options.items()}
    with jax.enable_x64(row.dtype == F64):
        drawn = _sample(own_key, row, return_logprob=return_logprob, **options)
    each = [{name: values[i] for name, values in options.items()} for i in range(3)]
    return jax.device_get(drawn), each


def assert_equals_reference(row, **options):
    (tokens, logprobs), each = sample(key(), row, **({"top_k": 0, "top_p": 1} | options))
    for i, own in enumerate(each):
        assert tokens[i] == sampling.sample_logits(streams.Stream(key(), i), row, **own), own
        assert logprobs[i] == sampling.log_probability(tokens[i], row, **own), own


@SHAPES
@FEW_EXAMPLES
@given(data=st.data(), temperature=TEMPERATURES)
def test_top_p_on_a_boundary(classes, dtype, sizes, data, temperature):
    row = data.draw(rows(classes, dtype))
    logit = logit_of_rank(row, data.draw(st.integers(*sizes)))
    assert_equals_reference(
        row, temperature=temperature, top_p=top_ps_around(row, temperature, logit)
    )


@SHAPES
@FEW_EXAMPLES
@given(data=st.data())
def test_top_k_at_the_end_of_a_tie(classes, dtype, sizes, data):
    """At an infinite temperature, the log-probability counts the kept classes."""
    row = data.draw(rows(classes, dtype))
    x = sampling.widened(row)
    through = int((x >= logit_of_rank(x, data.draw(st.integers(*sizes)))).sum())
    top_ks = [max(through - 1, 1), through, through + 1]
    (tokens, logprobs), _ = sample(key(), row, temperature=np.inf, top_k=top_ks, top_p=1)
    for top_k, token, logprob in zip(top_ks, tokens, logprobs, strict=True):
        kept = (x >= logit_of_rank(x, min(top_k, classes))) & (x > -np.inf)
        assert kept[token]
        assert round(np.exp(-np.float64(logprob))) == kept.sum(), top_k


@SHAPES
@FEW_EXAMPLES
@given(data=st.data(), temperature=TEMPERATURES)
def test_top_p_on_a_boundary_within_top_k(classes, dtype, sizes, data, temperature):
    row = data.draw(rows(classes, dtype))
    rank = data.draw(st.integers(*sizes))
    top_k = rank + data.draw(st.sampled_from([0, 1, rank]))
    left = sampling.filtered(row, temperature, top_k)
    top_ps = top_ps_around(left, temperature, logit_of_rank(row, rank))
    assert_equals_reference(row, temperature=temperature, top_k=top_k, top_p=top_ps)


@pytest.mark.parametrize(("classes", "dtype"), [(20011, BF16), (40001, F32)], ids=str)
@FEW_EXAMPLES
@given(data=st.data(), temperature=TEMPERATURES, seed=st.integers(0, 999))
def test_top_p_on_the_boundary_of_the_first_trial(classes, dtype, data, temperature, seed):
    """With no log-probability, a GPU judges a trial by the mass above it, and finds no floor."""
    row = data.draw(rows(classes, dtype))
    x, ends = sampling.widened(row), sampling.class_ends(row, True, temperature)
    top_ps = []
    for i in range(3):
        (trial,) = sampling.with_replacement(streams.Stream(key(seed), i), ends, 1, streams.TRIAL)
        top_ps.append(top_ps_around(row, temperature, x[trial])[i])
    tokens, each = sample(key(seed), row, False, temperature=temperature, top_p=top_ps)
    for i, own in enumerate(each):
        assert tokens[i] == sampling.sample_logits(streams.Stream(key(seed), i), row, **own), own


@pytest.mark.parametrize("by_top_k", [False, True])
@FEW_EXAMPLES
@given(data=st.data(), bits=st.sampled_from([2, 7, 11, 15]))
def test_a_budget_that_is_spent_exactly(by_top_k, data, bits):
    """2^bits distinct logits of equal mass make top-p's budget a whole number of classes."""
    size = data.draw(st.integers(1, 2**bits - 1))
    row = np.float32(np.random.default_rng(size).permutation(40001)) * -(2.0**-45)
    if not by_top_k:
        row[row < logit_of_rank(row, 2**bits)] = -np.inf
    share = np.float32(size / 2**bits)
    top_ps = [np.nextafter(share, 0), share, np.nextafter(share, 1)]
    (_, logprobs), _ = sample(key(), row, temperature=1, top_k=by_top_k << bits, top_p=top_ps)
    assert_allclose(np.exp(-np.float64(logprobs)), [size, size, size + 1], rtol=2.0**-18)
