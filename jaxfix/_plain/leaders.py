"""The largest few of a row's values, without sorting the row.

Rank groups of neighbours by their largest value. The first k values all lie in the first k groups,
so only those are split into smaller groups and ranked again.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._plain import words
from jaxfix._plain.masses import TILE, Scale

_BRANCHES = 8
# Comparing all pairs of groups beats sorting them, up to so many pairs for each class of the row.
_PAIRS_A_CLASS = 16


def leaders(x: Array, count: int) -> tuple[Array, Array]:
    """The `count` largest values and their indices, in falling order and then by index."""
    width = 1
    while x.size > width * max(_BRANCHES * count, TILE):
        width *= _BRANCHES
    scale = Scale(log=True)
    groups = scale.tiled(x, width)
    names = lax.iota(np.int32, len(groups))
    while width > 1:
        if len(groups) > count:
            places, names = _first(scale.top(groups), names, count, x.size)
            (groups,) = words.at((groups,), places)
        width //= _BRANCHES
        groups = groups.reshape(-1, width)
        names = (names[:, None] * _BRANCHES + lax.iota(np.int32, _BRANCHES)).ravel()
    places, names = _first(groups[:, 0], names, count, x.size)
    return words.at((groups[:, 0],), places)[0], names


def _first(values: Array, names: Array, count: int, classes: int) -> tuple[Array, ...]:
    """The places and the names of the `count` largest values. Of ties, the lower name leads."""
    places = lax.iota(np.int32, values.size)
    if values.size**2 > min(_PAIRS_A_CLASS * classes, 4 * TILE**2):
        _, names, places = lax.sort((-values, names, places), num_keys=2, is_stable=False)
        return places[:count], names[:count]
    ahead = jnp.where(names < names[:, None], values >= values[:, None], values > values[:, None])
    has_rank = ahead.sum(axis=1, dtype=np.int32) == places[:count, None]
    return tuple(jnp.where(has_rank, labels, 0).max(axis=1) for labels in (places, names))
