"""Particle resampling, beside the `cumsum` and `searchsorted` that JAX users write."""

from functools import partial

import jax
import jax.numpy as jnp

import jaxfix
from benchmarks import operands
from benchmarks.workload import Form, Job


def resample(particles: int, method: str, *, search: str = "scan") -> Job:
    """`search` is the method of `jnp.searchsorted`, whose default is "scan"."""
    weights = operands.particle_weights(particles)
    forms = (
        Form("jaxfix", "resample", lambda key, w: jaxfix.resample(key, w, method=method)),
        Form("jax", f"cumsum and searchsorted ({search})", partial(_jax_resample, method, search)),
    )
    description = f"{method} resampling of {operands.count(particles)} particles"
    if search != "scan":
        description += f", JAX with `{search}`"
    return Job(description, (weights,), forms, operands.keys(), scratch_limit=12 * particles)


def _jax_resample(method: str, search: str, key: jax.Array, weights: jax.Array) -> jax.Array:
    n = len(weights)
    slots = jnp.arange(n)

    def invert_cdf(masses: jax.Array, points: jax.Array) -> jax.Array:
        cdf = jnp.cumsum(masses)
        return jnp.minimum(jnp.searchsorted(cdf, points * cdf[-1], method=search), n - 1)

    if method == "systematic":
        return invert_cdf(weights, (slots + jax.random.uniform(key)) / n)
    if method == "stratified":
        return invert_cdf(weights, (slots + jax.random.uniform(key, (n,))) / n)
    if method == "multinomial":
        arrivals = jnp.cumsum(jax.random.exponential(key, (n + 1,)))
        return invert_cdf(weights, arrivals[:-1] / arrivals[-1])

    # Residual. JAX is spared the sort that would put these ancestors in order, as jaxfix's are.
    expected = weights * (n / weights.sum())
    copies = expected.astype(jnp.int32)
    certain = jnp.repeat(slots, copies, total_repeat_length=n)
    drawn = invert_cdf(expected - copies, jax.random.uniform(key, (n,)))
    return jnp.where(slots < copies.sum(), certain, drawn)
