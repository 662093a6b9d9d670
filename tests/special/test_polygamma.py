"""Values of digamma, trigamma and polygamma on the real line, against mpmath."""

import functools
import hashlib
import math
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxfix
from tests.helpers import assert_same_bits
from tests.reference import polygamma as reference

pytestmark = pytest.mark.usefixtures("x64")

HALVES = [jnp.float16, jnp.bfloat16]
FLOATS = [*HALVES, jnp.float32, jnp.float64]

# The float32 inputs whose digamma is nearest to a tie: from 2^-34 to 2^-28 ULP away.
# fmt: off
HARDEST_FLOAT32 = np.array([
    0x65D890D3, 0xA7DE86A9, 0x3ECAB682, 0xA7DC23DD, 0xC5A60943, 0x48C03BFC, 0xA7E05475, 0x66A8C860,
    0xA7E1368B, 0xA7E25473, 0x6F31A8EC, 0x5EE8984E, 0xA7D43D43, 0x79E7EC37, 0xA7D25D25, 0x350B1A60,
    0xC541995D, 0xA9DE9BD0, 0x45368FF4, 0xADEE534E, 0x37D4FFFC, 0xB8FF88DC, 0xB0C67CA9, 0xCA38BDE5,
], np.uint32).view(np.float32)
# fmt: on

# Digests of mpmath's correctly rounded values at all 65536 inputs, which take a minute to compute.
HALF_DIGESTS = {
    (0, "float16"): "bd0feafc9160d8102a7f2e66da671678",
    (0, "bfloat16"): "3bb0418e2ef7935f29918341237c46e7",
    (1, "float16"): "1ad18b3ebdc568130821e02e464d1dcc",
    (1, "bfloat16"): "bb1d1cc840216724c842e340e32dbe6d",
}


def bound(order, dtype):
    """The promised error in ULPs. Half a ULP is correct rounding."""
    by_size = {2: (0.5, 0.5, 1), 4: (0.5, 1, 1), 8: (1, 2, 16)}
    return by_size[np.dtype(dtype).itemsize][min(order, 2)]


def references(order, x):
    return [reference.exact(order, value) for value in x.astype(np.float64).tolist()]


def assert_within_bound(order, x, exact=None):
    results = jaxfix.polygamma(order, x)
    assert results.dtype == x.dtype
    errors = reference.ulp_errors(results, exact or references(order, x))
    worst = errors.argmax()
    assert errors[worst] <= bound(order, x.dtype), f"order {order} at {x[worst]!r}"
    return errors[worst]


@functools.cache
def sampled(order, dtype, count):
    x = reference.sample(dtype, count, seed=order)
    return x, references(order, x)


@functools.cache
def around_roots(dtype, count):
    """The positive root, the first count / 2 negative ones, and as many out to the last."""
    far = np.geomspace(count, 2.0 ** (jnp.finfo(dtype).nmant - 1), count // 2).astype(np.int64)
    roots = [reference.negative_root(k) for k in [*range(count // 2), *far.tolist()]]
    steps = [-(2**21), -(2**10), -1, 0, 1, 2**15, 2**30] if dtype == jnp.float64 else [-1, 0, 1, 9]
    x = reference.neighbours([1.4616321449683623, *roots], steps, dtype)
    x = x[reference.is_regular(x)]
    return x, references(0, x)


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


def digest(values):
    return hashlib.sha256(reference.bits(values).astype("<i8").tobytes()).hexdigest()[:32]


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("function", "dtype", "x", "expected"),
    [
        (jaxfix.digamma, np.float32, 1.4616321, -1.2036052e-08),
        (jaxfix.digamma, np.float32, -1.5734985, -1.422645e-07),
        (jaxfix.digamma, np.float32, 1e-38, -1.0000001e38),
        (jaxfix.digamma, np.float64, -1931.99999994, -16666645.878722053),
        (jaxfix.digamma, np.float64, -0.5040830082644554, 7.289763902976895e-17),
        (jaxfix.trigamma, np.float64, 2, 0.6449340668482264),
    ],
)
def test_inputs_that_other_libraries_get_wrong(device, function, dtype, x, expected):
    assert np.asarray(function(dtype(x))) == dtype(expected)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", [0, 1, 2, 3, 100])
def test_zeros_poles_and_infinities(device, order, dtype):
    largest = float(jnp.finfo(dtype).max)
    x = [0.0, -0.0, -1.0, -2.0, -1024.0, -largest, -math.inf, math.inf, math.nan] * 3
    x += [value for value in x for _ in range(3)]
    expected = [reference.limit(order, value) for value in x]
    results = np.asarray(jaxfix.polygamma(order, np.array(x, dtype))).astype(np.float64)
    np.testing.assert_array_equal(results, expected)
    if order == 0:
        np.testing.assert_array_equal(results, scipy.special.digamma(x))


@pytest.mark.kernels
def test_subnormal_doubles_leave_only_the_pole(device):
    bits = np.random.default_rng(0).integers(1, 2**52, 500) >> np.arange(500) % 4
    x = np.append(bits, [1, 2**50 - 1, 2**50, 2**50 + 1, 2**52 - 1]).view(np.float64)
    x = np.append(x, -x)
    with np.errstate(over="ignore"):
        assert_same_bits(jaxfix.digamma(x), -1 / x)
    assert_same_bits(jaxfix.trigamma(x), np.full_like(x, np.inf))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("order", [0, 1])
def test_every_16_bit_input_is_correctly_rounded(device, order, dtype):
    results = jaxfix.polygamma(order, every_value(dtype))
    assert digest(results) == HALF_DIGESTS[order, np.dtype(dtype).name]


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("order", [0, 1])
def test_16_bit_digests_are_those_of_mpmath(order, dtype):
    with np.errstate(invalid="ignore"):
        x = every_value(dtype).astype(np.float64)
    expected = [
        reference.correctly_rounded(reference.exact(order, value, precision=64)[0], dtype)
        if regular
        else reference.limit(order, value)
        for value, regular in zip(x.tolist(), reference.is_regular(x), strict=True)
    ]
    assert digest(np.array(expected).astype(dtype)) == HALF_DIGESTS[order, np.dtype(dtype).name]


@pytest.mark.kernels
def test_float32_digamma_nearest_to_ties(device):
    assert_within_bound(0, HARDEST_FLOAT32)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64])
@pytest.mark.parametrize(("order", "count"), [(0, 500), (1, 100)])
def test_digamma_and_trigamma_by_region(device, order, count, dtype):
    assert_within_bound(order, *sampled(order, dtype, count))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64])
def test_digamma_around_a_thousand_roots(device, dtype):
    assert_within_bound(0, *around_roots(dtype, 1000))


@pytest.mark.parametrize("dtype", FLOATS)
def test_higher_orders_by_region(device, dtype):
    for order in (2, 3, 4, 7, 12, 19, 20):
        assert_within_bound(order, *sampled(order, dtype, 6))


@pytest.mark.parametrize("order", [21, 64, 100])
def test_orders_past_20_meet_the_same_bound(device, order):
    assert_within_bound(order, *sampled(order, jnp.float64, 2))
    assert_within_bound(order, np.geomspace(order / 6, order, 10, dtype=np.float32))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64])
@pytest.mark.parametrize("order", [0, 1, 2, 5, 20])
def test_where_results_overflow_and_underflow(device, order, dtype):
    """x^-n leaves the range long before n! x^-n does."""
    info = jnp.finfo(dtype)
    overflow = math.factorial(order) ** (1 / (order + 1)) * 2 ** (-info.maxexp / (order + 1))
    x = [reference.neighbours([overflow, -overflow], range(-4, 5), dtype)]
    if order:
        exponents = np.linspace(-info.minexp - 2, -info.minexp + info.nmant + 2, 12)
        exponents = (exponents + math.log2(math.factorial(order - 1))) / order
        x.append(np.exp2(np.minimum(exponents, info.maxexp - 0.01)).astype(dtype))
    assert_within_bound(order, np.concatenate(x))


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", [*range(21), 30, 50, 75, 99, 100])
def test_dense_samples(device, order, dtype):
    """With -s, prints the figures of docs/special-functions.md."""
    count = {0: 10000, 1: 2000}.get(order, 100 if order <= 20 else 30)
    worst = assert_within_bound(order, *sampled(order, dtype, count))
    print(f"order {order}, {np.dtype(dtype)}: {worst:.3f} ULP")


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_value_does_not_depend_on_its_neighbours(device, dtype):
    """Kernels take short cuts where all lanes are positive, or share an order."""
    x = np.concatenate([reference.sample(dtype, 300), np.array([0, -1, np.inf, np.nan], dtype)])
    rng = np.random.default_rng(0)
    orders = rng.choice([0, 1, 2, 5, 100], x.size)
    positive = np.flatnonzero(~np.signbit(x))
    shuffled = rng.permutation(x.size)
    mixed = np.asarray(jaxfix.polygamma(orders, x))
    for order in np.unique(orders).tolist():
        alone = np.asarray(jaxfix.polygamma(order, x))
        assert_same_bits(mixed[orders == order], alone[orders == order])
        assert_same_bits(jaxfix.polygamma(order, x[shuffled]), alone[shuffled])
        assert_same_bits(jaxfix.polygamma(order, x[positive]), alone[positive])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [2**18 + 3, 2**22 + 7])
@pytest.mark.parametrize("function", [jaxfix.digamma, jaxfix.trigamma])
def test_large_arrays_equal_small_ones(device, function, size, dtype):
    """A GPU has other kernels for large arrays, and they leave a tail."""
    if np.dtype(dtype).itemsize == 2:
        x = every_value(dtype)
    else:
        hard = [around_roots(dtype, 1000)[0][::50], HARDEST_FLOAT32, [0, -0.0, -1, np.inf, np.nan]]
        x = np.concatenate([reference.sample(dtype, 5000), *hard]).astype(dtype)
    assert_same_bits(function(np.resize(x, size)), np.resize(np.asarray(function(x)), size))


def pinned_inputs(dtype):
    """Made from integers alone, so that no library's rounding can change them."""
    width = 8 * np.dtype(dtype).itemsize
    scrambled = np.arange(1, 20001, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    any_float = (scrambled >> np.uint64(64 - width)).astype(f"uint{width}").view(dtype)
    moderate = (scrambled.view(np.int64) * 2.0**-58).astype(np.float32 if width < 64 else dtype)
    return np.concatenate([any_float, moderate.astype(dtype)])


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (jnp.float16, "787c6d93f40321a30981513dbfacf509"),
        (jnp.bfloat16, "d83758678ee8e2fa767858b84459c753"),
        (jnp.float32, "826d383f878df2f54a8dd7592a1142e8"),
        (jnp.float64, "07b08d1b17f00ea2ed4fc27520105a58"),
    ],
)
def test_every_device_gives_the_same_bits(device, dtype, expected):
    x = pinned_inputs(dtype)
    assert digest(np.stack([jaxfix.polygamma(n, x) for n in (0, 1, 2, 3, 20, 100)])) == expected


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64])
@pytest.mark.parametrize("order", [0, 1, 2, 9])
def test_gpu_equals_cpu_on_millions_of_inputs(gpu, order, dtype):
    x = reference.sample(dtype, 200_000)
    # Significands of all ones are where a reciprocal by Newton's method goes wrong.
    powers = np.exp2(np.arange(jnp.finfo(dtype).minexp, jnp.finfo(dtype).maxexp, dtype=float))
    edges = reference.neighbours(powers, range(-4, 3), dtype)
    x = np.concatenate([x, edges, -edges])
    on_cpu, on_gpu = (jax.device_put(x, chosen) for chosen in (jax.devices("cpu")[0], gpu))
    assert_same_bits(jaxfix.polygamma(order, on_gpu), jaxfix.polygamma(order, on_cpu))


def test_committed_coefficients_are_the_generated_ones(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[2] / "tools"), *sys.path])
    import generate_special

    headers = generate_special.headers()
    committed = generate_special.DIRECTORY.glob("generated_*.h")
    assert {path.name: path.read_text() for path in committed} == headers
