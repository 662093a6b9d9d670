"""A row's kept set and normaliser, as a few numbers."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfix._backend import host
from jaxfix._common.arguments import MAX_CLASSES
from jaxfix._decoding.settings import SETTINGS, Settings, setting_operands
from jaxfix._jax import Kernel, Operands, Result, Workspace
from jaxfix._plain import scores
from jaxfix._sampling.draws import FAULTS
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
