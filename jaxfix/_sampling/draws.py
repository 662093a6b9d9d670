"""The results of a call that draws nothing."""

from collections.abc import Mapping

import numpy as np
from jax import Array

from jaxfix._jax import Result, rows_of_zeros


def no_draws(operands: Mapping[str, Array], dtype: np.dtype) -> tuple[Array, Array]:
    faults = rows_of_zeros(operands, Result((), np.uint8))
    return rows_of_zeros(operands, Result((0,), dtype)), faults
