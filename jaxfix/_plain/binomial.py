"""Binomial variates that stay right in float32, for any n that their integer type holds.

The methods are those of core/counts/binomial.h. The chance of a success is at most 1/2.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import floats, streams
from jaxfix._plain.words import Words

_Search = tuple[Array, Array, Array, Array]

REJECTED = -1

_LEAST_MEAN_FOR_HAT = 32
_FARTHEST_SEARCH = 128
# A turn of a loop costs more than its arithmetic, so each does so many attempts or terms.
_ATTEMPTS_A_TURN, _TERMS_A_TURN = 6, 16
# At most 1 attempt in 3 is rejected, so the limit is there only to end the loop.
_MOST_TURNS = 16


def binomials(stream: Words, first: Array, n: Array, chance: Array) -> Array:
    """For the nodes from `first` on, each with random numbers of its own."""
    hat, step = Hat.of(n, n.astype(chance.dtype) * chance), jnp.finfo(chance.dtype).eps
    nodes = first + lax.iota(np.uint32, n.size)
    attempts = lax.iota(np.uint32, _ATTEMPTS_A_TURN)[:, None]

    def uniforms_and_bits(attempt: Array) -> tuple[Array, Array, Array]:
        if step.itemsize == 4:
            u, v = streams.words_at(stream, nodes, 3 * attempt)
        else:
            pairs = (streams.words_at(stream, nodes, 3 * attempt + i) for i in range(2))
            u, v = (low.astype(np.uint64) | high.astype(np.uint64) << 32 for low, high in pairs)
        u, v = ((x >> (jnp.finfo(step).nexp + 1)).astype(step.dtype) * step for x in (u, v))
        return u, v, streams.words_at(stream, nodes, 3 * attempt + 2)[0].astype(n.dtype)

    def take_turn(state: tuple[Array, Array]) -> tuple[Array, Array]:
        turn, drawn = state
        u, v, bits = uniforms_and_bits(turn * _ATTEMPTS_A_TURN + attempts)
        proposed, acceptance = hat.propose(u + step / 2, bits)
        accepted = jnp.where(v + step / 2 < acceptance, attempts, _ATTEMPTS_A_TURN)
        by_hat = jnp.where(attempts == accepted.min(axis=0), proposed, REJECTED).max(axis=0)
        is_open, is_small = drawn == REJECTED, hat.mean < _LEAST_MEAN_FOR_HAT
        fine = u[0] + (v[0] + step) * step
        searched = by_search(jnp.where(is_open & is_small, n, 0), chance, fine)
        return turn + 1, jnp.where(is_open, jnp.where(is_small, searched, by_hat), drawn)

    def is_unfinished(state: tuple[Array, Array]) -> Array:
        return ((state[0] < _MOST_TURNS) & (state[1] == REJECTED)).any()

    start = jnp.uint32(0), jnp.where(hat.mean > 0, REJECTED, jnp.zeros_like(n))
    _, drawn = lax.while_loop(is_unfinished, take_turn, start)
    return jnp.where(drawn == REJECTED, hat.mean.astype(n.dtype), drawn)


def by_search(n: Array, chance: Array, u: Array) -> Array:
    """Inverts the distribution function. A u that rounding has left uncovered is rejected."""
    trials, odds = n.astype(u.dtype), chance / (1 - chance)
    log_none = -trials * jnp.log1p(odds)
    none = jnp.exp(log_none)
    # Rare successes come before 0, where u is finest.
    rest = jnp.where(none > 0.5, jnp.where(u < -jnp.expm1(log_none), u, 0), u - none)

    def advance(state: _Search) -> _Search:
        k, successes, term, rest = state
        for _ in range(_TERMS_A_TURN):
            term = jnp.where(rest > 0, term * ((trials - k) * odds / (k + 1)), 0)
            k, successes, rest = k + 1, successes + (rest > 0), rest - term
        return k, successes, term, rest

    def is_unfinished(state: _Search) -> Array:
        k, _, term, rest = state
        return ((k < _FARTHEST_SEARCH) & (rest > 0) & (term > 0)).any()

    start = jnp.zeros((), u.dtype), jnp.zeros_like(n), none, rest
    _, successes, _, rest = lax.while_loop(is_unfinished, advance, start)
    return jnp.where(rest > 0, REJECTED, successes)


class Hat(NamedTuple):
    """Transformed rejection, under the hat of Hormann's BTRS (1993).

    A float32 proposal is too coarse to give each of a million values its share. So it chooses only
    a block, of a 64th to a 32nd of a deviation, and random bits choose the value within it.
    """

    n: Array
    mean: Array
    mean_failures: Array
    deviation: Array

    @classmethod
    def of(cls, n: Array, mean: Array) -> "Hat":
        trials = n.astype(mean.dtype)
        return cls(n, mean, trials - mean, jnp.sqrt(mean * ((trials - mean) / trials)))

    @property
    def block(self) -> Array:
        return floats.scaled(jnp.ones_like(self.mean), floats.split(self.deviation)[1].clip(5) - 5)

    def propose(self, u: Array, bits: Array) -> tuple[Array, Array]:
        """A value, and the chance with which to accept it."""
        b = 1.15 + 2.53 * self.deviation
        a = 0.0248 * b + 0.01 * self.mean / self.n.astype(u.dtype) - 0.0873
        height = 1.5 + 3.1 * self.deviation  # BTRS has 2.83, and no blocks to cover.
        steepness, whole = 1 / (0.5 - abs(u - 0.5)), jnp.floor(self.mean)
        offset = (2 * a * steepness + b) * (u - 0.5) + (self.mean - whole + 0.5)
        # Nothing so far out is accepted, and farther out the integers would overflow.
        offset = offset.clip(-40 * self.deviation, 40 * self.deviation)
        blocks, size = (x.astype(bits.dtype) for x in (jnp.floor(offset / self.block), self.block))
        step = blocks * size + (bits & (size - 1))
        k, excess = whole.astype(bits.dtype) + step, step.astype(u.dtype) - (self.mean - whole)

        # A binomial is two Poisson variates, given their sum.
        level = _log_poisson(self.mean, excess) + _log_poisson(self.mean_failures, -excess)
        level += _stirling_error(self.n.astype(u.dtype))
        acceptance = jnp.exp(level) * (a * steepness**2 + b) / height
        # Stirling's formula fails at the two ends, whose chance is below 2^-46.
        return k, jnp.where((k > 0) & (k < self.n), acceptance, 0)


def _log_poisson(mean: Array, excess: Array) -> Array:
    """Of sqrt(2 pi mean) times the chance of mean + excess, in Loader's form (2000)."""
    k, ratio = mean + excess, excess / (2 * mean + excess)
    log_ratio = jnp.log1p(excess / mean)
    # k log(k / mean) - excess cancels near the mean, so there it is a series in the ratio.
    terms = math.ceil(jnp.finfo(k.dtype).nmant / 4)
    series = jnp.polyval(
        jnp.array([1 / (2 * j + 1) for j in range(terms, 0, -1)], k.dtype), ratio**2
    )
    near = excess * ratio + 2 * k * ratio**3 * series
    deviance = jnp.where(abs(ratio) < 0.25, near, k * log_ratio - excess)
    return -deviance - 0.5 * log_ratio - _stirling_error(k)


def _stirling_error(k: Array) -> Array:
    """ln k! less Stirling's formula (DLMF 5.11.1)."""
    r = 1 / k
    return r * (1 / 12 - r**2 * (1 / 360 - r**2 * (1 / 1260 - r**2 / 1680)))
