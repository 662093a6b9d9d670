"""Dtypes, orders, derivatives and complex arguments of the special functions."""

import functools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from jax.experimental import checkify
from jax.scipy import special

import jaxfix
from tests.reference import polygamma as reference

POINTS = np.array([-20.25, -9.5, -0.3, 0.01, 1.4616321, 7.0, 1e4])


def inputs_of_each_type():
    dtypes = ["bool", "int8", "uint16", "int32", "int64", "float16", "bfloat16", "float32", float]
    canonical = [jax.dtypes.canonicalize_dtype(jnp.dtype(dtype)) for dtype in dtypes]
    return [*(jnp.ones(2, dtype) for dtype in canonical), True, 2, 2.5, np.float32(2), np.ones(2)]


def type_of(function, *arguments):
    result = jax.eval_shape(function, *arguments)
    return result.shape, result.dtype


@pytest.mark.parametrize("wide", [False, True])
def test_shapes_and_dtypes_are_those_of_jax(wide):
    with jax.enable_x64(wide):
        for x in inputs_of_each_type():
            expected = type_of(special.digamma, x)
            assert type_of(jaxfix.digamma, x) == type_of(jaxfix.trigamma, x) == expected, x
            for n in (2, np.int8(2), np.ones((3, 1), int)):
                ours, theirs = (functools.partial(m.polygamma, n) for m in (jaxfix, special))
                assert type_of(ours, x) == type_of(theirs, x), (n, x)


def test_a_python_scalar_stays_weakly_typed():
    for result in (jaxfix.digamma(2.5), jaxfix.trigamma(2), jaxfix.polygamma(3, 2.5)):
        assert (result * jnp.ones((), jnp.float16)).dtype == jnp.float16


def test_strict_promotion():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        for x in (2, jnp.ones(2, jnp.int8), jnp.ones(2, jnp.complex64)):
            jax.eval_shape(jaxfix.digamma, x)
        orders = jnp.arange(2, dtype=jnp.int8)
        jax.eval_shape(jax.jacrev(jaxfix.polygamma, 1), orders, jnp.ones(2, jnp.float16))


def test_integers_and_booleans_are_converted(device):
    assert jaxfix.digamma(True) == jaxfix.digamma(jnp.int8(1)) == np.float32(-np.euler_gamma)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (2, 3)])
def test_any_shape(device, shape):
    x = jnp.full(shape, 2.0, jnp.float32)
    for order in (0, 1, 2, jnp.full(shape, 2)):
        assert jaxfix.polygamma(order, x).shape == shape


def test_orders_broadcast(device):
    x = jnp.asarray(POINTS, jnp.float32)
    rows = [jaxfix.digamma(x), jaxfix.trigamma(x), jaxfix.polygamma(2, x), jaxfix.polygamma(3, x)]
    orders = jnp.arange(4)
    np.testing.assert_array_equal(jaxfix.polygamma(orders[:, None], x), rows)
    np.testing.assert_array_equal(jaxfix.polygamma(orders, x[:, None]).T, rows)
    np.testing.assert_array_equal(jax.vmap(jaxfix.polygamma, (0, None))(orders, x), rows)
    np.testing.assert_array_equal(jax.vmap(jaxfix.polygamma, (None, 0), 1)(orders, x), rows)
    np.testing.assert_array_equal(jax.jit(jaxfix.polygamma)(3, x), rows[3])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxfix.polygamma(-1, 1.0), ValueError, "n from 0 to 100, got -1"),
        (lambda: jaxfix.polygamma(101, 1.0), ValueError, "n from 0 to 100, got 101"),
        (lambda: jaxfix.polygamma(2**70, 1.0), ValueError, "n from 0 to 100"),
        (lambda: jaxfix.polygamma(2.0, 1.0), TypeError, "integer for n, got float"),
        (lambda: jaxfix.polygamma(True, 1.0), TypeError, "integer for n, got bool"),
        (lambda: jaxfix.polygamma(jnp.arange(3), jnp.ones(2)), TypeError, "polygamma cannot"),
        (lambda: jaxfix.polygamma(np.int64(101), 1.0), ValueError, "n from 0 to 100, got 101"),
        (lambda: jaxfix.polygamma(3, 1j), TypeError, "up to 2, got complex"),
        (lambda: jaxfix.polygamma(jnp.int32(1), 1j), TypeError, "up to 2, got complex"),
        (lambda: jaxfix.digamma(10**400), OverflowError, "digamma needs an x"),
        (lambda: jaxfix.digamma([1.0]), TypeError, "got list"),
        (lambda: jaxfix.digamma(jnp.ones(2, jnp.float8_e4m3fn)), TypeError, "got float8"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("wide", [False, True])
def test_an_array_order_out_of_range_gives_nan(device, wide):
    with jax.enable_x64(wide):
        convert = jnp.asarray if wide else np.asarray
        for orders in (
            jnp.array([-1, 101, 2**31 - 1, -(2**31)], jnp.int32),
            jnp.array([101, 2**32 - 1], jnp.uint32),
            convert(np.array([2**32 + 2, -(2**32)], np.int64)),
            np.array([101, 255], np.uint8),
        ):
            assert np.isnan(jaxfix.polygamma(orders, 1.5)).all()
            assert np.isnan(jax.jacfwd(functools.partial(jaxfix.polygamma, orders))(1.5)).all()


def test_gradients_that_jax_gets_wrong(device, x64):
    gradient = jax.grad(jaxfix.digamma)
    np.testing.assert_array_max_ulp(gradient(-9.5), 9.769687445030232, 2)
    np.testing.assert_array_max_ulp(gradient(-20.25), 19.69102535100871, 2)
    np.testing.assert_array_max_ulp(jax.grad(gradient)(-9.5), -0.00997514424771517, 16)


@pytest.mark.parametrize("differentiate", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32, jnp.float64])
def test_each_derivative_is_the_next_function(device, x64, differentiate, dtype):
    x = jnp.asarray(POINTS + 0.25, dtype)[1:4]
    function = jaxfix.digamma
    for order in range(1, 5):
        function = differentiate(function)
        np.testing.assert_array_equal(jax.jit(jax.vmap(function))(x), jaxfix.polygamma(order, x))


def test_gradient_sums_over_broadcast_orders(device, x64):
    orders, x = np.array([[0], [1], [99]]), POINTS[-3:]
    gradient = jax.grad(lambda x: jaxfix.polygamma(orders, x).sum())(x)
    np.testing.assert_allclose(gradient, jaxfix.polygamma(orders + 1, x).sum(0), rtol=1e-15)


@functools.cache
def complex_sample(dtype, count):
    """Arguments from all over the plane, and next to the real axis, roots and poles included."""
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)

    def signed_powers(low, high):
        return np.exp2(rng.uniform(low, high, count)) * rng.choice([-1, 1], count)

    indices = np.geomspace(1, 2.0 ** (info.nmant - 3), count).astype(np.int64) - 1
    roots = np.array([reference.negative_root(k) for k in indices.tolist()])
    huge = info.maxexp - 0.01
    parts = [
        (rng.uniform(-3, 3, count), rng.uniform(-1, 1, count)),
        (rng.uniform(-20, 20, count), rng.uniform(-20, 20, count)),
        (rng.uniform(-20, 20, count), signed_powers(-30, 0)),
        (roots, signed_powers(-30, -5)),
        (roots + signed_powers(-12, -4), signed_powers(-8, 0)),
        (-indices + signed_powers(-30, -1), signed_powers(-30, -1)),
        (signed_powers(-huge + 4, huge), signed_powers(-huge + 4, huge)),
        (signed_powers(huge - 2, huge), signed_powers(huge - 2, huge)),
        (signed_powers(0, 30), signed_powers(-3, 30)),
    ]
    return np.concatenate([x + 1j * y for x, y in parts]).astype(dtype)


def exact(order, z):
    return np.array([complex(reference.exact(order, value)[0]) for value in z.tolist()])


@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_complex_values(device, order, dtype, count):
    z = complex_sample(dtype, count)
    expected = exact(order, z)
    held = np.maximum(abs(expected.real), abs(expected.imag)) < np.finfo(dtype).max / 2
    z, expected = z[held], expected[held]
    with jax.enable_x64(dtype == np.complex128):
        results = np.asarray(jaxfix.polygamma(order, z))
    assert results.dtype == dtype
    errors = abs(results - expected) / np.maximum(1, abs(expected)) / np.finfo(dtype).eps
    print(f"order {order}, {np.dtype(dtype)}: {errors.max():.2f} eps")
    assert errors.max() <= 16, z[errors.argmax()]


@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_digamma_has_a_small_relative_error_near_its_roots(device, dtype, count):
    rng, eps = np.random.default_rng(0), np.finfo(dtype).eps
    radii = np.geomspace(eps / 100, 0.01, count)
    offsets = radii * np.exp(2j * np.pi * rng.random(count))
    roots = [[float(mpmath.findroot(mpmath.digamma, x))] for x in (1.46, -0.5)]
    z = (roots + np.concatenate([offsets, 1j * radii])).astype(dtype).ravel()
    expected = exact(0, z)
    with jax.enable_x64(dtype == np.complex128):
        errors = abs(np.asarray(jaxfix.digamma(z)) - expected) / abs(expected) / eps
    print(f"near the roots, {np.dtype(dtype)}: {errors.max():.2f} eps")
    assert errors.max() <= 16, z[errors.argmax()]


def test_complex_trigamma_keeps_its_smaller_part_next_to_a_pole(device):
    z = np.complex64(-3.4491289e-19 + 6.726392e-22j)  # The square's imaginary part is subnormal.
    np.testing.assert_allclose(jaxfix.trigamma(z), 1 / complex(z) ** 2, rtol=16 * 2.0**-23)


def test_complex_values_that_were_lost_or_refused(device):
    assert jaxfix.digamma(np.complex64(1.4616321 + 1e-9j)).real == np.float32(-1.2036052e-08)
    np.testing.assert_allclose(jaxfix.trigamma(1.5 + 2j), 0.207681 - 0.400895j, atol=1e-6)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_complex_input_trips_no_check_unless_the_result_is_nan(device, order):
    """Formulas that do not apply to an element are computed for it all the same."""
    function = functools.partial(jaxfix.polygamma, order)
    z = np.complex64([1.5, 7 + 4j, 2 + 1j, 1j, -2 + 1j, -2.5, -2.4 + 0.01j, 1, -3 + 1e30j, np.inf])
    with jax.debug_nans(True), jax.disable_jit():
        function(z)
    error, _ = checkify.checkify(function, checkify.float_checks)(z)
    assert error.get() is None
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        function(np.complex64(-2))


@pytest.mark.parametrize("order", [0, 1, 2])
def test_complex_input_on_the_real_axis(device, x64, order):
    function = functools.partial(jaxfix.polygamma, order)
    x = np.array([*POINTS, np.inf])
    np.testing.assert_array_equal(function(x.astype(complex)), function(x))
    at_poles = function(np.array([0, -1, -1e300], complex))
    assert np.isnan(at_poles.real).all() and np.isnan(at_poles.imag).all()


def test_complex_derivatives(device, x64):
    assert abs(jaxfix.digamma(4 - 2j) - (1.3953607461432083 - 0.5169611287960764j)) < 1e-15
    z = np.array([4 - 2j, 0.01 + 0.02j, -9.5 + 0j, -3.3 + 0.4j, -5 + 100j, -1e6 - 1e-3j, 1e9j])
    function = jaxfix.digamma
    for order, differentiate in enumerate([jax.grad, jax.jacfwd, jax.grad], 1):
        function = differentiate(function, holomorphic=True)
        expected = [complex(reference.exact(order, value)[0]) for value in z.tolist()]
        np.testing.assert_allclose(jax.jit(jax.vmap(function))(z), expected, rtol=1e-13)


def test_a_complex_second_derivative_through_scan(device):
    def slope(z):
        return jax.grad(lambda z: jax.lax.map(jaxfix.digamma, z[None])[0] ** 2, holomorphic=True)(z)

    psi = [complex(reference.exact(order, -2.5 + 0j)[0]) for order in range(3)]
    off_the_axis = jax.jit(lambda z: jax.jvp(slope, (z,), (1j,))[1])(-2.5 + 0j)
    np.testing.assert_allclose(off_the_axis, 2j * (psi[1] ** 2 + psi[0] * psi[2]), rtol=1e-5)
