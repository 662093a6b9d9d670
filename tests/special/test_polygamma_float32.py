"""Every float32 input of digamma and trigamma.

The oracle shares nothing with the kernels: it is the textbook recurrence, asymptotic series and
reflection in XLA's float64. mpmath decides the inputs whose rounding it cannot.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxfix
from tests.reference import polygamma as reference

pytestmark = pytest.mark.usefixtures("x64")

SIGN = np.uint32(2**31)
INFINITY = np.uint32(0x7F800000)
SHIFT = 10
BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
# Of the sum of the sizes of the oracle's terms: 32 roundings.
ORACLE_ERROR = 2.0**-48
MAX_CLOSE_CALLS = 5000


def to_bits(x):
    return lax.bitcast_convert_type(x, jnp.uint32)


def decode(bits):
    """As float64, with 2^128 for infinity. XLA's own conversion may flush a subnormal."""
    exponent, fraction = (bits >> 23 & 0xFF).astype(jnp.int64), bits & 0x7FFFFF
    significand = jnp.where(exponent == 0, fraction, fraction | 0x800000).astype(jnp.float64)
    scale = lax.bitcast_convert_type((jnp.maximum(exponent, 1) - 150 + 1023) << 52, jnp.float64)
    return jnp.where(bits >= SIGN, -significand, significand) * scale


def oracle(order, x):
    """The value, and a bound on its error."""
    a = jnp.where(x < 0, 1 - x, x)
    t = 1 / (a + SHIFT)
    angle = jnp.pi * (x - jnp.round(x))
    steps = sum((1 / (a + k)) ** (order + 1) for k in range(SHIFT))
    if order == 0:
        series = sum(b / (2 * j) * t ** (2 * j) for j, b in enumerate(BERNOULLI, 1))
        terms = [
            -jnp.log(t),
            -t / 2 - series - steps,
            jnp.where(x < 0, -jnp.pi / jnp.tan(angle), 0),
        ]
    else:
        right = (
            t + t * t / 2 + sum(b * t ** (2 * j + 1) for j, b in enumerate(BERNOULLI, 1)) + steps
        )
        terms = [jnp.where(x < 0, -right, right), jnp.where(x < 0, jnp.pi / jnp.sin(angle), 0) ** 2]
    return sum(terms), ORACLE_ERROR * sum(map(abs, terms))


def evaluate(order, bits):
    """The bits of our results, with one pattern for all NaNs."""
    results = to_bits(jaxfix.polygamma(order, lax.bitcast_convert_type(bits, jnp.float32)))
    return jnp.where(results & ~SIGN > INFINITY, ~np.uint32(0), results)


def with_both_signs(magnitudes):
    return jnp.stack([magnitudes, magnitudes | SIGN], axis=-1).ravel()


def checksum(bits, results):
    return jnp.sum(results.astype(jnp.uint64) * (2 * bits.astype(jnp.uint64) + 1))


def expected_limits(order, bits):
    nan, magnitude = ~np.uint32(0), bits & ~SIGN
    if order == 0:
        at_pole = jnp.where(magnitude == 0, (bits ^ SIGN) | INFINITY, nan)
        return jnp.where(bits == INFINITY, INFINITY, at_pole)
    return jnp.where(magnitude > INFINITY, nan, jnp.where(bits == INFINITY, 0, INFINITY))


@functools.partial(jax.jit, static_argnums=(0, 2, 3))
def survey(order, first, count, stride):
    """For these magnitudes: results, those the oracle cannot pass, the worst error, a checksum."""
    magnitudes = first + stride * jnp.arange(count, dtype=jnp.uint32)
    bits = with_both_signs(magnitudes)
    results = evaluate(order, bits)
    x = decode(bits)
    regular = (bits & ~SIGN < INFINITY) & ((x > 0) | (x != jnp.round(x)))

    value, uncertainty = oracle(order, x)
    overflows = abs(value) - uncertainty >= 2.0**128
    value, ours = jnp.clip(value, -(2.0**128), 2.0**128), decode(results)
    gap = abs(decode(jnp.where(abs(value) > abs(ours), results + 1, results - 1)) - ours)
    error = abs(ours - value) / gap
    within = error + jnp.where(overflows, 0, uncertainty) / gap < (0.5, 1)[order]
    passes = jnp.where(regular, within, results == expected_limits(order, bits))

    # With no negative number in sight, the kernels take another path.
    paths_agree = jnp.array_equal(evaluate(order, magnitudes), results[::2])
    worst = jnp.max(jnp.where(regular & within, error, 0))
    return results, ~passes, jnp.sum(~passes), worst, paths_agree, checksum(bits, results)


@functools.partial(jax.jit, static_argnums=(0, 2))
def checksum_alone(order, first, count):
    """Takes one sign at a time, in pieces that reuse their buffers: new pages are slow on a CPU."""
    piece = 2**20

    def of_piece(start):
        magnitudes = start + jnp.arange(piece, dtype=jnp.uint32)
        return sum(checksum(x, evaluate(order, x)) for x in (magnitudes, magnitudes | SIGN))

    return lax.map(of_piece, first + jnp.arange(0, count, piece, dtype=jnp.uint32)).sum()


def check(order, first, count, stride=1):
    """Returns the worst error, the number of close calls and the checksum."""
    results, doubtful, doubts, worst, paths_agree, total = survey(
        order, np.uint32(first), count, stride
    )
    assert paths_agree
    assert doubts < MAX_CLOSE_CALLS, "too many for close calls"
    if doubts:
        places = np.flatnonzero(np.asarray(doubtful))
        x = (first + places // 2 * stride + places % 2 * 2**31).astype(np.uint32).view(np.float32)
        assert reference.is_regular(x).all(), x
        exact = [reference.exact(order, value) for value in x.tolist()]
        # Padding the indices to one length saves compiling a gather for each.
        ours = np.asarray(results[np.resize(places, MAX_CLOSE_CALLS)])[: x.size].view(np.float32)
        errors = reference.ulp_errors(ours, exact)
        assert errors.max() <= (0.5, 1)[order], repr(x[errors.argmax()])
        worst = max(worst, errors.max())
    return float(worst), int(doubts), int(total)


@pytest.mark.parametrize("order", [0, 1])
def test_a_million_inputs(device, order):
    check(order, first=0, count=2**19, stride=4093)


@pytest.mark.exhaustive
@pytest.mark.parametrize("order", [0, 1])
def test_all_inputs(order):
    count = 2**25 if jax.default_backend() == "gpu" else 2**21
    worst, close_calls, checksums = 0, 0, 0
    for first in range(0, 2**31, count):
        start = jax.device_put(np.uint32(first), jax.devices("cpu")[0])
        cpu_total = checksum_alone(order, start, count)  # Runs while the GPU does.
        error, doubts, total = check(order, first, count)
        assert int(cpu_total) == total, f"the CPU differs near {first:#x}"
        worst, close_calls, checksums = max(worst, error), close_calls + doubts, checksums + total
    print(
        f"order {order}: worst error {worst:.10f} ULP, {close_calls} close calls, "
        f"checksum {checksums % 2**64:#x}"
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize("order", [2, 3, 10, 100])
def test_one_order_has_the_bits_of_an_array_of_orders(gpu, order):
    """Only the first takes a GPU's faster estimate."""
    count = 2**27

    @jax.jit
    def differences(first, orders):
        bits = first + lax.iota(np.uint32, count)
        return jnp.sum(evaluate(order, bits) != evaluate(orders, bits))

    orders = jnp.full(count, order, np.int32)
    for first in range(0, 2**32, count):
        assert differences(np.uint32(first), orders) == 0, f"from {first:#x}"
