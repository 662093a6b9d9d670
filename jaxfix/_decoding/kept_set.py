"""A row's kept set and normaliser, as a few numbers."""

import math
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxfix._backend import host
from jaxfix._decoding.settings import SETTINGS, Settings, setting_operands
from jaxfix._jax import Kernel, Operands, Result, Workspace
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

    def keeps(self, logits: Array, index: Array) -> Array:
        """No class of a bad row is kept."""
        floor, last = self.levels[..., :1], self.words[..., :1].astype(np.int32)
        return (logits > floor) | ((logits == floor) & (index <= last))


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


_KEPT_SET = Kernel("kept_set", {"logits": 1} | SETTINGS, _results, kept_workspaces, ["filters"])
