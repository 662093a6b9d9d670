"""A row's kept set and normaliser, as a few numbers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._decoding.masks import masked
from jaxfix._decoding.settings import Settings, setting_operands
from jaxfix._jax import Kernel
from jaxfix._plain import scores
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
        live = (temperature > 0) & jnp.isfinite(self.top)
        temperature = jnp.where(live, temperature, 1).astype(self.levels.dtype)
        lowest = jnp.maximum(-0.5 * _DEEPEST * temperature, jnp.finfo(temperature.dtype).min)
        half_top = jnp.where(live, 0.5 * self.top, jnp.inf)
        numbers = half_top, 2 / temperature, lax.stop_gradient(lowest), self.floor, self.last
        return Scale(live, *side_by_side(*numbers))


class Scale(NamedTuple):
    """Turns logits into depths, (x - top) / temperature. A bad or greedy row is not `live`.

    It works on halves, whose difference cannot overflow.
    """

    live: Array
    half_top: Array
    rate: Array
    lowest: Array
    floor: Array
    last: Array

    def depths(self, x: Array, filters: int) -> tuple[Array, Array]:
        """Finite for any logits. Also says which classes are kept and have any weight."""
        half = 0.5 * x - self.half_top
        has_mass = half > self.lowest
        if filters:
            has_mass &= jnp.where(indices(x) <= self.last, x >= self.floor, x > self.floor)
        half = jnp.where(has_mass, half, self.lowest)
        # Compared again, as XLA may store an array of flags that is used twice.
        return half * self.rate, half > self.lowest


def side_by_side(*numbers: Array) -> list[Array]:
    """The same few numbers a row, but stored, and in one array where their types allow.

    XLA would work them out again for every class, and loads them far faster from one array.
    """
    groups: dict[Any, list[int]] = {}
    for i, x in enumerate(numbers):
        groups.setdefault(jax.typeof(x).update(weak_type=False), []).append(i)
    found = dict[int, Array]()
    for members in groups.values():
        arrays = [numbers[i] for i in members]
        arrays += [jnp.zeros_like(arrays[0])] * (len(arrays) == 3)  # Four take one load.
        stored = lax.optimization_barrier(jnp.concatenate(arrays, axis=-1))
        found |= zip(members, jnp.split(stored, len(arrays), axis=-1), strict=False)
    return [found[i] for i in range(len(numbers))]


def indices(x: Array) -> Array:
    return lax.broadcasted_iota(np.int32, (1,) * (x.ndim - 1) + x.shape[-1:], x.ndim - 1)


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
