"""gammaln_diff and digamma_diff against mpmath, and under JAX's transformations."""

import functools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from jax.sharding import AxisType, Mesh, NamedSharding
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jaxfix
from jaxfix import digamma_diff, gammaln_diff, stats
from tests.gamma.oracle import Points
from tests.records import Kind, Record

pytestmark = pytest.mark.usefixtures("device")

SIZES = [120, pytest.param(6000, marks=pytest.mark.exhaustive)]
WIDE = [np.float32, pytest.param(np.float64, marks=pytest.mark.exhaustive)]

RECORDS = [
    Record("gammaln_diff", Kind.FORMULA, {"": lambda key, x, y: jaxfix.gammaln_diff(x, y)}),
    Record("digamma_diff", Kind.FORMULA, {"": lambda key, x, y: jaxfix.digamma_diff(x, y)}),
]


def arguments(size, dtype, largest):
    """Steps of both signs: tiny, huge, nearly to 0, at each switch, and to an equal gammaln."""
    points = Points(size)
    x = points.mix(
        points.between(1 / largest, largest),
        points.parameter(),
        points.between(0.01, 10),
        points.beside(0.5, 1, 1.4616, 1.5, 2.5),
    )
    heights = np.linspace(1.4616, 171, 10**4)
    level = np.interp(special.gammaln(x), special.gammaln(heights), heights)
    h = points.mix(
        points.between(1 / largest, largest),
        x * points.between(1e-9, 1),
        points.between(0.01, 10),
        points.beside(0.75, 1),
        abs(points.beside(1, 1.4616, 2, 34) - x),
        abs(level - x),
    )
    back = points.mix(False, False, True)
    x, h = dtype(np.where(back, x + h, x)), dtype(np.where(back, -h, h))
    return x, np.where(x + h > 0, h, -np.nextafter(x, dtype(0)))


def assert_close(results, x, h, order, in_eps, at_sum=False):
    """To polygamma of that order at x + h, less that at x unless `at_sum`."""
    info, worst = jnp.finfo(results.dtype), 0
    function = mp.loggamma if order < 0 else functools.partial(mp.psi, order)
    for result, start, step in zip(np.float64(results), np.float64(x), np.float64(h), strict=True):
        with mp.workprec(100 + int(abs(np.log2(abs(step)) - np.log2(start)))):
            true = function(mp.mpf(start) + step) - (0 if at_sum else function(start))
        size = max(abs(true), min(abs(step), 1) if order < 0 else 0)
        if size > float(info.max):
            assert abs(result) >= float(info.max) and np.sign(result) == mp.sign(true)
        elif size > float(info.tiny) * (2 if order < 1 else 1e8):
            error = float(abs(result - true) / size) / float(info.eps)
            assert error <= in_eps, (start, step)
            worst = max(worst, error)
    print(f"order {order}: {worst:.1f} eps")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("dtype", "largest"),
    [(np.float32, 1e37), (np.float64, 1e300), (np.float16, 1e3), (jnp.bfloat16, 1e30)],
)
def test_values(dtype, largest, size):
    wide = np.float64 if dtype == np.float64 else np.float32
    x, h = arguments(size, wide, largest)
    if np.dtype(dtype).itemsize == 2:
        x, h = (np.clip(y, -largest, largest).astype(dtype) for y in (x, h))
    smallest = np.min(np.float64([x, abs(h), np.float64(x) + h]), axis=0)
    usable = smallest >= np.finfo(wide).tiny
    with jax.enable_x64(dtype == np.float64):
        for order, function in enumerate((gammaln_diff, digamma_diff), -1):
            results = np.asarray(function(x, h))
            assert results.dtype == dtype
            assert_close(results[usable], x[usable], h[usable], order, 8)


def forward(function, i):
    return lambda x, h: jax.jacfwd(function, i)(x, h)


@pytest.mark.parametrize("size", [30, pytest.param(1000, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(
    ("function", "wrt"),
    [
        (gammaln_diff, (1,)),
        (digamma_diff, (0,)),
        (digamma_diff, (0, 0, 0, 0)),
        (gammaln_diff, (1, 0, 1, 1)),
        *(
            pytest.param(digamma_diff, wrt, marks=pytest.mark.exhaustive)
            for wrt in [(1,), (0, 0), (0, 1), (0, 0, 0), (1, 1, 1, 1), (0,) * 6]
        ),
    ],
)
def test_derivatives_in_both_modes(function, wrt, dtype, size):
    order = len(wrt) - (function is gammaln_diff)
    x, h = arguments(size, dtype, 1e9)
    with jax.enable_x64(dtype == np.float64):
        modes = [functools.reduce(mode, wrt, function) for mode in (jax.grad, forward)]
        results = jax.jit(lambda *xs: [jax.vmap(mode)(*xs) for mode in modes])(x, h)
    for result in results:
        assert_close(np.asarray(result), x, h, order, 32, at_sum=1 in wrt)


def test_digits_that_subtraction_loses():
    assert_allclose(
        digamma_diff(np.float32([4e6, 1e7]), np.float32([0.5, 8])), [1.25e-7, 8e-7], 1e-6
    )


def test_edges():
    inf, nan, most = np.inf, np.nan, np.finfo(np.float32).max
    x, h, log_gamma, psi = np.float32(
        [
            *((x, h, nan, nan) for x, h in [(0, 1), (-0.5, 2), (1, -1), (nan, 1), (1, nan)]),
            (3, 0, 0, 0),
            (inf, 0, 0, 0),
            (inf, -1, -inf, 0),
            (1, inf, inf, inf),
            (most, most, inf, np.log(2)),
            (1e6, 1e-31, 1.381551e-30, 1.0000005e-37),
            (1.2e-38, 1, -87.31591, 8.333333e37),
        ]
    ).T
    assert_allclose(gammaln_diff(x, h), log_gamma, 1e-6)
    assert_allclose(digamma_diff(x, h), psi, 1e-6)


def test_input_in_any_form():
    expected = digamma_diff(np.float32(5e9), np.float32(1))
    for x, h in [(5 * 10**9, 1), (np.array(5 * 10**9), True), (5e9, np.int8(1))]:
        assert_allclose(digamma_diff(x, h), expected, 1e-6)
    with pytest.raises(TypeError, match="digamma_diff needs an array or a scalar for x"):
        digamma_diff([1.0], 1)
    with pytest.raises(TypeError, match="gammaln_diff needs real numbers for h"):
        gammaln_diff(1, 1j)
    with pytest.raises(ValueError, match=r"cannot broadcast x of shape \(2,\) against h"):
        gammaln_diff(np.ones(2), np.ones(3))


def test_scan_keeps_the_derivative_rules():
    """Before JAX 0.12, it would drop a custom_jvp and differentiate the body."""

    def total(a):
        return lax.map(lambda a: stats.gamma.logpdf(1e6, a) + gammaln_diff(a, 1.0), a).sum()

    def squared(a):
        return (jax.value_and_grad(total)(a)[0] ** 2) / 2

    a = np.float32([1e6])
    value, hessian, again = jax.jit(
        lambda a: (total(a), jax.hessian(total)(a), jax.grad(squared)(a))
    )(a)
    assert_allclose(hessian, [[-special.polygamma(1, 1e6) - 1e-12]], 3e-7)
    assert_allclose(again, [value * 1.5e-6], 1e-6)


def scores(x, h):
    return jax.value_and_grad(lambda h: digamma_diff(x, h).sum())(h)[1], digamma_diff(x, h)


X, H = np.float32(np.arange(1, 13).reshape(4, 3)), np.float32([[0.5, 1, 2]])


def assert_scores(results, x=X):
    assert_allclose(results[0], special.polygamma(1, x + H).sum(0, keepdims=True), 1e-5)
    assert_allclose(results[1], special.digamma(np.float64(x + H)) - special.digamma(x), 1e-5)


def test_flags_and_checks():
    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
        jax.debug_nans(True),
        jax.disable_jit(),
    ):
        assert_scores(scores(X, H))
    error, _ = jax.jit(checkify.checkify(digamma_diff, checkify.float_checks))(X, H)
    assert error.get() is None


def test_vmap_over_any_axes():
    mapped = jax.vmap(jax.vmap(digamma_diff, (None, 0)), (1, None))(X, H[0])
    assert_allclose(
        mapped, special.digamma(X.T[:, None] + H.T) - special.digamma(X.T[:, None]), 1e-5
    )


def test_meshes():
    devices = np.array(jax.devices("cpu"))
    mesh = Mesh(devices, ("a",), axis_types=(AxisType.Explicit,))
    x, h = jax.device_put((X, H), (NamedSharding(mesh, jax.P("a")), NamedSharding(mesh, jax.P())))
    manual = jax.shard_map(digamma_diff, mesh=mesh, out_specs=jax.P("a"))
    with jax.set_mesh(mesh):
        results = jax.jit(scores)(x, h)
        assert results[1].sharding.is_equivalent_to(x.sharding, 2)
        assert_scores(results)
        assert_scores((jax.jit(jax.grad(lambda h, x: manual(x, h).sum()))(h, x), results[1]))


def test_export_for_every_platform_with_symbolic_rows():
    def both(x, h):
        return scores(x, h), gammaln_diff(x, h)

    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), np.float32)
    with jax.enable_x64(True):
        platforms = ["cpu", "cuda", "rocm", "tpu"]
        exported = jax.export.export(jax.jit(both), platforms=platforms)(rows, H)
        results, log_gamma = exported.call(X[:2], H)
    assert "f64" not in exported.mlir_module()
    assert_scores(results, X[:2])
    assert_array_equal(np.round(np.exp(log_gamma[:, 1])), X[:2, 1])
