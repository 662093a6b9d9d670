"""A row's kept set and normaliser, as a few numbers."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._common.arguments import MAX_CLASSES
from jaxfix._decoding.settings import Settings, setting_operands
from jaxfix._jax import Kernel
from jaxfix._plain import scores
from jaxfix._plain.masks import masked
from jaxfix._sampling.weights import readable


class KeptSet(NamedTuple):
    """As core/ops/kept_set.h lays it out. Each property has a last axis of size 1."""

    levels: Array
    words: Array

    @property
    def top(self) -> Array:
        return self.levels[..., 1:2]

    @property
    def log_total(self) -> Array:
        return self.levels[..., 2:3]

    def keeps(self, logits: Array, index: Array, *, least: Array) -> Array:
        """With a further filter, which keeps the logits from `least` up. A bad row keeps none."""
        own = self.levels[..., :1]
        last = jnp.where(least > own, MAX_CLASSES, self.words[..., :1].astype(np.int32))
        floor = jnp.maximum(own, least)
        return jnp.where(index <= last, logits >= floor, logits > floor)


def find_kept_set(logits: Array, settings: Settings, filters: int) -> tuple[KeptSet, Array]:
    """Also gives the faults."""
    logits = readable(logits, log=True)
    wide = np.dtype(np.float64 if logits.dtype == np.float64 else np.float32)
    levels, words, faults = _KEPT_SET(
        logits=logits, **setting_operands(settings), filters=filters, dtype=wide
    )
    return KeptSet(levels, words), faults


_KEPT_SET = Kernel("kept_set", masked(scores.kept_set))
