"""jaxfix.numpyro: NumPyro's parameters against mpmath, and its classes against NumPyro's."""

import functools
import importlib

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.gamma import oracle
from tests.gamma.oracle import Density, Points, assert_within_bounds
from tests.helpers import assert_distributed, key

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("device")]


def ours():
    return importlib.import_module("jaxfix.numpyro")


def log_prob(name, *keywords):
    def function(value, *args):
        parameters = dict(zip(keywords, args, strict=True))
        return getattr(ours(), name)(**parameters, validate_args=False).log_prob(value)

    return function


def with_last(points, change):
    def changed(self):
        *others, last = points(self)
        return *others, change(last)

    return changed


def logit(p):
    # Near a logit of 0, the chance's own rounding is worth many ULPs of the logit.
    x = np.log(p / (1 - p))
    return np.where(abs(x) < 1, 30 * np.sign(x), x)


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


DENSITIES = {
    "BinomialLogits": Density(
        log_prob("Binomial", "total_count", "logits"),
        lambda k, n, x: oracle.binom(k, n, sigmoid(x)),
        with_last(Points.binom, logit),
    ),
    "NegativeBinomialProbs": Density(
        log_prob("NegativeBinomial", "total_count", "probs"),
        lambda k, n, p: oracle.nbinom(k, n, 1 - p),
        with_last(Points.nbinom, lambda p: 1 - p),
    ),
    "NegativeBinomialLogits": Density(
        log_prob("NegativeBinomial", "total_count", "logits"),
        lambda k, n, x: oracle.nbinom(k, n, sigmoid(-x)),
        with_last(Points.nbinom, lambda p: -logit(p)),
    ),
    "GammaPoisson": Density(
        log_prob("GammaPoisson", "concentration", "rate"),
        lambda k, n, rate: oracle.nbinom(k, n, rate / (1 + rate)),
        with_last(Points.nbinom, lambda p: p / (1 - p)),
    ),
    "NegativeBinomial2": Density(
        log_prob("NegativeBinomial2", "mean", "concentration"),
        lambda k, mean, c: oracle.nbinom(k, c, c / (c + mean)),
        Points.nbinom_by_mean,
    ),
    "Gamma": Density(
        log_prob("Gamma", "concentration", "rate"),
        lambda x, a, rate: oracle.gamma(x, a, 1 / rate),
        with_last(Points.gamma, np.reciprocal),
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
@pytest.mark.parametrize(("size", "order"), [(500, 1), (100, 2)], ids=["gradients", "hessians"])
def test_numpyros_own_parameters(size, order, name):
    assert_within_bounds(DENSITIES[name], np.float32, size, order)


def test_digits_that_subtraction_loses():
    dist = ours()
    for log_density, at, value, slope, tolerance in [
        (lambda a: dist.Gamma(a, a).log_prob(1.0), 1e6, 5.9888, 5.0e-7, 1e-4),
        (lambda c: dist.NegativeBinomial2(20.0, c).log_prob(23), 1e5, -2.7049, 7.0e-10, 1e-3),
        (lambda df: dist.StudentT(df).log_prob(0.5), 1e4, -1.04397, 3.5936e-9, 1e-4),
        (
            lambda c: dist.BetaBinomial(c / 4, 3 * c / 4, 40).log_prob(12),
            1e5,
            -2.2471,
            1.2e-9,
            0.02,
        ),
    ]:
        results = jax.jit(jax.value_and_grad(log_density))(at)
        assert_allclose(results[0], value, 1e-4)
        assert_allclose(results[1], slope, tolerance)


P, COUNTS = np.array([0.2, 0.3, 0.5]), np.array([[1, 0, 4], [2, 2, 1]])
EXAMPLES = [
    ("Poisson", (4 * P,), COUNTS),
    ("Binomial", (5, P), COUNTS),
    ("Binomial", (5, None, P), COUNTS),
    ("BetaBinomial", (P, 2.0, 5), COUNTS),
    ("DirichletMultinomial", (P, 5), COUNTS),
    ("GammaPoisson", (P, 2.0), COUNTS),
    ("NegativeBinomialProbs", (2.5, P), COUNTS),
    ("NegativeBinomialLogits", (2.5, P), COUNTS),
    ("NegativeBinomial2", (P, 2.0), COUNTS),
    ("Multinomial", (5, P), COUNTS),
    ("Multinomial", (5, None, P), COUNTS),
    ("ZeroInflatedPoisson", (0.3, P), COUNTS),
    ("Gamma", (P, 2.0), P),
    ("Chi2", (P,), P),
    ("InverseGamma", (P, 2.0), P),
    ("Beta", (P, 2.0), P),
    ("BetaProportion", (P, 2.0), P),
    ("Dirichlet", (2 * P,), P),
    ("StudentT", (P, 1.0, 2.0), P),
]


@pytest.mark.parametrize(("name", "args", "value"), EXAMPLES, ids=[name for name, *_ in EXAMPLES])
def test_a_distribution_is_numpyros_with_our_density(name, args, value):
    import numpyro.distributions as theirs

    own, other = getattr(ours(), name)(*args), getattr(theirs, name)(*args)
    assert isinstance(own, type(other))
    assert "formula" in str(jax.make_jaxpr(own.log_prob)(value))
    assert "formula" not in str(jax.make_jaxpr(other.log_prob)(value))

    def score(module):
        reals = [i for i, x in enumerate(args) if isinstance(x, np.ndarray)]

        def total(x):
            changed = [x if i in reals else y for i, y in enumerate(args)]
            # As a pytree, as when it passes through scan.
            copy = jax.tree.map(lambda leaf: leaf, getattr(module, name)(*changed))
            return copy.log_prob(value).sum()

        return np.hstack(jax.jit(jax.value_and_grad(total))(args[reals[0]]))

    assert_allclose(score(ours()), score(theirs), 1e-4, 1e-4)


def test_every_other_name_is_numpyros():
    import numpyro.distributions as theirs

    assert ours().__all__ == theirs.__all__
    assert ours().Normal is theirs.Normal and ours().util is theirs.util
    assert all(
        getattr(theirs, name).__module__.startswith("numpyro")
        for name in theirs.__all__
        if isinstance(getattr(theirs, name), type)
    )


def test_edges():
    dist = ours()
    poisson = dist.Poisson(3.0).log_prob(np.arange(3))
    unchecked = functools.partial(dist.NegativeBinomial2, validate_args=False)
    assert_allclose(unchecked(3.0, np.inf).log_prob(np.arange(3)), poisson, 1e-5)
    in_mean = jax.grad(lambda mean: unchecked(mean, 2.0).log_prob(0))
    assert in_mean(0.0) == -1
    assert_allclose(dist.Binomial(5, logits=-200.0).log_prob(np.array([0, 5])), [0, -1000], 1e-6)
    assert dist.Binomial(10**7, 1.0).log_prob(10**7) == 0
    assert -np.inf < dist.Binomial(5, 1.0).log_prob(4) < -10


def test_rounding_of_a_simplex_adds_no_noise():
    k = np.array([2, 3, 5]) * 10**6
    logits = np.log(P) + np.linspace(0, 1, 50)[:, None]
    with mp.workprec(100):
        expected = float(oracle.multinomial(*map(mp.mpf, [*k.tolist(), "0.2", "0.3", "0.5"])))
    for options in ({"logits": logits}, {"probs": jax.nn.softmax(logits)}):
        assert_allclose(ours().Multinomial(10**7, **options).log_prob(k), expected, 1e-5)


def test_predicts_with_our_samplers():
    import numpyro

    dist, p = ours(), np.array([[0.1, 0, 0.9], [0.5, 0.3, 0.2]])

    def model(total):
        row = numpyro.sample("row", dist.Categorical(jnp.array([0.25, 0.75])))
        numpyro.sample("even", dist.Categorical(logits=jnp.zeros(200, jnp.bfloat16)))
        with numpyro.plate("repeats", 4):
            numpyro.sample("counts", dist.Multinomial(total, jnp.asarray(p)[row]))

    drawn = jax.jit(numpyro.infer.Predictive(model, num_samples=4000))(key(), 10**9)
    assert_distributed(drawn["row"], [1, 3])
    assert_distributed(drawn["even"], np.ones(200))
    assert_array_equal(drawn["counts"].sum(axis=-1), np.full((4000, 4), 10**9))
    assert_allclose(drawn["counts"] / 1e9, p[drawn["row"]][:, None].repeat(4, 1), atol=1e-4)
    assert len(np.unique(drawn["counts"][0, :, 0])) == 4
