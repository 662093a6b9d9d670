"""The weights of resampled particles, with the derivatives of Scibior and Wood (2021)."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._jax import Kernel, sharded_by_xla
from jaxfix._plain import floats
from jaxfix._sampling.weights import is_moved_to_top, readable


@functools.partial(jax.jit, static_argnames="log", inline=True)
def particle_weights(weights: Array, ancestors: Array, tops: Array | None, log: bool) -> Array:
    """Each is its row's total over the draws, and changes in proportion as its ancestor's does.

    `tops` is what was taken off each row of log-weights, if anything.
    """
    weights = jnp.asarray(weights)
    fixed = readable(weights, log=log)
    wide = np.dtype(np.float64 if fixed.dtype == np.float64 else np.float32)
    if ancestors.shape[-1] == 0:
        return ancestors.astype(wide)
    (mean,) = _MEAN_WEIGHT(weights=fixed, log=log, draws=ancestors.shape[-1], dtype=wide)
    if log and is_moved_to_top(weights):
        mean += weights.max(axis=-1).astype(wide)
    if tops is not None:
        mean += tops[..., 0]
    mean = mean.reshape((1,) * (ancestors.ndim - 1 - mean.ndim) + (*mean.shape, 1))
    if not jnp.issubdtype(weights.dtype, jnp.floating):
        return jnp.where(ancestors < 0, mean, mean)
    own = _at(lax.expand_dims(weights, range(ancestors.ndim - weights.ndim)), ancestors).astype(
        wide
    )
    # A CPU flushes subnormal operands, so those that arithmetic would spoil pass no gradient.
    tiny = jnp.finfo(wide).tiny
    moves = (ancestors >= 0) & (log | ((own >= tiny) & (mean >= tiny) & (mean < np.inf)))
    own = jnp.where(moves, own, 1)
    change = own - lax.stop_gradient(own)
    if not log:
        change = change / lax.stop_gradient(own) * jnp.where(moves, mean, 0)
    return jnp.where(moves, mean + change, mean)


def _at(weights: Array, ancestors: Array) -> Array:
    def take(weights: Array, ancestors: Array) -> Array:
        return jnp.take_along_axis(weights, ancestors, axis=-1, mode="clip")

    return sharded_by_xla(take, ancestors)(weights, ancestors)


def _plain_mean(weights: Array, *, log: bool, draws: int, **_: Any) -> list[Array]:
    x = floats.widened(weights)
    top, absent = x.max(), -np.inf if log else 0
    if log:
        mean = top + (jnp.log(jnp.exp(x - top).sum()) - math.log(draws))
    else:
        exponent = floats.split(top)[1]
        mean = floats.scaled(floats.scaled(x, -exponent).sum() / draws, exponent)
    is_bad = (jnp.isnan(x) | (x == np.inf) | (x < absent)).any()
    return [jnp.where(is_bad, floats.NAN, jnp.where(top == absent, top, mean))]


_MEAN_WEIGHT = Kernel("mean_weight", _plain_mean)
