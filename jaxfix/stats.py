"""Log-densities of `jax.scipy.stats` that keep their digits at large parameters, in float32 too.

Floats of 16 bits are computed in float32. As in JAX, `n` may be fractional, and a multinomial's `p`
is not normalised. There is no `pdf`, `pmf` or `cdf`.

>>> print(f"{jaxfix.stats.poisson.logpmf(10**7, 1e7):.4f}")
-8.9780
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._common.arguments import require_broadcastable
from jaxfix._common.errors import ShapeError
from jaxfix._gamma import rows, terms
from jaxfix._gamma.operands import Floats, compiled

__all__ = [
    "beta",
    "betabinom",
    "binom",
    "chi2",
    "dirichlet",
    "dirichlet_multinomial",
    "gamma",
    "multinomial",
    "nbinom",
    "poisson",
    "t",
]

_SIMPLEX_TOLERANCE = 1e-6  # JAX's.


class poisson:
    @staticmethod
    @compiled
    def logpmf(k: ArrayLike, mu: ArrayLike, loc: ArrayLike = 0) -> Array:
        """The log-probability of `k - loc` events, where `mu` are expected."""
        floats = Floats.broadcast("poisson.logpmf", k=k, mu=mu, loc=loc)
        k, (mu,) = floats.less(k, loc), floats.widen(mu)
        return floats.narrow(_nan_where(mu < 0, _only(_is_whole(k), terms.poisson(k, mu))))


class binom:
    @staticmethod
    @compiled
    def logpmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
        """The log-probability of `k - loc` successes in `n` trials of chance `p`."""
        floats = Floats.broadcast("binom.logpmf", k=k, n=n, p=p, loc=loc)
        k, failures = floats.less(k, loc), -floats.less(k, n, loc)
        return floats.narrow(_only(_is_whole(k), terms.binomial(k, failures, *floats.widen(p, n))))


class nbinom:
    @staticmethod
    @compiled
    def logpmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
        """The log-probability of `k - loc` failures before the `n`-th success of chance `p`."""
        floats = Floats.broadcast("nbinom.logpmf", k=k, n=n, p=p, loc=loc)
        k = floats.less(k, loc)
        value = terms.negative_binomial_by_stop(k, *floats.widen(n, p))
        return floats.narrow(_only(_is_whole(k), value))


class betabinom:
    @staticmethod
    @compiled
    def logpmf(k: ArrayLike, n: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike = 0) -> Array:
        """The log-probability of `k - loc` successes in `n` trials of one Beta(a, b) chance."""
        floats = Floats.broadcast("betabinom.logpmf", k=k, n=n, a=a, b=b, loc=loc)
        k, failures = floats.less(k, loc), -floats.less(k, n, loc)
        value = _only(_is_whole(k), rows.beta_binomial(k, failures, *floats.widen(a, b)))
        return floats.narrow(_nan_where(floats.widen(n)[0] < 0, value))


class multinomial:
    @staticmethod
    @compiled
    def logpmf(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Array:
        """The log-probability of integer counts `x` in `n` draws. Classes are on the last axis."""
        op, x, n = "multinomial.logpmf", jnp.asarray(x), jnp.asarray(n)
        if not all(jnp.issubdtype(y.dtype, jnp.integer) or y.dtype == bool for y in (x, n)):
            raise ValueError(f"{op} needs x and n of integer type, got {x.dtype} and {n.dtype}")
        floats = Floats(op, p=p)
        k, p = _with_classes(op, floats, n, x=x, p=p)
        value = rows.multinomial(k, p, rows.excess(p))
        return floats.narrow(_only(floats.less(x.sum(-1), n) == 0, value))


class dirichlet_multinomial:
    @staticmethod
    @compiled
    def logpmf(x: ArrayLike, alpha: ArrayLike, n: ArrayLike) -> Array:
        """The log-probability of the counts `x` in `n` draws that share Dirichlet(alpha) chances.

        The classes are on the last axis, and the arguments are SciPy's.
        """
        op, x = "dirichlet_multinomial.logpmf", jnp.asarray(x)
        floats = Floats(op, x=x, alpha=alpha, n=n)
        k, alpha = _with_classes(op, floats, jnp.asarray(n), x=x, alpha=alpha)
        x = jnp.broadcast_to(x, k.shape) if jnp.issubdtype(x.dtype, jnp.integer) else k
        surplus = floats.less(x.sum(-1), n)
        value = _only(
            _is_whole(k).all(-1) & (surplus == 0), rows.dirichlet_multinomial(floats, x, alpha)
        )
        return floats.narrow(_nan_where(~(floats.widen(n)[0] >= 0), value))


class gamma:
    @staticmethod
    @compiled
    def logpdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
        """The log-density of the gamma distribution of shape `a`."""
        floats = Floats.broadcast("gamma.logpdf", x=x, a=a, loc=loc, scale=scale)
        return floats.narrow(terms.gamma(floats.less(x, loc), *floats.widen(a, scale)))


class chi2:
    @staticmethod
    @compiled
    def logpdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
        """The log-density of the chi-square distribution with `df` degrees of freedom."""
        floats = Floats.broadcast("chi2.logpdf", x=x, df=df, loc=loc, scale=scale)
        df, scale = floats.widen(df, scale)
        return floats.narrow(terms.gamma(floats.less(x, loc), df / 2, 2 * scale))


class beta:
    @staticmethod
    @compiled
    def logpdf(
        x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1
    ) -> Array:
        """The log-density of the beta distribution, from `loc` to `loc + scale`."""
        floats = Floats.broadcast("beta.logpdf", x=x, a=a, b=b, loc=loc, scale=scale)
        return floats.narrow(terms.beta(floats.less(x, loc), *floats.widen(a, b, scale)))


class dirichlet:
    @staticmethod
    @compiled
    def logpdf(x: ArrayLike, alpha: ArrayLike) -> Array:
        """The log-density of the Dirichlet distribution, for one vector `alpha`.

        The classes are on the first axis of `x`, which may leave out the last class.
        """
        floats = Floats("dirichlet.logpdf", x=x, alpha=alpha)
        x, alpha = floats.widen(x, alpha)
        if alpha.ndim != 1 or x.ndim == 0 or len(alpha) - len(x) not in (0, 1):
            raise ShapeError(
                "dirichlet.logpdf needs a vector alpha, and an x with as many rows or one fewer, "
                f"got alpha of shape {alpha.shape} and x of shape {x.shape}"
            )
        excess = rows.excess(x, 0)
        if len(x) < len(alpha):
            x, excess = jnp.concatenate([x, -excess[None]]), jnp.zeros_like(excess)
        alpha = jnp.expand_dims(alpha, range(1, x.ndim))
        tolerance = max(_SIMPLEX_TOLERANCE, float(jnp.finfo(floats.result).eps))
        on_simplex = (abs(excess) < tolerance) & ((x > 0) | (alpha >= 1)).all(0)
        value = rows.dirichlet(x, alpha, jnp.where(on_simplex, excess, 0), 0)
        return floats.narrow(_only(on_simplex, value))


class t:
    @staticmethod
    @compiled
    def logpdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
        """The log-density of Student's t distribution. An infinite `df` gives the normal's."""
        floats = Floats.broadcast("t.logpdf", x=x, df=df, loc=loc, scale=scale)
        return floats.narrow(terms.student_t(floats.less(x, loc), *floats.widen(df, scale)))


def _is_whole(k: Array) -> Array:
    return jnp.floor(k) == k


def _only(in_support: Array, value: Array) -> Array:
    """The minimum keeps a NaN."""
    return jnp.where(in_support, value, jnp.minimum(lax.stop_gradient(value), -np.inf))


def _nan_where(invalid: Array, value: Array) -> Array:
    return jnp.where(invalid, jnp.full_like(value, np.nan), value)


def _with_classes(op: str, floats: Floats, n: Array, **operands: ArrayLike) -> tuple[Array, Array]:
    """The counts and the parameters as floats, with the same number of classes."""
    x, y = floats.widen(*operands.values())
    if x.ndim == 0:
        raise ShapeError(f"{op} needs an x with a last axis of classes, got a scalar")
    named = dict(zip(operands, (x, y), strict=True))
    require_broadcastable(op, **named, n=n[..., None] if n.ndim else n)
    classes = jnp.broadcast_shapes(x.shape, y.shape)[-1]
    x, y = (jnp.broadcast_to(z, (*z.shape[:-1], classes)) for z in (x, y))
    return x, y
