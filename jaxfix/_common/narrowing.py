"""Values that JAX would wrap or flush on their way into a narrower dtype."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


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


def narrowed(x: Array, dtype: Any) -> Array:
    """`x.astype(dtype)`, which on a CPU would give 0 for a float64 that is subnormal in float32."""
    if x.dtype != np.float64 or dtype not in (np.float32, jnp.bfloat16):
        return x.astype(dtype)
    info, rounded = jnp.finfo(dtype), x.astype(dtype)
    word = np.dtype(f"uint{info.bits}").type
    steps = jnp.round(abs(x) / float(info.smallest_subnormal)).astype(word)
    sign = lax.bitcast_convert_type(rounded, word) & word(2 ** (info.bits - 1))
    subnormal = lax.bitcast_convert_type(sign | steps, dtype)
    return jnp.where(abs(x) < float(info.tiny), subnormal, rounded)
