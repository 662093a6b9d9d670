"""The remainder family against NumPy, bit for bit, but for floors that NumPy misses."""

import functools
import itertools
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import FLOATS, assert_same_bits, raises
from tests.reference.remainders import true_divmod

pytestmark = pytest.mark.usefixtures("device")

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
NAMES = ["remainder", "fmod", "floor_divide", "divmod"]


def family(x, y, fuse=False):
    return (
        jaxfix.remainder(x, y, fuse=fuse),
        jaxfix.fmod(x, y, fuse=fuse),
        jaxfix.floor_divide(x, y, fuse=fuse),
        *jaxfix.divmod(x, y, fuse=fuse),
    )


all_results = jax.jit(family, static_argnames="fuse")


def numpy_results(x, y):
    with np.errstate(all="ignore"):
        quotient, rest = true_divmod(x, y)
        return np.remainder(x, y), np.fmod(x, y), quotient, quotient, rest


def assert_equals_numpy(x, y):
    for actual, wanted in zip(all_results(x, y), numpy_results(x, y), strict=True):
        assert_same_bits(actual, wanted)


def special_values(dtype):
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, info.max, info.max - 1, info.max // 2, info.max // 2 + 1]
        return np.array(values + ([-1, -2, -7, info.min, info.min + 1] if info.min else []), dtype)
    info = jnp.finfo(dtype)
    tiny, normal = float(info.smallest_subnormal), float(info.smallest_normal)
    values = np.array(
        [0, tiny, 3 * tiny, normal, 0.1, 1, 2, 4, np.pi, float(info.max), np.inf, np.nan]
    )
    return np.concatenate([values, -values]).astype(dtype)


def random_pairs(dtype, count, seed):
    """Random bit patterns, values of every size, and near-multiples."""
    rng = np.random.default_rng(seed)
    x, y = np.frombuffer(rng.bytes(2 * count * dtype.itemsize), dtype).reshape(2, count)
    if dtype in INTEGERS:
        small = y >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)
        near = small * (x >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype))
        near += rng.integers(-1, 2, count).astype(dtype)
    else:
        small = (rng.standard_normal(count) * 2.0 ** rng.integers(-8, 8, count)).astype(dtype)
        factors = np.rint(rng.standard_normal(count) * 2.0 ** rng.integers(0, 110, count))
        with np.errstate(over="ignore"):
            near = (np.float64(small) * factors).astype(dtype).view(f"i{dtype.itemsize}")
        near = (near + rng.integers(-1, 2, count).astype(near.dtype)).view(dtype)
    return np.concatenate([x, x, near]), np.concatenate([y, small, small])


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_values(dtype, x64):
    special = special_values(dtype)
    assert_equals_numpy(special[:, None], special)
    x, y = random_pairs(dtype, 20001, 0)
    assert_equals_numpy(x, y)
    x = np.concatenate([x[::13], special])
    for scalar in [*special, *y[::5000]]:
        assert_equals_numpy(x, scalar)


@pytest.mark.kernels
def test_float64_at_the_ends_of_its_range(x64):
    """Such divisors are scaled, and a quotient may be small, past 2^53 or infinite."""
    rng = np.random.default_rng(0)
    count = 60003
    exponents = np.concatenate([np.arange(-1074, -940), np.arange(990, 1024), [0] * 20])
    x, y = np.ldexp(rng.uniform(-1, 1, (2, count)), rng.choice(exponents, (2, count)))
    with np.errstate(over="ignore"):
        x[::3] = y[::3] * np.rint(np.ldexp(rng.random(count // 3), rng.integers(0, 70, count // 3)))
    assert_equals_numpy(x, y)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_all_8_bit_pairs(dtype):
    values = np.arange(256).astype(dtype)
    assert_equals_numpy(values[:, None], values)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32, np.int8])
@pytest.mark.parametrize(
    "shapes",
    [
        ((), ()),
        ((0, 3), (3,)),
        ((), (2051,)),
        ((700, 3), (3,)),
        ((37, 48), (37, 1)),
        ((37, 48), (48,)),
        ((5, 1, 7, 1), (3, 1, 2050)),
        ((2, 1) * 5, (1, 2) * 5),
        ((2, 1) * 7, (1, 2) * 7),
    ],
    ids=str,
)
def test_broadcasting(shapes, dtype):
    rng = np.random.default_rng(0)
    assert_equals_numpy(
        *(np.asarray(rng.uniform(-100, 100, shape)).astype(dtype) for shape in shapes)
    )


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (1e9, np.pi, 1.024195),
        (-1e9, np.pi, 2.1173978),
        (1e9, -np.pi, -2.1173978),
        (2749682432.0, 36.0, 20),
        (1e38, 1e-3, 9.2319795e-05),
        (-4.0, 2.0, 0.0),
        (4.0, -2.0, -0.0),
        (1.0, 1e-40, 8.45e-42),
        (-1e-40, 1.0, 1),
        (-1.0, np.inf, np.inf),
        (-1e-10, 1.0, 1),
    ],
)
def test_known_failures_elsewhere(x, y, expected):
    assert_same_bits(jaxfix.remainder(x, y), np.float32(expected))
    assert_same_bits(jaxfix.mod(np.full(64, x, np.float32), y), np.full(64, expected, np.float32))


@pytest.mark.parametrize(("x", "y"), list(itertools.product([1e9, -1e9], [np.pi, -np.pi])))
def test_remainder_and_fmod_of_a_large_dividend_agree(x, y):
    floored, truncated = (Fraction(float(f(x, y))) for f in (jaxfix.remainder, jaxfix.fmod))
    divisor = Fraction(float(np.float32(y)))
    assert max(abs(floored), abs(truncated)) < abs(divisor)
    assert floored == Fraction(x) % divisor
    assert floored - truncated in (0, divisor)


def test_integer_division_by_zero_is_zero():
    assert [int(part) for part in jaxfix.divmod(3, 0)] == [0, 0]


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_promotion_follows_jax_numpy(name, wide):
    with jax.enable_x64(wide):
        dtypes = (bool, np.uint8, np.int16, np.uint32, jnp.bfloat16, np.float16, np.float32)
        operands = [True, 3, 2.5, jnp.asarray(3), jnp.asarray(2.5), np.float64(2), np.ones(2, int)]
        operands += [np.ones(2, dtype) for dtype in dtypes]
        for x, y in itertools.product(operands, repeat=2):
            ours, theirs = (
                jax.make_jaxpr(functools.partial(getattr(m, name), x, y))().out_avals
                for m in (jaxfix, jnp)
            )
            assert ours == theirs, (x, y)


def test_bad_operands_are_refused():
    with pytest.raises(OverflowError, match="200 is out of bounds for int8"):
        jaxfix.remainder(np.int8(100), 200)
    with pytest.raises(OverflowError, match="-1 is out of bounds for uint8"):
        jax.jit(lambda x: jaxfix.fmod(-1, x))(np.uint8(3))
    with pytest.raises(OverflowError):
        jaxfix.floor_divide(2**31, 2)
    with pytest.raises(TypeError, match="complex"):
        jaxfix.remainder(1j, 2)
    with pytest.raises(TypeError, match="x1, got list"):
        jaxfix.remainder([1], 2)
    # As in jax.numpy, the class depends on whether the ranks are equal.
    for shape, error in [((3,), TypeError), ((1, 3), ValueError)]:
        with pytest.raises(error, match=r"fmod cannot broadcast x1 of shape \(2,\) against x2"):
            jaxfix.fmod(np.ones(2), np.ones(shape))
    with jax.numpy_dtype_promotion("strict"), pytest.raises(ValueError, match=r"fmod .* astype"):
        jaxfix.fmod(np.int8(1), np.float32(1))


@pytest.mark.parametrize("signed", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("unsigned", [np.uint32, np.uint64])
def test_a_uint32_beside_a_signed_array_keeps_its_value(unsigned, signed):
    """JAX promotes the pair to int32. 64-bit NumPy arrays that fit arrive as 32-bit ones."""
    own = np.dtype(np.uint32), np.dtype(np.int8 if signed == np.int8 else np.int32)
    u, s = (np.concatenate([special_values(t), random_pairs(t, 40, 0)[1]]) for t in own)
    u, s = u.astype(unsigned)[:, None], s.astype(signed)
    for x, y in [(u, s), (s, u)]:
        x, y = (np.ravel(a) for a in np.broadcast_arrays(x, y))
        for name in NAMES:
            with np.errstate(all="ignore"):
                expected = np.atleast_2d(getattr(np, name)(x.astype(np.int64), y.astype(np.int64)))
            fits, function = (expected == np.int32(expected)).all(axis=0), getattr(jaxfix, name)
            actual = function(np.where(fits, x, 0), y)
            assert_same_bits(np.atleast_2d(actual)[:, fits], np.int32(expected)[:, fits])
            for i in np.flatnonzero(~fits)[::16]:
                with pytest.raises(OverflowError, match=f"{name}: the element has a result that"):
                    function(x[i], y[i])


def test_a_python_scalar_beside_a_uint32_is_unsigned():
    big = np.uint32(3e9)
    assert [int(part) for part in jaxfix.divmod(big, np.int32(7))] == [428571428, 4]
    assert_same_bits(jax.jit(jaxfix.remainder)(big, 7), np.uint32(4))


@pytest.mark.parametrize(
    ("name", "x", "y", "cause"),
    [
        ("floor_divide", np.uint32([5, 3e9]), np.int32(1), "element 1 has a result that int32"),
        ("remainder", np.int32(-1), np.uint32(3e9), "has a result that int32"),
        ("remainder", np.uint32(10), -7, "has a Python integer operand that uint32"),
        ("fmod", -7, np.uint8([10]), "has a Python integer operand that uint8"),
        ("divmod", np.int8(10), 300, "has a Python integer operand that int8"),
    ],
)
def test_what_would_wrap_raises_from_compiled_code(name, x, y, cause):
    with raises(f"{cause} cannot hold. Cast both"):
        jax.block_until_ready(jax.jit(getattr(jaxfix, name))(x, y))


@pytest.mark.kernels
@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_floor_that_the_dtype_holds_is_exact(dtype, fuse, x64):
    bits, rng = np.finfo(dtype).nmant + 1, np.random.default_rng(0)
    y = dtype(rng.uniform(1, 9, 4000) * rng.choice([-1, 1], 4000))
    near = np.concatenate(
        [2.0**bits + rng.integers(-4, 5, 1000), 2 ** rng.uniform(bits - 5, bits + 4, 3000)]
    )
    x = dtype(near * y * rng.choice([-1, 1], 4000))
    floors = [Fraction(float(a)) // Fraction(float(b)) for a, b in zip(x, y, strict=True)]
    is_held = np.array([int(dtype(floor)) == floor for floor in floors])
    assert (is_held & (x // y != dtype(floors))).sum() > 100
    assert_same_bits(jaxfix.floor_divide(x, y, fuse=fuse), np.where(is_held, dtype(floors), x // y))
    assert jaxfix.floor_divide(np.float32(34e6), 7.0, fuse=fuse) == 4857142


def test_python_scalars_keep_subnormals():
    for dtype, tiny in [(np.float32, 1e-40), (jnp.bfloat16, 1e-39), (np.float16, 1e-7)]:
        x = np.ones(3, dtype)
        with np.errstate(all="ignore"):
            assert_same_bits(jaxfix.remainder(x, tiny), x % np.asarray(tiny, dtype))


def test_derivatives_use_the_matching_quotient():
    x, y = np.float32([1, -1, 7.5]), np.float32([0.1, 0.1, -2])
    for f, slopes in [
        (jaxfix.remainder, [-9, 10, 4]),
        (jaxfix.fmod, [-9, 9, 3]),
        (lambda x, y: sum(jaxfix.divmod(x, y)), [-9, 10, 4]),
    ]:
        for mode in (jax.jacfwd, jax.jacrev):
            assert_array_equal(jax.vmap(mode(f, (0, 1)))(x, y), [[1, 1, 1], slopes])
        assert_array_equal(jax.hessian(f, (0, 1))(1.0, 0.1), np.zeros((2, 2)))
    assert jax.grad(jaxfix.floor_divide, (0, 1))(1.0, 0.1) == (0, 0)


def test_higher_derivatives_of_a_function_of_the_remainder():
    def cube(y):
        return jaxfix.remainder(7.0, y) ** 3  # (7 - 3y)^3 near 2

    assert jax.grad(jax.grad(cube))(2.0) == 54
    assert jax.jacfwd(jax.grad(jax.jacfwd(cube)))(2.0) == -162


def test_a_broadcast_operand_sums_its_gradient():
    grads = jax.grad(lambda x, y: jaxfix.remainder(x, y).sum(), (0, 1))(7.0, np.float32([2, 3]))
    assert grads[0] == 2
    assert_array_equal(grads[1], [-3, -2])


def test_broadcasting_expands_no_operand():
    x, y = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((512, 4096), (512,)))
    for f in (jax.vmap(jaxfix.remainder), lambda x, y: jaxfix.remainder(x, y[:, None])):
        assert jax.jit(f).lower(x, y).compile().memory_analysis().temp_size_in_bytes < 4096
