"""jaxfix.stats against mpmath, and its edge cases against SciPy's."""

import itertools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from jaxfix import stats
from tests.gamma.densities import STATS
from tests.gamma.oracle import assert_within_bounds, derivatives

pytestmark = pytest.mark.usefixtures("device")
exhaustive = pytest.mark.exhaustive

SIZE = 64  # The quick tests all use this many points, so that a density compiles once.


@pytest.mark.parametrize("name", STATS)
def test_values_and_gradients(name):
    assert_within_bounds(STATS[name], np.float32, SIZE, 1)


@exhaustive
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", STATS)
@pytest.mark.parametrize(("size", "order"), [(2000, 1), (200, 2)], ids=["gradients", "hessians"])
def test_many_points(size, order, name, dtype):
    assert_within_bounds(STATS[name], dtype, size, order)


@exhaustive
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "wrt", "free"),
    [("gamma", 1, 0), ("beta", 1, 0), ("t", 1, 0), ("nbinom", 1, 2), ("betabinom", 2, 3)],
)
def test_beside_the_zeros_of_a_slope(name, wrt, free, dtype):
    """Random points miss them, and there the bound leaves almost nothing for rounding."""

    def at_zeros(points):
        arrays = [x if x.dtype.kind == "i" else dtype(x) for x in STATS[name].points(points)]
        most = {"beta": arrays[-1], "t": 1e3 * arrays[-1], "nbinom": 1}.get(name, 1e9)
        low, high = np.full(points.size, 1e-6), np.ones(points.size) * most * (1 - 1e-6)
        for _ in range(60):
            arrays[free] = dtype(middle := np.sqrt(low * high))
            with jax.enable_x64(dtype == np.float64):
                slope = np.asarray(derivatives(STATS[name].ours, 1, *arrays)[(wrt,)])
            is_past = (slope > 0) != (name == "t")
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        return arrays

    assert_within_bounds(STATS[name]._replace(points=at_zeros), dtype, 300, 1, [(64, 2), (64, 4)])


def test_a_hessian():
    assert_within_bounds(STATS["nbinom"], np.float32, 24, 2)


def at(name, *points):
    """The value and gradient at each point, whose Python integers are counts."""
    columns = zip(*points, strict=True)
    arrays = [np.array(x, np.int32 if type(x[0]) is int else np.float32) for x in columns]
    results = derivatives(STATS[name].ours, 1, *(np.resize(x, SIZE) for x in arrays))
    return np.array(list(results.values()))[:, : len(points)]


def test_digits_that_subtraction_loses():
    assert_allclose(at("poisson", (10**5, 1e5), (10**7, 1e7))[0], [-6.675402, -8.977986], 1e-6)
    assert_allclose(at("binom", (5 * 10**6, 10**7, 0.5))[0], -8.284839, 1e-6)
    value, _, in_a, in_scale = at("gamma", (2.0**20, 2.0**20, 1.0))
    assert_allclose([value[0], in_a[0], in_scale[0]], [-7.850410, 2.0**-21, 0], 1e-6)
    assert_allclose(at("t", (0.5, 1e4, 1.0))[[0, 2], 0], [-1.043974, 3.5936e-9], 1e-4)
    _, in_a, in_b = at("betabinom", (12, 40, 1e5 / 4, 3e5 / 4))
    assert_allclose(in_a / 4 + 3 * in_b / 4, 1.2e-9, 0.02)


COUNTS, CHANCES = [-1, 0, 1, 3, 4], [0.0, 0.3, 1.0, -0.1, 1.1, nan]
SHAPES = [0.5, 1.0, 3.0, -1.0]
EDGES = {
    "poisson": (COUNTS, [0.0, 1e-37, 2.0, -1.0, nan]),
    "binom": (COUNTS, [0, 3, -1], CHANCES),
    "nbinom": (COUNTS, [0.5, 2.0, 0.0, nan], CHANCES),
    "betabinom": (COUNTS, [0, 3, -1], [0.5, 0.0, nan], [2.0, -1.0]),
    "gamma": ([-1.0, 0.0, 2e-38, 1.0, nan], [*SHAPES, 0.0], [1e3, 0.0, -1.0]),
    "chi2": ([-1.0, 0.0, 1.0], [1.0, 2.0, 3.0, 0.0, nan], [1.0]),
    "beta": ([-1.0, 0.0, 1.0, 2.0, 3.0, nan], SHAPES, SHAPES, [2.0, 0.0]),
    "t": ([0.0, 2.0, -1e15, inf, nan], [1e-9, 3.0, 1e30, inf, 0.0, nan], [0.5, -1.0]),
}


@pytest.mark.parametrize("name", EDGES)
def test_edges_are_scipys_and_have_gradients(name):
    points = list(itertools.product(*EDGES[name]))
    *args, last = np.array(points).T
    theirs = getattr(scipy.stats, name)
    with np.errstate(all="ignore"):
        is_discrete = hasattr(theirs, "logpmf")
        expected = theirs.logpmf(*args, last) if is_discrete else theirs.logpdf(*args, scale=last)
    results = np.hstack([at(name, *points[i : i + SIZE]) for i in range(0, len(points), SIZE)])
    assert_allclose(results[0], expected, 1e-5, 1e-5)
    assert not np.isnan(results[:, ~np.isnan(expected)]).any()
    assert_array_equal(results[1:, expected == -inf], 0)
    with jax.debug_nans(True):
        at(name, *list(itertools.compress(points, ~np.isnan(expected)))[:SIZE])


def test_slopes_at_edges_are_their_limits():
    assert_array_equal(at("poisson", (0, 0.0))[1], -1)
    assert_array_equal(at("binom", (0, 3, 0.0), (3, 3, 1.0))[1], [-3, 3])
    assert_array_equal(at("nbinom", (0, 2.0, 1.0))[1:, 0], [0, 2])
    assert_allclose(at("gamma", (0.0, 1.0, 2.0))[[1, 3], 0], [-0.5, -0.5])
    assert_allclose(at("beta", (0.0, 1.0, 4.0, 1.0))[[1, 3], 0], [-3, 0.25], 1e-6)
    assert_allclose(
        at("t", (2.0, inf, 1.0), (1e30, 3.0, 1.0))[1:].T, [[-2, 0, 3], [-4e-30, -67.7, 3]], 0.01
    )


@pytest.mark.parametrize(
    ("name", "points", "expected"),
    [
        (
            "multinomial",
            [(0, 2, 0, 0.0, 1.0, 0.0), (0, 0, 0, 0.5, 0.5, 0.0), (1, 1, 0, 0.0, 0.5, 0.5),
             (-1, 2, 0, 0.5, 0.5, 0.0), (1, 1, 0, 0.5, 0.25, 0.0), (1, 1, 0, 0.5, nan, 0.0)],
            [0, 0, -inf, -inf, np.log(0.25), nan],
        ),
        (
            "dirichlet",
            [(0.0, 0.5, 0.5, 1.0, 1.0, 1.0), (0.0, 0.5, 0.5, 2.0, 1.0, 1.0),
             (0.5, 0.5, 0.5, 1.0, 1.0, 1.0), (-0.5, 1.0, 0.5, 1.0, 1.0, 1.0),
             (0.25, 0.25, 0.5, 0.0, 1.0, 1.0), (nan, 0.5, 0.5, 1.0, 1.0, 1.0)],
            [np.log(2), -inf, -inf, -inf, nan, nan],
        ),
        (
            "dirichlet_multinomial",
            [(0, 0, 0, 1.0, 2.0, 3.0), (0, 0, 1, 1.0, 2.0, 3.0), (-1, 2, 0, 1.0, 2.0, 3.0),
             (1, 0, 0, 0.0, 2.0, 3.0)],
            [0, np.log(0.5), -inf, nan],
        ),
    ],
)  # fmt: skip
def test_edges_of_rows(name, points, expected):
    results = at(name, *points)
    assert_allclose(results[0], expected, 1e-5, 1e-5)
    assert not np.isnan(results[:, ~np.isnan(expected)]).any()


def test_counts_as_floats_with_an_offset():
    k = np.float32([1.5, 2, 3.5, 9.5, nan])
    value, in_k = jax.jit(
        jax.vmap(jax.value_and_grad(lambda k: stats.binom.logpmf(k, 5, 0.3, 0.5)))
    )(k)
    assert_allclose(value, scipy.stats.binom.logpmf(k, 5, 0.3, 0.5), 1e-5)
    assert_allclose(in_k, [0.2360355, 0, -1.1806312, 0, nan], 1e-5)


def test_unsigned_and_wide_counts_are_exact():
    n = np.uint32(4 * 10**9)
    assert_allclose(stats.binom.logpmf(n + np.uint32([0, 1]), n, 1.0), [0, -inf])
    assert_allclose(stats.poisson.logpmf(np.array(2**33), 2.0**33), -12.355867, 1e-6)
    assert_allclose(stats.binom.logpmf(1e9 - 1, 1e9, 1.0), -inf)


def test_shapes_and_dtypes_are_jaxs():
    half, counts = jnp.ones((2, 3), jnp.bfloat16), np.ones((2, 3), np.int32)
    for name, args in [
        ("poisson.logpmf", (counts, 2.0)),
        ("t.logpdf", (half, 3, np.ones(3, np.int32))),
        ("multinomial.logpmf", (counts, 3, half[0])),
        ("dirichlet.logpdf", (half, np.ones(3, np.float32))),
    ]:
        family, method = name.split(".")
        ours, theirs = (
            jax.eval_shape(getattr(getattr(module, family), method), *args)
            for module in (stats, jax.scipy.stats)
        )
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name


@exhaustive
def test_rows_broadcast_and_must_have_their_total():
    x, alpha = np.array([[1, 2, 0], [3, 0, 1]]), np.array([0.2, 0.3, 0.5])
    expected = scipy.stats.dirichlet_multinomial.logpmf(x[0], alpha, 3), -inf
    assert_allclose(stats.dirichlet_multinomial.logpmf(x, alpha, 3), expected, 1e-5)
    expected = scipy.stats.multinomial.logpmf(x, 3, alpha)
    assert_allclose(stats.multinomial.logpmf(x, 3, alpha), expected, 1e-5)
    short = np.array([[0.1, 0.5], [0.3, 0.2]])
    assert_allclose(
        stats.dirichlet.logpdf(short, alpha), scipy.stats.dirichlet.logpdf(short, alpha), 1e-5
    )


def test_bad_input():
    with pytest.raises(ValueError, match="x and n of integer type"):
        stats.multinomial.logpmf(np.ones(2), 2, np.ones(2))
    with pytest.raises(ValueError, match=r"alpha of shape \(4,\) and x of shape \(2,\)"):
        stats.dirichlet.logpdf(np.ones(2), np.ones(4))
    with pytest.raises(ValueError, match=r"dirichlet_multinomial\.logpmf cannot broadcast"):
        stats.dirichlet_multinomial.logpmf(np.ones(2), np.ones(3), 2)
    with pytest.raises(TypeError, match=r"t\.logpdf needs an array or a scalar for df"):
        stats.t.logpdf(0.0, None)


@pytest.mark.peers
def test_importing_jaxfix_does_not_load_numpyro():
    program = "import sys, jaxfix; jaxfix.stats.t; assert 'numpyro' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
