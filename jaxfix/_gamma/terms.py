"""The elementwise part of each log-density, with its first derivatives written out.

Differentiating a careful value would cancel again. Higher derivatives come from the slopes, by
forward mode. Counts are real numbers here, and have slopes too.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid, sigmoid

from jaxfix._gamma.differences import DIGAMMA_DIFF, digamma
from jaxfix._gamma.remainders import (
    deviance,
    digamma_half_rest,
    digamma_rest,
    digamma_rest_diff,
    factorial_rest,
    gammaln_rest,
    rising_rest,
)
from jaxfix._gamma.series import gammaln_rise
from jaxfix._jax import Formula

Lazy = Callable[[], Array]


class Slope(NamedTuple):
    """A derivative in two forms: one that does not cancel, and one whose own derivatives do not."""

    careful: Lazy
    plain: Lazy


class Term(NamedTuple):
    """It is NaN unless `valid`. Where it is not `inside`, it is `outside` and has slopes of 0."""

    valid: Array
    inside: Array
    value: Lazy
    slopes: Sequence[Lazy | Slope]
    outside: Array | float = -np.inf
    stored: Sequence[tuple[int, ...]] = ()  # Derivatives, by their `wrt`, that fuse into no user.


def _formula(varying: int) -> Callable[[Callable[..., Term]], Formula]:
    return lambda term: Formula(term.__name__, functools.partial(_derivative, term), varying)


def _derivative(describe: Callable[..., Term], wrt: tuple[int, ...], *operands: Array) -> Array:
    def part(indices: tuple[int, ...], *xs: Array) -> Array:
        if len(indices) > 1:
            i = indices[-1]
            along = lambda x: part(indices[:-1], *xs[:i], x, *xs[i + 1 :])  # noqa: E731
            return jax.jvp(along, (xs[i],), (jnp.ones_like(xs[i]),))[1]
        slope = describe(*xs).slopes[indices[0]]
        if isinstance(slope, Slope):
            return slope.careful() if len(wrt) == 1 else slope.plain()
        return slope()

    term = describe(*operands)
    inner, outer = (part(wrt, *operands), 0) if wrt else (term.value(), term.outside)
    valid = functools.reduce(jnp.logical_and, (x == x for x in operands), term.valid)
    result = jnp.where(valid, jnp.where(term.inside, inner, outer), np.nan)
    return jax.lax.optimization_barrier(result) if wrt in term.stored else result


def _over(x: Array, y: Array) -> Array:
    """x / y, where y is 0 only if x is."""
    return x / jnp.where(y == 0, 1, y)


def _finite_or_zero(x: Array) -> Array:
    """For a slope that is infinite at an edge, where a cotangent of 0 would make it NaN."""
    return jnp.where(jnp.isinf(x), 0, x)


def _positive(x: Array) -> Array:
    return (x > 0) & (x < np.inf)


def _possible(k: Array, can_occur: Array) -> Array:
    return (k == 0) | (_positive(k) & can_occur)


class _Coin(NamedTuple):
    """Two chances that sum to 1, and their logarithms. None is computed from another."""

    p: Array
    q: Array
    log_p: Array
    log_q: Array

    @classmethod
    def of_chance(cls, p: Array) -> "_Coin":
        return cls(p, 1 - p, jnp.log(p), jnp.log1p(-p))

    @classmethod
    def of_logit(cls, x: Array) -> "_Coin":
        return cls(sigmoid(x), sigmoid(-x), log_sigmoid(x), log_sigmoid(-x))

    def deviances(self, k: Array, m: Array, gap: Array) -> Array:
        """Of k heads and m tails, where `gap` is k less its mean."""
        n = k + m
        heads = deviance(k, n * self.p, gap, jnp.log(n) + self.log_p)[0]
        return heads + deviance(m, n * self.q, -gap, jnp.log(n) + self.log_q)[0]


@_formula(2)
def poisson(k: Array, mean: Array) -> Term:
    return Term(
        (mean >= 0) | (k == 0),  # NumPyro scores a count of 0 at any rate.
        _possible(k, mean > 0) & (mean < np.inf),
        lambda: -factorial_rest(k) - deviance(k, mean, k - mean, jnp.log(mean))[0],
        [
            lambda: _finite_or_zero(jnp.log(mean)) - digamma(k + 1),
            Slope(lambda: jnp.where(k == 0, -1, (k - mean) / mean), lambda: _over(k, mean) - 1),
        ],
    )


def _binomial(k: Array, m: Array, n: Array, coin: _Coin, slope: Callable[[Array], Slope]) -> Term:
    """k heads and m tails. Their sum n is passed too, so that it is rounded only once."""
    gap = jnp.where(coin.p < 0.5, k - n * coin.p, n * coin.q - m)

    def value() -> Array:
        rest = factorial_rest(n) - factorial_rest(k) - factorial_rest(m)
        return jnp.where((k == 0) | (m == 0), 0, rest) - coin.deviances(k, m, gap)

    return Term(
        (n >= 0) & (coin.p >= 0) & (coin.q >= 0),
        _possible(k, coin.log_p > -np.inf) & _possible(m, coin.log_q > -np.inf),
        value,
        [
            lambda: _finite_or_zero(coin.log_p) + DIGAMMA_DIFF(k + 1, m),
            lambda: _finite_or_zero(coin.log_q) + DIGAMMA_DIFF(m + 1, k),
            slope(gap),
        ],
    )


def _slope_in_chance(k: Array, m: Array, coin: _Coin, gap: Array) -> Slope:
    def plain() -> Array:
        return _over(k, coin.p) - _over(m, coin.q)

    return Slope(lambda: jnp.where((k == 0) | (m == 0), plain(), gap / (coin.p * coin.q)), plain)


def _slope_in_logit(k: Array, m: Array, x: Array, gap: Array) -> Slope:
    def plain() -> Array:
        # JAX differentiates a sigmoid s as s (1 - s), which is right only for the smaller chance.
        return jnp.where(x < 0, k - (k + m) * sigmoid(x), (k + m) * sigmoid(-x) - m)

    return Slope(lambda: gap, plain)


@_formula(3)
def binomial(k: Array, m: Array, p: Array, n: Array) -> Term:
    coin = _Coin.of_chance(p)
    return _binomial(k, m, n, coin, functools.partial(_slope_in_chance, k, m, coin))


@_formula(3)
def binomial_by_logit(k: Array, m: Array, x: Array, n: Array) -> Term:
    return _binomial(k, m, n, _Coin.of_logit(x), functools.partial(_slope_in_logit, k, m, x))


def _negative_binomial(k: Array, c: Array, coin: _Coin, gap: Array, slope: Slope) -> Term:
    """k heads before the c-th tail. The slope in c holds the coin fixed."""

    def careful() -> Array:
        log_mean = jnp.log(c + k) + coin.log_q
        return digamma_rest_diff(c, k) - deviance(c, (c + k) * coin.q, -gap, log_mean)[1]

    return Term(
        _positive(c) & (coin.p >= 0) & (coin.q >= 0),
        _possible(k, coin.log_p > -np.inf) & (coin.log_q > -np.inf),
        lambda: rising_rest(c, k) - coin.deviances(k, c, gap),
        [
            lambda: _finite_or_zero(coin.log_p) + digamma(c + k) - digamma(k + 1),
            Slope(careful, lambda: DIGAMMA_DIFF(c, k) + coin.log_q),
            slope,
        ],
    )


@_formula(3)
def negative_binomial(k: Array, c: Array, p: Array) -> Term:
    """`p` is the chance of what is counted, as in NumPyro."""
    coin = _Coin.of_chance(p)
    gap = k * coin.q - c * p
    return _negative_binomial(k, c, coin, gap, _slope_in_chance(k, c, coin, gap))


@_formula(3)
def negative_binomial_by_stop(k: Array, c: Array, q: Array) -> Term:
    """`q` is the chance of what ends the count, as in SciPy."""
    stop = _Coin.of_chance(q)
    coin, gap = _Coin(stop.q, q, stop.log_q, stop.log_p), k * q - c * stop.q
    term = _negative_binomial(k, c, coin, gap, _slope_in_chance(c, k, stop, -gap))
    # Fused with a sum and its gradient, the value takes an H100 twice as long.
    return term._replace(valid=term.valid & (q > 0), stored=[()])


@_formula(3)
def negative_binomial_by_logit(k: Array, c: Array, x: Array) -> Term:
    coin = _Coin.of_logit(x)
    gap = k * coin.q - c * coin.p
    return _negative_binomial(k, c, coin, gap, _slope_in_logit(k, c, x, gap))


@_formula(3)
def negative_binomial_by_rate(k: Array, c: Array, rate: Array) -> Term:
    coin = _Coin(1 / (1 + rate), 1 / (1 + 1 / rate), -jnp.log1p(rate), -jnp.log1p(1 / rate))
    gap = k * coin.q - c * coin.p
    slope = Slope(lambda: -gap / rate, lambda: (c / rate - k) * coin.p)
    return _negative_binomial(k, c, coin, gap, slope)


@_formula(3)
def negative_binomial_by_mean(k: Array, c: Array, mean: Array) -> Term:
    c = jnp.minimum(c, jnp.finfo(c.dtype).max ** 0.75)  # A Poisson, as is an infinite c.
    total = c + mean
    coin = _Coin(mean / total, c / total, *(jnp.log(x) - jnp.log(total) for x in (mean, c)))
    gap = (k - mean) * coin.q

    def in_c(k: Array) -> Array:
        log_ratio = jnp.log(c + k) - jnp.log(total)
        ratio, ratio_gap = (c + k) / total, (mean - k) / total
        return digamma_rest_diff(c, k) - deviance(jnp.ones_like(c), ratio, ratio_gap, log_ratio)[0]

    def careful() -> Array:
        # For k = 1 and a small mean the two parts cancel, so it is taken as a step from k = 0.
        return in_c(jnp.where(k == 1, 0, k)) + jnp.where(k == 1, coin.p / c, 0)

    in_mean = Slope(
        lambda: jnp.where(k == 0, -coin.q, gap / mean),
        lambda: (_over(k, mean) - 1) / (1 + mean / c),
    )
    term = _negative_binomial(k, c, coin, gap, in_mean)
    return term._replace(
        valid=(c > 0) & (mean >= 0),
        slopes=[term.slopes[0], Slope(careful, lambda: in_c(k)), in_mean],
    )


def _gamma(x: Array, a: Array, rate: Array, mean: Array, gap: Array) -> tuple[Term, Lazy]:
    """A gamma density at `mean = rate * x`, with no slopes, and log(a / mean)."""
    log_rate = jnp.log(rate)
    parts = functools.cache(lambda: deviance(a, mean, gap, jnp.log(x) + log_rate))
    term = Term(
        _positive(a) & _positive(rate),
        _positive(x) | ((x == 0) & (a == 1)),
        lambda: jnp.where(x == 0, log_rate, -gammaln_rest(a) - jnp.log(x) - parts()[0]),
        [],
        jnp.where((x == 0) & (a < 1), np.inf, -np.inf),
    )
    return term, lambda: jnp.where(x == 0, 0, parts()[1])


def _whole_gamma(x: Array, a: Array, rate: Array, mean: Array, slope: Lazy | Slope) -> Term:
    term, log_ratio = _gamma(x, a, rate, mean, a - mean)
    in_a = Slope(
        lambda: -digamma_rest(a) - log_ratio(),
        lambda: _finite_or_zero(jnp.log(x)) + jnp.log(rate) - digamma(a),
    )
    return term._replace(slopes=[lambda: _over(a - 1, x) - rate, in_a, slope])


@_formula(3)
def gamma(x: Array, a: Array, scale: Array) -> Term:
    mean = x / scale
    return _whole_gamma(x, a, 1 / scale, mean, lambda: (mean - a) / scale)


@_formula(3)
def gamma_by_rate(x: Array, a: Array, rate: Array) -> Term:
    mean = x * rate
    return _whole_gamma(x, a, rate, mean, Slope(lambda: (a - mean) / rate, lambda: a / rate - x))


def _share(x: Array, log_x: Array, a: Array, b: Array, gap: Array) -> Term:
    """One class of a Dirichlet, where the others' concentrations sum to b.

    Its slopes in x and a are those of the whole density.
    """
    total = a + b
    term, log_ratio = _gamma(x, a, total, total * x, gap)
    in_a = Slope(
        lambda: digamma_rest_diff(a, b) - log_ratio(),
        lambda: _finite_or_zero(log_x) + DIGAMMA_DIFF(a, b),
    )
    return term._replace(slopes=[lambda: _over(a - 1, x), in_a])


@_formula(2)
def dirichlet_class(x: Array, a: Array, b: Array) -> Term:
    # These two are summed along different axes, and XLA would work out the deviance for each sum.
    return _share(x, jnp.log(x), a, b, a * (1 - x) - b * x)._replace(stored=[(), (1,)])


@_formula(4)
def beta(x: Array, a: Array, b: Array, scale: Array) -> Term:
    p, q = x / scale, (scale - x) / scale
    gap = a * q - b * p
    first, second = _share(p, jnp.log(p), a, b, gap), _share(q, jnp.log1p(-p), b, a, -gap)
    is_pole = (first.outside > 0) | (second.outside > 0)

    def in_x() -> Array:
        return _over(a - 1, x) - _over(b - 1, scale - x)

    return Term(
        first.valid & second.valid & _positive(scale),
        first.inside & second.inside,
        lambda: first.value() + second.value() + gammaln_rest(a + b) - jnp.log(scale),
        [
            in_x,
            first.slopes[1],
            second.slopes[1],
            lambda: ((b - 1) * _over(x, scale - x) - a) / scale,
        ],
        jnp.where(is_pole, np.inf, -np.inf),
    )


@_formula(3)
def student_t(x: Array, df: Array, scale: Array) -> Term:
    info, one = jnp.finfo(x.dtype), jnp.ones((), x.dtype)
    z, inverse = x / scale, 1 / df
    square = z * inverse * z
    is_far = square > info.eps**-2  # Where the square may overflow.
    log_growth = jnp.log1p(jnp.where(is_far, abs(z) / jnp.sqrt(df), square))
    log_growth = jnp.where(is_far, 2 * log_growth, log_growth)
    shrink = 1 / (1 + square)

    def value() -> Array:
        a = jnp.minimum(df, info.max) / 2
        constant = gammaln_rise(a, one / 2, over_power=True) - math.log(math.tau) / 2
        kernel = jnp.where(square < info.eps, z * z * (1 + inverse), (df + 1) * log_growth)
        return constant - kernel / 2 - jnp.log(scale)

    def in_x() -> Array:
        centre, tail = (1 + inverse) * z * shrink / scale, (df + 1) / (x + df * scale / z)
        return -jnp.where(square < 1, centre, tail)

    def in_df() -> Array:
        share = square * shrink
        centre = share * inverse - deviance(one, shrink, share, -log_growth)[0]
        kernel = jnp.where(square < 1, centre, (1 + inverse) * (1 - shrink) - log_growth)
        return (digamma_half_rest(df / 2) + kernel) / 2

    return Term(
        (df > 0) & _positive(scale),
        abs(z) < np.inf,
        value,
        [
            in_x,
            in_df,
            lambda: jnp.where(is_far, df, (z - 1) * (z + 1) * shrink) / scale,
        ],
    )


def _multinomial_class(k: Array, p: Array, log_p: Array, n: Array, slope: Lazy) -> Term:
    """A Poisson count of mean n p, with the slope in k of the whole density."""
    return Term(
        p >= 0,
        _possible(k, log_p > -np.inf),
        lambda: -factorial_rest(k) - deviance(k, n * p, k - n * p, jnp.log(n) + log_p)[0],
        [lambda: _finite_or_zero(log_p) + digamma(n + 1) - digamma(k + 1), slope],
    )


@_formula(2)
def multinomial_class(k: Array, p: Array, n: Array) -> Term:
    return _multinomial_class(k, p, jnp.log(p), n, lambda: _over(k, p))


@_formula(2)
def multinomial_class_by_log(k: Array, log_p: Array, n: Array) -> Term:
    p = jnp.exp(log_p)
    return _multinomial_class(k, p, log_p, n, lambda: k - n * p)


@_formula(2)
def urn_class(k: Array, a: Array, m: Array, b: Array) -> Term:
    """One class of a Dirichlet-multinomial, where the others' counts sum to m and their a to b.

    Its slopes in k and a are those of the whole density.
    """
    n, s = k + m, a + b
    share, gap = (a + k) / (s + n), (k * b - a * m) / (s + n)
    log_share = jnp.log(a + k) - jnp.log(s + n)
    prior = functools.cache(lambda: deviance(a, s * share, -gap, jnp.log(s) + log_share))

    def value() -> Array:
        counted = deviance(k, n * share, gap, jnp.log(n) + log_share)[0]
        return rising_rest(a, k) - counted - prior()[0]

    # Four digammas pair up in two ways. The shorter steps cancel less.
    short, long = jnp.where(k < b, k, b), jnp.where(k < b, b, k)

    def careful() -> Array:
        return digamma_rest_diff(a, short) - digamma_rest_diff(a + long, short + m) - prior()[1]

    def plain() -> Array:
        direct = DIGAMMA_DIFF(a, short) - DIGAMMA_DIFF(a + long, short + m)
        return jnp.where(a < long + m, direct, careful())

    return Term(
        _positive(a) & (b >= 0),
        (k >= 0) & (m >= 0) & (n < np.inf),
        value,
        [lambda: DIGAMMA_DIFF(k + 1, m) - DIGAMMA_DIFF(a + k, b + m), Slope(careful, plain)],
    )


def _normaliser(name: str, value: Callable[..., Array]) -> Formula:
    """A row's own part of a density. The slopes of its classes cover it."""
    return Formula(name, lambda _, *operands: value(*operands), 0)


multinomial_row = _normaliser("multinomial_row", factorial_rest)
dirichlet_row = _normaliser("dirichlet_row", gammaln_rest)
urn_row = _normaliser("urn_row", lambda s, n: jnp.where(n > 0, -rising_rest(s, n), 0))
