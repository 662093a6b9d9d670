"""The results and workspaces that kernels with weighted draws have in common."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxfix._backend import Method, host
from jaxfix._common.arguments import MAX_SIZE
from jaxfix._common.keys import SEED
from jaxfix._jax import Operands, Result, Workspace, rows_of_zeros

FAULTS = Result((), np.uint8)


def draws_and_faults(operands: Operands, *, draws: int, dtype: np.dtype, **_: Any) -> list[Result]:
    return [Result((draws,), dtype), FAULTS]


def no_draws(operands: Mapping[str, Array], dtype: np.dtype) -> tuple[Array, Array]:
    return rows_of_zeros(operands, Result((0,), dtype)), rows_of_zeros(operands, FAULTS)


def distribution_workspace(
    operands: Operands,
    classes: int,
    draws: int,
    *,
    method: int = Method.INDEPENDENT.value,
    filtered: bool = False,
) -> Workspace:
    """Rows that differ only in their seeds share a distribution, and so this workspace."""
    names = [name for name in operands.avals if name not in SEED]
    sizes = zip(operands.rows(), operands.only(names).rows(), strict=True)
    lookups = draws * math.prod(size for size, own in sizes if own == 1)
    if jax.export.is_symbolic_dim(lookups):
        lookups = MAX_SIZE
    return Workspace(host.multinomial_workspace(classes, lookups, method, filtered), names)
