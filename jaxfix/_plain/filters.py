"""Which of a row's logits top-k, top-p and min-p keep, and their weights at a temperature."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._backend import Fault, Filter
from jaxfix._plain import masses, words
from jaxfix._plain.masses import Intervals


def depths(x: Array, top: Array, temperature: Array) -> Array:
    """(x - top) / temperature. Neither the difference nor the reciprocal leaves the range early."""
    shrink = jnp.where(temperature > 1, np.float32(1 / 16), 1).astype(x.dtype)
    # XLA would take this reciprocal for some shapes only, and so round them differently.
    depth = (x * shrink - top * shrink) * (1 / abs(temperature * shrink))
    return jnp.where(x == top, 0, jnp.where(x == -np.inf, x, depth))


def weights(x: Array, kept: Array, temperature: Array) -> Array:
    return jnp.where(kept, jnp.exp(depths(x, x.max(), temperature).astype(np.float32)), 0)


class Settings(NamedTuple):
    """`filters` says which of the others were given."""

    temperature: Array
    top_k: Array | int = 0
    top_p: Array | int = 1
    min_p: Array | int = 0
    filters: int = 0

    def fault(self, x: Array) -> Array:
        top_p, min_p = jnp.asarray(self.top_p), jnp.asarray(self.min_p)
        return masses.first_fault(
            (~(self.temperature >= 0), Fault.TEMPERATURE),
            (~((top_p >= 0) & (top_p <= 1)), Fault.TOP_P),
            (~((min_p >= 0) & (min_p <= 1)), Fault.MIN_P),
            otherwise=masses.fault_of(x, log=True),
        )

    def kept(self, x: Array) -> Array:
        """Which classes the filters keep. The first maximum is always one."""
        kept = x > -np.inf
        if self._has(Filter.TOP_K) or self._has(Filter.TOP_P):
            kept &= self._by_rank(x)
        if self._has(Filter.MIN_P):
            likely = depths(x, x.max(), self.temperature) >= jnp.log(self.min_p)
            # A depth may underflow to 0 though its logit is not the top.
            kept &= jnp.where((self.min_p == 1) & (self.temperature < np.inf), x == x.max(), likely)
        return jnp.where(self.temperature == 0, jnp.arange(x.size) == x.argmax(), kept)

    def _has(self, bit: Filter) -> bool:
        return bool(self.filters & bit.value)

    def _by_rank(self, x: Array) -> Array:
        """Which classes top-k and top-p keep."""
        falling, first_ties = -jnp.sort(-x, stable=False), self._has(Filter.FIRST_TIES)
        last = jnp.where((self.top_k > 0) & (self.top_k < x.size), self.top_k, x.size) - 1
        if self._has(Filter.TOP_P):
            survivors = jnp.arange(x.size) <= last if first_ties else falling >= falling[last]
            last = jnp.where(self.top_p < 1, self._last_of_top_p(falling, survivors), last)
        floor = falling[last]
        if not first_ties:
            return x >= floor
        above, tied = x > floor, x == floor
        return above | (tied & (above.sum() + jnp.cumsum(tied) <= last + 1))

    def _last_of_top_p(self, falling: Array, survivors: Array) -> Array:
        intervals = Intervals.of(weights(falling, survivors, self.temperature))
        budget = words.times(words.from_float(jnp.asarray(self.top_p) * 2.0**64), intervals.total)
        return words.less((0, 0, *intervals.ends), budget).sum()
