"""NumPy integers that JAX would wrap into 32 bits without `jax_enable_x64`."""

from typing import Any

import jax
import numpy as np


def would_wrap(x: Any) -> bool:
    if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "iu" or x.size == 0:
        return False
    narrow = np.iinfo(jax.dtypes.canonicalize_dtype(x.dtype))
    return narrow.dtype != x.dtype and (int(x.min()) < narrow.min or int(x.max()) > narrow.max)


def refuse_wrapping(op: str, name: str, x: Any) -> None:
    if would_wrap(x):
        raise OverflowError(
            f"{op} got {x.dtype} values in {name} that {jax.dtypes.canonicalize_dtype(x.dtype)} "
            "cannot hold. Set jax_enable_x64 to keep all 64 bits."
        )
