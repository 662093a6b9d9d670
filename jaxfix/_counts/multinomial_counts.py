"""How often each class comes up in n draws."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxfix._backend import Fault
from jaxfix._common.arguments import as_operand, as_shape
from jaxfix._common.dtypes import as_dtype, kernel_index_dtype, largest_whole
from jaxfix._common.errors import ShapeError, require_addressable
from jaxfix._common.keys import Key, as_key, seed_operands
from jaxfix._jax import Kernel, one_dispatch
from jaxfix._plain import counts as plain_counts
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import as_weights, readable

_OP = "multinomial_counts"
_MAX_TOTAL = 2**53
_CAUSES = {
    Fault.COUNT_TOTAL.value: "has an n that is negative, fractional or too large. Pass a whole "
    "number up to 2**53, and a dtype that holds it"
}


@one_dispatch("unroll", n=lambda n, given: _as_totals(n, *_result_dtype(given.get("dtype"))))
def multinomial_counts(
    key: Key,
    n: ArrayLike,
    p: ArrayLike,
    *,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    unroll: int | bool = 1,
    check: bool | None = None,
) -> Array:
    """Counts the classes of `n` draws, as `jax.random.multinomial` does. Time does not grow with n.

    A row sums to `n` exactly, and a class of weight 0 gets no count. The distribution is exact to
    within float64 rounding, and zeros that pad the end of a row change no count.

    Args:
      key: As in `multinomial`.
      n: The draws: integers or whole floats, from 0 to 2**53. It may be traced, and broadcasts
        against the rows. With 0 draws, every weight may be 0.
      p: `[..., classes]` weights, as in `multinomial`. They need not sum to 1.
      shape: The rows of the result, without the axis of classes. `key`, `n` and the rows of `p`
        must broadcast to it.
      dtype: A signed integer or float type that holds every whole number up to `n`. It never
        changes the counts.
      unroll: Ignored.
      check: As in `multinomial`. A row is also bad if its `n`, in a JAX array, is negative,
        fractional or too large. Such a Python or NumPy `n` always raises `ValueError`.

    Returns:
      `[..., classes]` counts, by default of JAX's default integer type.

    Counts past 2**31 - 1 need `jax_enable_x64`. Without it, your own `jit` narrows its arguments to
    32 bits before this sees them, so pass `n` to it as a Python integer, which is never rounded.

    >>> counts = jaxfix.multinomial_counts(jax.random.key(0), 10**9, jnp.array([1.0, 0.0, 3.0]))
    >>> print(counts.sum(), counts[1], round(float(counts[2] / counts[0]), 2))
    1000000000 0 3.0
    """
    key = as_key(_OP, key)
    p = as_weights(_OP, "p", p, 0, log=False)
    chosen, most_total = _result_dtype(dtype)
    n = _as_totals(n, chosen, most_total)
    rows = _rows(shape, key=key.shape, n=np.shape(n), p=np.shape(p)[:-1])
    counts, faults = _counts(key, n, p, rows, chosen, most_total)
    return checked(_OP, counts, faults, check, causes=_CAUSES)


def _result_dtype(dtype: Any) -> tuple[np.dtype, int]:
    """With the largest n that it serves."""
    chosen = as_dtype(_OP, dtype)
    if chosen.kind == "u":
        raise TypeError(f"{_OP} needs a signed integer or float dtype, got {chosen}")
    return chosen, min(largest_whole(_OP, chosen), _MAX_TOTAL)


def _as_totals(n: Any, dtype: np.dtype, most_total: int) -> Any:
    """Values on the host are checked here, before JAX could narrow them."""
    n = as_operand(_OP, "n", n)
    if jax.export.is_symbolic_dim(n):
        n = jnp.asarray(n)
    if not isinstance(n, int) and not any(
        jnp.issubdtype(n.dtype if hasattr(n, "dtype") else type(n), kind)
        for kind in (jnp.integer, jnp.floating, jnp.bool_)
    ):
        raise TypeError(f"{_OP} needs integers or whole floats for n, got {n!r}")
    if isinstance(n, Array):
        return n
    totals = np.asarray(n)
    with np.errstate(invalid="ignore"):
        whole = np.logical_and(totals >= 0, totals % 1 == 0)
    if not np.all(whole):
        raise ValueError(f"{_OP} needs n whole and not negative, got {totals[~whole].flat[0]}")
    if (largest := int(totals.max(initial=0))) > most_total:
        raise ValueError(f"{_OP} got n = {largest}, but {_limit(dtype, largest, most_total)}")
    return totals.astype(kernel_index_dtype(dtype))


def _limit(dtype: np.dtype, n: int, most_total: int) -> str:
    if n > _MAX_TOTAL:
        return "takes at most 2**53. Add up the counts of several keys."
    cure = "Pass a wider dtype" if n < 2**31 else "Set jax_enable_x64, and use a 64-bit dtype"
    return f"dtype {dtype} holds every count only up to {most_total}. {cure}."


def _rows(shape: Any, **given: tuple[int, ...]) -> tuple[int, ...]:
    """The rows of the result, which the shapes of `key` and `n` and the rows of `p` must fit."""
    wanted = None if shape is None else as_shape(_OP, shape)
    try:
        rows = lax.broadcast_shapes(*given.values(), wanted or ())
    except (TypeError, ValueError):
        rows = None
    if rows is None or wanted not in (None, rows):
        target = "together" if wanted is None else f"to shape {wanted}"
        raise ShapeError(
            f"{_OP} cannot broadcast key {given['key']}, n {given['n']} and the rows of p "
            f"{given['p']} {target}. Leave the axis of classes out of n and shape."
        )
    return rows


@functools.partial(jax.jit, static_argnames=("rows", "dtype", "most_total"), inline=True)
def _counts(
    key: Array, n: Array, p: Array, rows: tuple[int, ...], dtype: np.dtype, most_total: int
) -> tuple[Array, Array]:
    classes = p.shape[-1]
    require_addressable(_OP, (*rows, classes), kernel_index_dtype(dtype))
    weights = readable(p, log=False)
    if classes == 0:  # Such a row is judged as one with no mass.
        weights = weights.sum(axis=-1, keepdims=True)
    # An unsigned n that this wraps is too large, and becomes negative.
    kind = "f" if jnp.issubdtype(n.dtype, jnp.floating) else "i"
    totals = lax.stop_gradient(n).astype(f"{kind}{max(n.dtype.itemsize, 4)}")
    counts, faults = _MULTINOMIAL_COUNTS(
        **seed_operands(_OP, key, rows),
        weights=weights,
        n=totals,
        dtype=kernel_index_dtype(dtype),
        most_total=most_total,
    )
    return counts[..., :classes].astype(dtype), faults


_MULTINOMIAL_COUNTS = Kernel(_OP, plain_counts.multinomial_counts)
