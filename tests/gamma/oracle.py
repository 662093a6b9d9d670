"""The textbook densities in mpmath, points at which to try them, and the promised bounds."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import mpmath as mp
import numpy as np
from mpmath import log, log1p

# In float32 and in float64, the arguments from which Stirling's series needs no recurrence.
SWITCHES = (4, 8)
# For values, gradients and Hessians: the error in eps, and the ULPs by which arguments may move.
BOUNDS = [(64, 2), (64, 2), (256, 8)]


@functools.lru_cache(maxsize=4096)
def _gammaln(x, precision):
    return mp.loggamma(x)


def gammaln(x):
    return _gammaln(x, mp.mp.prec)


def poisson(k, mu):
    return k * log(mu) - mu - gammaln(k + 1)


def choose(n, k):
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def betaln(*a):
    return sum(map(gammaln, a)) - gammaln(sum(a))


def binom(k, n, p):
    return choose(n, k) + k * log(p) + (n - k) * log1p(-p)


def nbinom(k, n, p):
    return choose(n + k - 1, k) + n * log(p) + k * log1p(-p)


def betabinom(k, n, a, b):
    return choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b)


def gamma(x, a, scale):
    return (a - 1) * log(x) - x / scale - a * log(scale) - gammaln(a)


def beta(x, a, b, scale=1):
    return (a - 1) * log(x / scale) + (b - 1) * log1p(-x / scale) - betaln(a, b) - log(scale)


def t(x, df, scale):
    kernel = (df + 1) / 2 * log1p((x / scale) ** 2 / df)
    return -betaln(df / 2, mp.mpf(0.5)) - log(df) / 2 - log(scale) - kernel


def arrangements(*k):
    return gammaln(sum(k) + 1) - sum(gammaln(x + 1) for x in k)


def multinomial(*kp):
    return arrangements(*kp[:3]) + sum(k * log(p) for k, p in zip(kp[:3], kp[3:], strict=True))


def dirichlet(*xa):
    return sum((a - 1) * log(x) for x, a in zip(xa[:3], xa[3:], strict=True)) - betaln(*xa[3:])


def dirichlet_multinomial(*ka):
    k, a = ka[:3], ka[3:]
    return arrangements(*k) + betaln(*map(mp.fadd, k, a)) - betaln(*a)


class Points:
    """Seeded parameters from 1e-6 to 1e9, and values at the mode, in both tails and at switches."""

    def __init__(self, size):
        self.size, self.rng = size, np.random.default_rng(0)

    def mix(self, *options):
        return np.choose(self.rng.integers(len(options), size=self.size), options)

    def between(self, low, high):
        return np.exp(self.rng.uniform(math.log(low), math.log(high), self.size))

    def beside(self, *values):
        return self.mix(*values) * (1 + self.mix(-1, 1) * self.between(1e-7, 0.03))

    def parameter(self):
        wide = [self.between(1e-6, 1e9) for _ in range(3)]
        return self.mix(*wide, self.between(0.1, 30), self.beside(*SWITCHES))

    def trials(self):
        return self.count(self.mix(self.between(1, 1e9), self.between(1, 30)))

    def chance(self):
        small = self.between(1e-6, 0.5)
        return self.mix(small, 1 - small, self.rng.uniform(0.01, 0.99, self.size))

    def around(self, mean, variance):
        """A deviance changes its method at half its mean, and at twice."""
        steps = self.rng.normal(size=self.size) * np.sqrt(variance)
        far = mean * self.between(1e-3, 1e3), self.parameter()
        near = mean, abs(mean + steps), abs(mean + 5 * steps), mean * self.beside(0.5, 2)
        return self.mix(*near, *far)

    def count(self, x, most=10**9):
        return np.int32(np.clip(np.round(x), 0, most))

    def successes(self, n, p, spread=1):
        variance = n * p * (1 - p) * spread
        k, m = (self.count(self.around(n * chance, variance), n) for chance in (p, 1 - p))
        return np.int32(self.mix(k, n - m))

    def poisson(self):
        mu = self.parameter()
        return self.count(self.around(mu, mu)), mu

    def binom(self):
        n, p = self.trials(), self.chance()
        return self.successes(n, p), n, p

    def nbinom(self):
        n, p = self.parameter(), self.chance()
        return self.count(self.around(n * (1 - p) / p, n * (1 - p) / p**2)), n, p

    def nbinom_by_mean(self):
        mean, c = self.parameter(), self.parameter()
        return self.count(self.around(mean, mean + mean**2 / c)), mean, c

    def betabinom(self):
        n, a, b = self.trials(), self.parameter(), self.parameter()
        return self.successes(n, a / (a + b), (a + b + n) / (a + b + 1)), n, a, b

    def gamma(self):
        a, scale = self.parameter(), self.parameter()
        return self.around(a, a) * scale, a, scale

    def beta(self):
        a, b, scale = self.parameter(), self.parameter(), self.mix(1, self.parameter())
        x, y = self.around(a, a), self.around(b, b)
        return np.clip(x / (x + y), 1e-15, 1 - 1e-6) * scale, a, b, scale

    def t(self):
        df, scale = self.parameter(), self.parameter()
        z = self.mix(self.between(1e-6, 1e9), self.between(0.1, 10), np.sqrt(df) * self.beside(1))
        return self.mix(-1, 1) * z * scale, df, scale

    def simplex(self, weights):
        return [w / sum(weights) for w in weights]

    def counts(self, p):
        n = self.trials()
        return [self.count(self.around(n * share, n * share), 7 * 10**8) for share in p]

    def multinomial(self):
        p = self.simplex([self.chance() for _ in range(3)])
        return *self.counts(p), *p

    def dirichlet(self):
        a = [self.parameter() for _ in range(3)]
        return *self.simplex([self.around(x, x) for x in a]), *a

    def dirichlet_multinomial(self):
        a = [self.parameter() for _ in range(3)]
        return *self.counts(self.simplex(a)), *a


class Density(NamedTuple):
    """Two functions of the same scalars, and where to compare them. Integers are counts."""

    ours: Callable
    true: Callable
    points: Callable


@functools.partial(jax.jit, static_argnums=(0, 1))
def derivatives(function, order, *arrays):
    """Maps each tuple of at most `order` real arguments to the derivative in them."""
    reals = tuple(i for i, x in enumerate(arrays) if x.dtype.kind == "f")
    value, gradient = jax.vmap(jax.value_and_grad(function, reals))(*arrays)
    results = {(): value} | {(i,): g for i, g in zip(reals, gradient, strict=True)}
    if order > 1:
        hessian = jax.vmap(jax.hessian(function, reals))(*arrays)
        for (m, i), (n, j) in itertools.product(enumerate(reals), repeat=2):
            results[i, j] = hessian[m][n]
    return results


def worst_errors(density, dtype, size, order):
    """For the value and each order of derivative: the error, and the two parts of its bound.

    The first is eps times the result's size, and the second is what moving each real argument by
    1 ULP would change. The size of an entry of the Hessian includes those of its two diagonal ones.
    """
    arrays = [x if x.dtype.kind == "i" else dtype(x) for x in density.points(Points(size))]
    with jax.enable_x64(dtype == np.float64):
        results = jax.device_get(derivatives(density.ours, order, *arrays))
    reals = [wrt[0] for wrt in results if len(wrt) == 1]
    info, rows = np.finfo(dtype), [[] for _ in range(order + 1)]
    with mp.workprec((order + 1) * (info.nmant + 24) + 260):
        for n, point in enumerate(zip(*arrays, strict=True)):
            ulps = {i: mp.mpf(float(np.spacing(abs(point[i])))) for i in reals}
            true = _differentiator(density.true, point, ulps)
            # One entry that overflows spoils the others, as JAX multiplies it by 0.
            if max(abs(true(*wrt)) for wrt in results) > float(info.max) * 1e-6:
                continue
            for wrt, values in results.items():
                assert values.dtype == dtype
                moved = sum(abs(true(*wrt, i)) * ulps[i] for i in reals)
                scale = abs(true(*wrt)) if wrt else max(abs(true()), 1)
                if len(wrt) == 2:
                    scale += mp.sqrt(abs(true(wrt[0], wrt[0]) * true(wrt[1], wrt[1])))
                error = abs(mp.mpf(float(values[n])) - true(*wrt))
                # The oracle's own rounding, which shows where a derivative is 0.
                floor = mp.eps * 1e40 / math.prod(ulps[i] for i in wrt) + float(info.tiny)
                rows[len(wrt)].append([error, float(info.eps) * scale + floor, moved, n, *wrt])
    return arrays, [np.array(row, float) for row in rows]


def assert_within_bounds(density, dtype, size, order, bounds=BOUNDS):
    arrays, rows = worst_errors(density, dtype, size, order)
    for row, (in_eps, in_ulps) in zip(rows, bounds, strict=False):
        assert len(np.unique(row[:, 3])) > 0.9 * size
        share = row[:, 0] / (in_eps * row[:, 1] + in_ulps * row[:, 2])
        _, _, _, n, *wrt = row[share.argmax()]
        print(f"order {len(wrt)}: {share.max():.2f} of the bound")
        assert share.max() <= 1, f"in {wrt} at {[x[int(n)] for x in arrays]}"


def _differentiator(function, point, ulps):
    """By central differences, whose steps are far below 1 ULP."""
    at = functools.cache(function)

    def derivative(args, wrt):
        if not wrt:
            return at(*args)
        i, step = wrt[0], ulps[wrt[0]] / 2**24
        up, down = ((*args[:i], args[i] + s, *args[i + 1 :]) for s in (step, -step))
        return (derivative(up, wrt[1:]) - derivative(down, wrt[1:])) / (2 * step)

    cached = functools.cache(functools.partial(derivative, tuple(mp.mpf(x.item()) for x in point)))
    return lambda *wrt: cached(tuple(sorted(wrt)))
