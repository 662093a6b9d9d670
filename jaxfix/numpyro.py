"""`numpyro.distributions`, with jaxfix's densities and samplers: `import jaxfix.numpyro as dist`.

Each class here is a subclass of NumPyro's of the same name, and every other name is NumPyro's own.
Nothing in NumPyro is patched. Logits and `NegativeBinomial2`'s mean are used as given, and never
pass through a rounded probability. A simplex whose sum is within 16 eps of 1 counts as exact.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as _theirs
from jax import Array
from numpyro.distributions import *  # noqa: F403
from numpyro.distributions.batch_util import vmap_over
from numpyro.distributions.util import assert_one_of, promote_shapes, validate_sample

import jaxfix
from jaxfix._gamma import rows, terms
from jaxfix._gamma.operands import Floats, unwrapped

__all__ = list(_theirs.__all__)

_Shape = tuple[int, ...]


def __getattr__(name: str) -> Any:
    """NumPyro's submodules, such as `util`, which its `__all__` leaves out."""
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_theirs, name)


def _log_prob(density: Callable[..., Array], *names: str) -> Callable[..., Array]:
    """A method that calls `density(floats, value, *attributes)`."""

    @functools.partial(jax.jit, inline=True)
    def compiled(*operands: Any) -> Array:
        floats = Floats("log_prob", **dict(zip(("value", *names), operands, strict=True)))
        return floats.narrow(density(floats, *operands))

    def log_prob(self: Any, value: Any) -> Array:
        operands = {"value": value} | {name: getattr(self, name) for name in names}
        return compiled(*(unwrapped("log_prob", name, x) for name, x in operands.items()))

    return validate_sample(log_prob)


def _of_floats(term: Callable[..., Array]) -> Callable[..., Array]:
    return lambda floats, *operands: term(*floats.widen(*operands))


def _excess(p: Array) -> Array:
    """A simplex that is off by rounding alone counts as exact. That noise would stall a sampler."""
    excess = rows.excess(p)
    return jnp.where(abs(excess) < 16 * jnp.finfo(p.dtype).eps, 0, excess)


def _binomial(floats: Floats, k: Any, n: Any, p: Any) -> Array:
    m, (k, n, p) = floats.less(n, k), floats.widen(k, n, p)
    # As in NumPyro, a chance that has rounded to 0 or 1 rules nothing out.
    info = jnp.finfo(p.dtype)
    p = jnp.where((p == 0) & (k > 0), info.tiny, jnp.where((p == 1) & (m > 0), 1 - info.eps, p))
    return terms.binomial(k, m, p, n)


def _binomial_by_logit(floats: Floats, k: Any, n: Any, x: Any) -> Array:
    return terms.binomial_by_logit(*floats.widen(k, floats.less(n, k), x, n))


def _beta_binomial(floats: Floats, k: Any, n: Any, a: Any, b: Any) -> Array:
    return rows.beta_binomial(*floats.widen(k, floats.less(n, k), a, b))


class Poisson(_theirs.Poisson):
    log_prob = _log_prob(_of_floats(terms.poisson), "rate")


class BinomialProbs(_theirs.BinomialProbs):
    log_prob = _log_prob(_binomial, "total_count", "probs")


class BinomialLogits(_theirs.BinomialLogits):
    log_prob = _log_prob(_binomial_by_logit, "total_count", "logits")


class BetaBinomial(_theirs.BetaBinomial):
    log_prob = _log_prob(_beta_binomial, "total_count", "concentration1", "concentration0")


class DirichletMultinomial(_theirs.DirichletMultinomial):
    log_prob = _log_prob(rows.dirichlet_multinomial, "concentration")


class GammaPoisson(_theirs.GammaPoisson):
    log_prob = _log_prob(_of_floats(terms.negative_binomial_by_rate), "concentration", "rate")


class NegativeBinomialProbs(_theirs.NegativeBinomialProbs, GammaPoisson):
    log_prob = _log_prob(_of_floats(terms.negative_binomial), "total_count", "probs")


class NegativeBinomialLogits(_theirs.NegativeBinomialLogits, GammaPoisson):
    log_prob = _log_prob(_of_floats(terms.negative_binomial_by_logit), "total_count", "logits")


class NegativeBinomial2(_theirs.NegativeBinomial2, GammaPoisson):
    # NumPyro keeps only the rate, and a gradient that passes through it cancels.
    pytree_data_fields = ("_mean",)
    log_prob = _log_prob(_of_floats(terms.negative_binomial_by_mean), "concentration", "_mean")

    def __init__(self, mean: Any, concentration: Any, *, validate_args: bool | None = None) -> None:
        self._mean, _ = promote_shapes(mean, concentration)
        super().__init__(mean, concentration, validate_args=validate_args)


@vmap_over.register
def _axes_with_mean(d: NegativeBinomial2, mean: Any = None, concentration: Any = None) -> Any:
    axes = vmap_over.dispatch(_theirs.NegativeBinomial2)(d, mean=mean, concentration=concentration)
    axes._mean = mean
    return axes


class Gamma(_theirs.Gamma):
    log_prob = _log_prob(_of_floats(terms.gamma_by_rate), "concentration", "rate")


class Chi2(_theirs.Chi2, Gamma):
    pass


class InverseGamma(_theirs.InverseGamma):
    def __init__(
        self, concentration: Any, rate: Any = 1.0, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(concentration, rate, validate_args=validate_args)
        self.base_dist = Gamma(concentration, rate)


class Beta(_theirs.Beta):
    log_prob = _log_prob(
        _of_floats(lambda x, a, b: terms.beta(x, a, b, jnp.ones((), x.dtype))),
        "concentration1",
        "concentration0",
    )


class BetaProportion(_theirs.BetaProportion, Beta):
    pass


class Dirichlet(_theirs.Dirichlet):
    log_prob = _log_prob(_of_floats(lambda x, a: rows.dirichlet(x, a, _excess(x))), "concentration")


class StudentT(_theirs.StudentT):
    log_prob = _log_prob(
        _of_floats(lambda x, df, loc, scale: terms.student_t(x - loc, df, scale)),
        "df",
        "loc",
        "scale",
    )


class CategoricalProbs(_theirs.CategoricalProbs):
    def sample(self, key: Array, sample_shape: _Shape = ()) -> Array:
        return jaxfix.categorical(
            key, _logarithm(self.probs), shape=sample_shape + self.batch_shape
        )


class CategoricalLogits(_theirs.CategoricalLogits):
    def sample(self, key: Array, sample_shape: _Shape = ()) -> Array:
        return jaxfix.categorical(key, self.logits, shape=sample_shape + self.batch_shape)


def _logarithm(p: Any) -> Array:
    """In at least 32 bits, as a rounded logarithm would change the odds."""
    return jnp.log(*Floats("Categorical", probs=p).widen(p))


def _sample_counts(self: Any, key: Array, sample_shape: _Shape = ()) -> Array:
    shape = sample_shape + self.batch_shape
    return jaxfix.multinomial_counts(key, self.total_count, self.probs, shape=shape)


class MultinomialProbs(_theirs.MultinomialProbs):
    log_prob = _log_prob(_of_floats(lambda k, p: rows.multinomial(k, p, _excess(p))), "probs")
    sample = _sample_counts


class MultinomialLogits(_theirs.MultinomialLogits):
    log_prob = _log_prob(_of_floats(rows.multinomial_by_logits), "logits")
    sample = _sample_counts


class ZeroInflatedPoisson(_theirs.ZeroInflatedPoisson):
    def __init__(self, gate: Any, rate: Any = 1.0, *, validate_args: bool | None = None) -> None:
        super().__init__(gate, rate, validate_args=validate_args)
        self.base_dist = Poisson(self.rate).expand(self.batch_shape)


def Binomial(total_count: Any = 1, probs: Any = None, logits: Any = None, **options: Any) -> Any:
    assert_one_of(probs=probs, logits=logits)
    if probs is None:
        return BinomialLogits(logits, total_count, **options)
    return BinomialProbs(probs, total_count, **options)


def Categorical(probs: Any = None, logits: Any = None, **options: Any) -> Any:
    assert_one_of(probs=probs, logits=logits)
    if probs is None:
        return CategoricalLogits(logits, **options)
    return CategoricalProbs(probs, **options)


def Multinomial(total_count: Any = 1, probs: Any = None, logits: Any = None, **options: Any) -> Any:
    assert_one_of(probs=probs, logits=logits)
    if probs is None:
        return MultinomialLogits(logits, total_count, **options)
    return MultinomialProbs(probs, total_count, **options)


def NegativeBinomial(
    total_count: Any, probs: Any = None, logits: Any = None, **options: Any
) -> Any:
    assert_one_of(probs=probs, logits=logits)
    if probs is None:
        return NegativeBinomialLogits(total_count, logits, **options)
    return NegativeBinomialProbs(total_count, probs, **options)


def ZeroInflatedNegativeBinomial2(
    mean: Any, concentration: Any, *, validate_args: bool | None = None, **gate: Any
) -> Any:
    counts = NegativeBinomial2(mean, concentration, validate_args=validate_args)
    return _theirs.ZeroInflatedDistribution(counts, validate_args=validate_args, **gate)


if "HurdleProbs" in __all__:  # From NumPyro 0.22.

    class HurdlePoisson(_theirs.HurdlePoisson):
        def __init__(self, gate: Any, rate: Any = 1.0, **options: Any) -> None:
            super().__init__(gate, rate, **options)
            self.base_dist = Poisson(self.rate).expand(self.batch_shape)

    class HurdleGamma(_theirs.HurdleGamma):
        def __init__(self, gate: Any, concentration: Any, rate: Any = 1.0, **options: Any) -> None:
            super().__init__(gate, concentration, rate, **options)
            self.base_dist = Gamma(concentration, rate).expand(self.batch_shape)

    class _HurdleCounts(NegativeBinomial2):
        arg_constraints = _theirs.NegativeBinomial2.arg_constraints | {
            "mean": _theirs.constraints.positive
        }

    def HurdleNegativeBinomial2(gate: Any, mean: Any, concentration: Any, **options: Any) -> Any:
        return _theirs.HurdleProbs(_HurdleCounts(mean, concentration, **options), gate, **options)
