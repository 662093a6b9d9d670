"""A row's kept set and normaliser, as a few numbers."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import host
from jaxfix._common.arguments import MAX_CLASSES
from jaxfix._decoding.settings import SETTINGS, Settings, setting_operands
from jaxfix._jax import Kernel, Operands, Result, Workspace
from jaxfix._plain import scores
from jaxfix._sampling.draws import FAULTS
from jaxfix._sampling.weights import readable

# exp gives 0 this far down, in any dtype.
_DEEPEST = 1000.0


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

    def scale(self, temperature: Array) -> "Scale":
        temperature = temperature.astype(self.levels.dtype)
        live = (temperature > 0) & jnp.isfinite(self.top)
        temperature = jnp.where(live, temperature, 1)
        top = jnp.where(live, self.top, jnp.inf)
        own, least = self.levels[..., :1], jnp.where(live, self.top - _DEEPEST * temperature, top)
        last = jnp.where(least > own, MAX_CLASSES, self.words[..., :1].astype(np.int32))
        # Or XLA works these out again for every class.
        numbers = lax.optimization_barrier(
            (0.5 * top, 2 / temperature, jnp.maximum(own, least), last)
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


def find_kept_set(logits: Array, settings: Settings, filters: int) -> tuple[KeptSet, Array]:
    """Also gives the faults."""
    levels, words, faults = _KEPT_SET(
        logits=readable(logits, log=True), **setting_operands(settings), filters=filters
    )
    return KeptSet(levels, words), faults


def kept_workspace(operands: Operands, logits: str = "logits") -> Workspace:
    """Rows that differ in neither these logits nor a setting share it."""
    *positions, classes = operands.core(logits)
    names = [name for name in operands.avals if name == logits or name in SETTINGS]
    return Workspace(math.prod(positions) * host.kept_set_workspace(classes), names)


def kept_workspaces(operands: Operands, **_: Any) -> list[Workspace]:
    return [kept_workspace(operands)]


def _results(operands: Operands, **_: Any) -> list[Result]:
    wide = np.float64 if operands.dtype("logits") == np.float64 else np.float32
    return [Result((3,), wide), Result((3,), np.uint32), FAULTS]


_KEPT_SET = Kernel(
    "kept_set",
    {"logits": 1} | SETTINGS,
    _results,
    kept_workspaces,
    ["filters"],
    plain=scores.kept_set,
)
