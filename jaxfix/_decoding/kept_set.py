"""A row's kept set and normaliser, as a few numbers."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._common.arguments import MAX_CLASSES
from jaxfix._decoding.settings import Settings, setting_operands
from jaxfix._jax import Kernel
from jaxfix._plain import scores
from jaxfix._plain.masks import masked
from jaxfix._sampling.weights import readable

# exp gives 0 this far down, in any dtype.
_DEEPEST = 1000.0


class KeptSet(NamedTuple):
    """As core/ops/kept_set.h lays it out. Each property has a last axis of size 1."""

    levels: Array
    words: Array

    @property
    def floor(self) -> Array:
        return self.levels[..., :1]

    @property
    def last(self) -> Array:
        """The last class at the floor that is kept."""
        return self.words[..., :1].astype(np.int32)

    @property
    def top(self) -> Array:
        return self.levels[..., 1:2]

    @property
    def log_total(self) -> Array:
        return self.levels[..., 2:3]

    def scale(self, temperature: Array) -> "Scale":
        temperature = temperature.astype(self.levels.dtype)
        live = (temperature > 0) & jnp.isfinite(self.top)
        temperature = jnp.where(live, temperature, 1)
        top = jnp.where(live, self.top, jnp.inf)
        least = jnp.where(live, self.top - _DEEPEST * temperature, top)
        last = jnp.where(least > self.floor, MAX_CLASSES, self.last)
        # Or XLA works these out again for every class.
        numbers = lax.optimization_barrier(
            (0.5 * top, 2 / temperature, jnp.maximum(self.floor, least), last)
        )
        return Scale(live, *numbers)


class Scale(NamedTuple):
    """Turns logits into depths, (x - top) / temperature. A bad or greedy row is not `live`."""

    live: Array
    half_top: Array
    rate: Array
    floor: Array
    last: Array

    def has_mass(self, x: Array, filters: int) -> Array:
        """Whether a class is kept, and not so deep that its weight is 0 in any dtype."""
        if not filters:
            rate = jnp.maximum(self.rate, np.finfo(x.dtype).tiny)
            return (0.5 * x - self.half_top) * rate > -_DEEPEST
        index = lax.broadcasted_iota(np.int32, (1,) * (x.ndim - 1) + x.shape[-1:], x.ndim - 1)
        return jnp.where(index <= self.last, x >= self.floor, x > self.floor) & self.live

    def depths(self, x: Array, where: Array) -> Array:
        """0 elsewhere. A difference of halves cannot overflow."""
        return jnp.where(where, 0.5 * x - self.half_top, 0) * self.rate


def find_kept_set(
    logits: Array, settings: Settings, filters: int, *, entropy: bool = False
) -> tuple[KeptSet, Array, Array | None]:
    """Also gives the faults, and the entropies if they are wanted."""
    logits = readable(logits, log=True)
    wide = np.dtype(np.float64 if logits.dtype == np.float64 else np.float32)
    levels, words, faults, *entropies = _KEPT_SET(
        logits=logits, **setting_operands(settings), filters=filters, dtype=wide, entropy=entropy
    )
    return KeptSet(levels, words), faults, entropies[0] if entropy else None


_KEPT_SET = Kernel("kept_set", masked(scores.kept_set))
