"""Differences of gamma functions, and log-densities with their gradients."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.scipy.stats
from jax import Array
from jax.scipy import special

import jaxfix
from benchmarks.operands import Operand, count, uniform
from benchmarks.workload import Form, Job, bound

CLASSES = 16


def difference(name: str, size: int) -> Job:
    forms = (
        Form("jaxfix", f"{name}_diff", getattr(jaxfix, f"{name}_diff")),
        Form("jax", f"scipy.special.{name}", bound(_subtracted, getattr(special, name))),
    )
    x, h = _log_uniform((size,), 0.01, 1e7), _log_uniform((size,), 0.01, 100)
    return Job(f"{name}_diff, {x}", (x, h), forms, scratch_limit=0)


def densities(size: int) -> dict[str, Job]:
    """Each one's sum, with its gradient in every real argument."""
    flat, rows = (size,), (size // CLASSES, CLASSES)
    k, n, unit = _counts(flat, 0, 100), _counts(flat, 100, 1000), uniform(flat, 0.01, 0.99)
    a, b = _log_uniform(flat, 0.1, 1000), _log_uniform(flat, 0.2, 2000)
    counts = _counts(rows, 0, 100)
    operands = {
        "poisson": (k, a),
        "binom": (k, n, unit),
        "nbinom": (k, a, unit),
        "betabinom": (k, n, a, b),
        "gamma": (a, b),
        "chi2": (a, b),
        "beta": (unit, a, b),
        "t": (a, b),
        "multinomial": (counts, _simplex(rows, 1)),
        "dirichlet": (_simplex(rows[::-1], 0), _log_uniform((CLASSES,), 0.1, 1000)),
        "dirichlet_multinomial": (counts, _log_uniform(rows, 0.1, 1000)),
    }
    return {
        name: Job(
            f"`{name}` with its gradient, {count(size)} float32",
            arguments,
            tuple(Form(module, name, bound(_scored, module, name)) for module in ("jaxfix", "jax")),
        )
        for name, arguments in operands.items()
    }


def _subtracted(function: Callable[[Array], Array], x: Array, h: Array) -> Array:
    return function(x + h) - function(x)


def _scored(module: str, name: str, *arguments: Array) -> tuple[Array, tuple[Array, ...]]:
    density: Callable[..., Array]
    if (module, name) == ("jax", "dirichlet_multinomial"):
        density = _dirichlet_multinomial
    elif (module, name) == ("jax", "betabinom"):
        density = _betabinom
    else:
        family = getattr(jaxfix.stats if module == "jaxfix" else jax.scipy.stats, name)
        density = getattr(family, "logpmf", None) or family.logpdf
    if name == "multinomial":  # JAX takes a total for each row only from 0.12.
        density, (x, p) = jax.vmap(density), arguments
        arguments = x, x.sum(-1), p
    elif name == "dirichlet_multinomial":
        arguments = *arguments, arguments[0].sum(-1)
    reals = [i for i, x in enumerate(arguments) if x.dtype.kind == "f"]
    return jax.value_and_grad(lambda *xs: density(*xs).sum(), reals)(*arguments)


def _dirichlet_multinomial(x: Array, alpha: Array, n: Array) -> Array:
    """JAX has none, so this is the textbook's."""
    return _rising(alpha, x).sum(-1) - _rising(alpha.sum(-1), n)


def _betabinom(k: Array, n: Array, a: Array, b: Array) -> Array:
    """The textbook's, as the gradient of JAX's own takes over a minute to compile for a GPU."""
    return _rising(a, k) + _rising(b, n - k) - _rising(a + b, n)


def _rising(a: Array, k: Array) -> Array:
    return special.gammaln(a + k) - special.gammaln(a) - special.gammaln(k + 1.0)


def _log_uniform(shape: tuple[int, ...], low: float, high: float) -> Operand:
    def make(key: Array) -> Array:
        return low * (high / low) ** jax.random.uniform(key, shape)

    return Operand(f"log-uniform in ({low:g}, {count(int(high))})", shape, "float32", make)


def _counts(shape: tuple[int, ...], low: int, high: int) -> Operand:
    description = f"from {low} to {high}"
    return Operand(
        description, shape, "int32", lambda key: jax.random.randint(key, shape, low, high)
    )


def _simplex(shape: tuple[int, ...], axis: int) -> Operand:
    def make(key: Array) -> Array:
        return jax.nn.softmax(jax.random.normal(key, shape, jnp.float32), axis)

    return Operand("chances", shape, "float32", make)
