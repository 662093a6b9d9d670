"""Each density of jaxfix.stats beside its oracle, as a function of scalars."""

import jax.numpy as jnp

from jaxfix import stats
from tests.gamma import oracle
from tests.gamma.oracle import Density, Points


def in_threes(function):
    return lambda *args: function(jnp.stack(args[:3]), jnp.stack(args[3:]))


def scaled(logpdf):
    return lambda *args: logpdf(*args[:-1], scale=args[-1])


def chi2_points(points):
    x, a, scale = points.gamma()
    return x, 2 * a, scale / 2


STATS = {
    "poisson": Density(stats.poisson.logpmf, oracle.poisson, Points.poisson),
    "binom": Density(stats.binom.logpmf, oracle.binom, Points.binom),
    "nbinom": Density(stats.nbinom.logpmf, oracle.nbinom, Points.nbinom),
    "betabinom": Density(stats.betabinom.logpmf, oracle.betabinom, Points.betabinom),
    "gamma": Density(scaled(stats.gamma.logpdf), oracle.gamma, Points.gamma),
    "chi2": Density(
        scaled(stats.chi2.logpdf), lambda x, df, s: oracle.gamma(x, df / 2, 2 * s), chi2_points
    ),
    "beta": Density(scaled(stats.beta.logpdf), oracle.beta, Points.beta),
    "t": Density(scaled(stats.t.logpdf), oracle.t, Points.t),
    "multinomial": Density(
        in_threes(lambda k, p: stats.multinomial.logpmf(k, k.sum(), p)),
        oracle.multinomial,
        Points.multinomial,
    ),
    "dirichlet": Density(in_threes(stats.dirichlet.logpdf), oracle.dirichlet, Points.dirichlet),
    "dirichlet_multinomial": Density(
        in_threes(lambda k, a: stats.dirichlet_multinomial.logpmf(k, a, k.sum())),
        oracle.dirichlet_multinomial,
        Points.dirichlet_multinomial,
    ),
}
