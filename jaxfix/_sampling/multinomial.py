"""Weighted sampling, with and without replacement."""

import functools
from typing import SupportsIndex

import jax
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxfix._common.arguments import MAX_SIZE, static_flag, static_size
from jaxfix._common.dtypes import draw_dtype, kernel_index_dtype
from jaxfix._common.errors import require_addressable
from jaxfix._common.keys import Key, as_key, seed_operands
from jaxfix._jax import Kernel, one_dispatch
from jaxfix._plain import draws as plain_draws
from jaxfix._plain import race
from jaxfix._sampling.draws import no_draws
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import as_weights, readable


@one_dispatch("num_samples")
def multinomial(
    key: Key,
    weights: ArrayLike,
    num_samples: SupportsIndex,
    replacement: bool = False,
    *,
    dtype: DTypeLike | None = None,
    check: bool | None = None,
) -> Array:
    """Draws class indices in proportion to `weights`. A class of weight 0 is never drawn.

    This returns indices, as `torch.multinomial` does. For the counts that `jax.random.multinomial`
    returns, use `multinomial_counts`.

    Args:
      key: A key, or a batch of keys that broadcasts against the rows. Rows under one key are
        independent. Under `vmap`, an unmapped key gives every row the same random numbers.
      weights: `[..., classes]`, finite and not negative, of any real dtype. They need not sum to 1.
      num_samples: The draws for each row. Static.
      replacement: Whether a class may be drawn again. If not, the draws come in the order made.
      dtype: A signed integer type that holds every class. It never changes the draws.
      check: What a row with bad weights or too few positive ones does. By default it raises,
        from compiled code too. With `False` it gives -1, and the host does not wait for a GPU.

    Returns:
      `[..., num_samples]` indices, by default of JAX's default integer type.

    >>> weights = jnp.array([0.0, 10.0, 3.0, 0.0])
    >>> print(jnp.sort(jaxfix.multinomial(jax.random.key(0), weights, 2)))
    [1 2]
    """
    op = "multinomial"
    draws = static_size(op, "num_samples", num_samples, MAX_SIZE)
    weights = as_weights(op, "weights", weights, draws, log=False)
    replacement = static_flag(op, "replacement", replacement)
    classes = np.shape(weights)[-1]
    chosen = draw_dtype(op, classes, dtype)
    if not replacement:
        require_enough_classes(op, "num_samples", draws, classes)
    indices, faults = draw(op, as_key(op, key), weights, draws, replacement, chosen)
    return checked(op, indices, faults, check, log=False)


def require_enough_classes(op: str, name: str, draws: int, classes: int) -> None:
    if draws > classes:
        raise ValueError(
            f"{op} cannot make {draws} distinct draws ({name}) from {classes} classes. "
            "Draw fewer, or with replacement."
        )


@functools.partial(
    jax.jit, static_argnames=("op", "draws", "replacement", "dtype", "log", "rows"), inline=True
)
def draw(
    op: str,
    key: Array,
    weights: Array,
    draws: int,
    replacement: bool,
    dtype: np.dtype,
    *,
    log: bool = False,
    rows: tuple[int, ...] | None = None,
) -> tuple[Array, Array]:
    """Indices and fault codes. The weights' leading axes broadcast to `rows`, if given."""
    seeds = seed_operands(op, key, weights.shape[:-1] if rows is None else rows)
    if draws == 0:
        return no_draws(seeds | {"weights": weights}, dtype)
    batch = lax.broadcast_shapes(*(x.shape[:-1] for x in seeds.values()))
    require_addressable(op, (*batch, draws), kernel_index_dtype(dtype))
    # A single draw cannot repeat, and is cheaper with replacement.
    kernel = _MULTINOMIAL if replacement or draws == 1 else _MULTINOMIAL_DISTINCT
    weights = readable(weights, log=log)
    indices, faults = kernel(
        **seeds, weights=weights, draws=draws, dtype=kernel_index_dtype(dtype), log=log
    )
    return indices.astype(dtype), faults


_MULTINOMIAL = Kernel("multinomial", plain_draws.multinomial)
_MULTINOMIAL_DISTINCT = Kernel("multinomial_distinct", race.multinomial_distinct)
