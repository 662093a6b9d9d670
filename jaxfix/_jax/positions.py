"""Each row's position among those that share its key. See core/random/keys.h."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._jax.tracing import row_major_index


def counted_positions(shape: tuple[int, ...]) -> Array:
    """Stands for the row-major indices into `shape`, which a kernel can count for itself."""
    return jnp.zeros((*shape, 0), np.uint32 if math.prod(shape) == 1 else np.int32)


def written_out(counted: Array) -> Array:
    """As up to two 32-bit words each, low first, for a call whose operands are split or mapped."""
    shape = counted.shape[:-1]
    if jax.export.is_symbolic_dim(count := math.prod(shape)) or count <= 2**32:
        return row_major_index(shape, np.uint32)[..., None]
    with jax.enable_x64(True):
        return lax.bitcast_convert_type(row_major_index(shape, np.uint64), np.uint32)
