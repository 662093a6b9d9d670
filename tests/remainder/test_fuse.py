"""`fuse=True` against NumPy, alone and where XLA may merge it with its neighbours."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxfix
from tests.helpers import FLOATS, assert_same_bits
from tests.remainder.test_remainder import (
    INTEGERS,
    all_results,
    family,
    numpy_results,
    random_pairs,
    special_values,
)

pytestmark = pytest.mark.usefixtures("device")


def assert_exact(results, x, y):
    for actual, wanted in zip(results, numpy_results(x, y), strict=True):
        assert_same_bits(actual, wanted)


def calls_a_kernel(function, platform, *args):
    lowered = jax.jit(function).trace(*args).lower(lowering_platforms=(platform,))
    return "custom_call @jaxfix" in lowered.as_text()


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_values(dtype, x64):
    special = special_values(dtype)
    pairs = zip(np.meshgrid(special, special), random_pairs(dtype, 20001, 0), strict=True)
    x, y = (np.append(grid, drawn) for grid, drawn in pairs)
    assert_exact(all_results(x, y, fuse=True), x, y)


def constant_divisors(dtype):
    """XLA and LLVM turn these into reciprocals, shifts and masks."""
    if dtype in FLOATS:
        info = jnp.finfo(dtype)
        return [0.0, 1.0, -2.0, 0.1, -np.pi, np.inf, info.smallest_subnormal, info.max]
    info = np.iinfo(dtype)
    return [0, 1, 7, 8, info.max, *([-1, -3, -4, info.min] if info.min else [info.max // 2 + 1])]


def assert_exact_by_constants(x, divisors):
    divisors = np.array(divisors, x.dtype)

    def by_each(x):
        return [(jaxfix.fmod(x, y, fuse=True), *jaxfix.divmod(x, y, fuse=True)) for y in divisors]

    for (truncated, quotient, rest), y in zip(jax.jit(by_each)(x), divisors, strict=True):
        assert_exact((rest, truncated, quotient, quotient, rest), x, y)


@pytest.mark.parametrize("dtype", [*FLOATS, *map(np.dtype, ["i1", "i4", "u4", "i8"])], ids=str)
def test_constant_divisors(dtype, x64):
    x = np.concatenate([special_values(dtype), random_pairs(dtype, 2000, 1)[0]])
    assert_exact_by_constants(x, constant_divisors(dtype))


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", [t for t in FLOATS + INTEGERS if t.itemsize <= 2], ids=str)
def test_every_short_dividend_by_constants(dtype):
    x = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    assert_exact_by_constants(x, [*constant_divisors(dtype), *x[3 :: len(x) // 13]])


def in_an_expression(a, b, n, divide):
    """XLA would gladly leave these products and results unrounded. Each is one IEEE operation."""
    tenths = n.astype(a.dtype) * np.array(0.1, a.dtype)  # Its sign is known when compiling.
    operands = [(a * b, b * b), (-tenths, abs(b)), (a, tenths), (a + 1, np.array(-0.3, a.dtype))]
    wide = np.promote_types(a.dtype, np.float32)
    return [result.astype(wide) * 5 for x, y in operands for result in divide(x, y)]


def assert_exact_in_an_expression(dtype, run):
    rng = np.random.default_rng(2)
    a, b = (rng.uniform(1, 30, (2, 5000)) * rng.choice([-1, 1], (2, 5000))).astype(dtype)
    n = rng.integers(1, 256, 5000, np.uint8)
    fused = functools.partial(in_an_expression, divide=functools.partial(jaxfix.divmod, fuse=True))
    expected = in_an_expression(a, b, n, np.divmod)
    for actual, wanted in zip(run(fused, a, b, n), expected, strict=True):
        assert_same_bits(actual, wanted)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_inside_an_expression(dtype, gpu, x64):
    """tests/plain runs the same operations on a CPU, where a call keeps the kernel."""
    with jax.default_device(gpu):
        assert_exact_in_an_expression(dtype, lambda function, *args: jax.jit(function)(*args))


def test_integers_inside_an_expression():
    """XLA has rules for the remainder of an index, and for that of a remainder."""

    def expression(xp, count):
        index = count(300).astype(np.int8)
        return [
            xp.remainder(index, 127),
            xp.fmod(index + np.int8(100), 100),
            xp.remainder(count(300) + (2**31 - 100), 2**31 - 100),
            xp.remainder(xp.fmod(count(300) - 150, 8), 8),
            xp.floor_divide(xp.floor_divide(150 - count(300), 4), -3) * 3,
        ]

    results = jax.jit(lambda: expression(jaxfix, functools.partial(lax.iota, np.int32)))()
    expected = expression(np, functools.partial(np.arange, dtype=np.int32))
    for actual, wanted in zip(results, expected, strict=True):
        assert_same_bits(actual, wanted)


def test_a_uint32_beside_a_signed_array():
    x, y = special_values(np.dtype(np.uint32))[:, None], special_values(np.dtype(np.int32))
    x = np.where(abs(np.int64(y)) == 1, x // 2, x)  # So that every quotient fits.
    expected = numpy_results(np.int64(x), np.int64(y))
    for actual, wanted in zip(all_results(x, y, fuse=True), expected, strict=True):
        assert_same_bits(actual, wanted.astype(np.int32))
    # A quotient needs the check that it fits.
    assert not calls_a_kernel(functools.partial(jaxfix.remainder, fuse=True), "cpu", x, y)


def test_derivatives_are_those_of_the_kernel():
    x, y = np.float32([1, -1, 7.5, 1e9]), np.float32([0.1, 0.1, -2, np.pi])

    def slopes(fuse):
        return jax.jit(jax.vmap(jax.jacrev(functools.partial(family, fuse=fuse), (0, 1))))

    assert_same_bits(slopes(True)(x, y), slopes(False)(x, y))
    assert not calls_a_kernel(slopes(True), "cuda", x, y)


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_which_calls_keep_the_kernel(platform):
    whole, real = np.ones(3, np.int32), np.ones(3, np.float32)
    for function, x, keeps in [
        (lambda x: family(x, x), whole, True),
        (lambda x: family(7, x), whole, True),
        (lambda x: family(x, 7), real, True),
        (lambda x: family(x, 7.0), whole, True),
        (lambda x: family(x, 7), whole, False),
        (lambda x: family(x, x, fuse=True), whole, False),
        (lambda x: family(x, x, fuse=True), real, platform == "cpu"),
    ]:
        assert calls_a_kernel(function, platform, x) == keeps


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_an_expression_takes_no_more_passes_than_with_jax_numpy(dtype, device):
    def compiled(remainder):
        x = jax.ShapeDtypeStruct((2**20,), dtype)
        return jax.jit(lambda a, b: remainder(a * 2 + 1, b) * 5).lower(x, x).compile()

    if dtype == np.float32 and device.platform == "cpu":
        pytest.skip("floats keep the kernel on a CPU")
    ours, theirs = compiled(functools.partial(jaxfix.remainder, fuse=True)), compiled(jnp.remainder)
    assert ours.memory_analysis().temp_size_in_bytes == 0
    assert 0 < ours.as_text().count(" fusion(") <= theirs.as_text().count(" fusion(")


def test_fuse_is_static():
    with pytest.raises(TypeError, match="fmod needs a static fuse"):
        jax.jit(jaxfix.fmod)(1, 2, fuse=True)


def test_a_symbolic_size_beside_narrow_operands(x64):
    """With jax_enable_x64 the size is an int64, whatever the operands are."""
    x, divide = np.arange(-4, 5, dtype=np.int32), jax.jit(lambda x: family(x, 3))
    export = jax.export.export(
        divide, platforms=["cpu", "cuda"], disabled_checks=jaxfix.EXPORT_CHECKS
    )
    exported = export(*jax.export.symbolic_args_specs((x,), "a"))
    assert_exact(exported.call(x), x, 3)
