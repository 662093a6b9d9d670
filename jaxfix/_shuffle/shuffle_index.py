"""A shuffle with random access. core/ops/shuffle_index.h explains the permutation."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._common.arguments import as_operand, require_broadcastable
from jaxfix._common.keys import Key, as_key, seed_operands
from jaxfix._common.narrowing import refuse_wrapping, would_wrap
from jaxfix._jax import Kernel, one_dispatch
from jaxfix._plain import words
from jaxfix._sampling.faults import checked

_OP = "shuffle_index"

_OUTSIDE, _NO_ELEMENTS, _TOO_MANY_ELEMENTS = 1, 2, 3
_CAUSES = {
    _OUTSIDE: "has an index outside range(n). Pass indices from 0 to n - 1",
    _NO_ELEMENTS: "has an n below 1. Pass the number of elements to shuffle",
    _TOO_MANY_ELEMENTS: "has an n too large for the indices' dtype. Give them one that holds n - 1",
}


def _size_on_host(n: Any, given: dict[str, Any]) -> np.ndarray:
    _require_sizes(_as_integers("n", n), _as_integers("indices", given["indices"]).dtype)
    return _unwrapped(np.asarray(n, np.uint64), given)


def _unwrapped(x: Any, _: Any) -> np.ndarray:
    refuse_wrapping(_OP, "", x := _as_integers("", x))
    return x


@one_dispatch(n=_size_on_host, indices=_unwrapped)
def shuffle_index(
    key: Key, n: ArrayLike, indices: ArrayLike, *, check: bool | None = None
) -> Array:
    """Where each index goes under the key's pseudorandom permutation of `range(n)`.

    Time and memory follow the indices and not `n`, so any host can make any batch of any epoch. A
    key, an `n` and an index give one value on every platform and in every dtype.

    Args:
      key: A key, or a batch of keys. All the indices under one key share its permutation.
      n: The number of elements, from 1 to 2**64 - 1. It may be traced, or an array.
      indices: Integers from 0 to `n - 1`, in a dtype that holds `n - 1`.
      check: As in `multinomial`. The faults are an index outside `range(n)`, and a traced `n` that
        is below 1 or too large for the dtype. With `False` they give -1, which in an unsigned dtype
        is its largest value.

    Returns:
      Values of the indices' dtype, in the shape that the keys, `n` and the indices broadcast to.

    The permutation is not that of `randperm`, which is exactly uniform. Another `n` gives an
    unrelated one.

    >>> print(jaxfix.shuffle_index(jax.random.key(0), 5, jnp.arange(5)))
    [2 4 0 1 3]
    >>> print(jaxfix.shuffle_index(jax.random.key(0), 10**9, jnp.array([0, 51_000])))
    [555273000 343542375]
    """
    key, indices = as_key(_OP, key), _as_integers("indices", indices)
    n = _as_integers("n", n)
    require_broadcastable(_OP, key=key, n=n, indices=indices)
    if isinstance(n, np.ndarray):
        _require_sizes(n, indices.dtype)
        n = n.astype("<u8")[..., None].view("<u4")  # JAX might keep only 32 bits.
    else:
        n = _as_words(n)
    if would_wrap(indices) and indices.dtype.kind == "i":
        indices = np.where(indices > np.iinfo(np.int32).max, -1, np.maximum(indices, -1))
    refuse_wrapping(_OP, "indices", indices)
    places, *faults = _shuffle_index(key, n, indices, check is not False)
    if not faults:
        return places
    return checked(_OP, places, faults[0], check, causes=_CAUSES, noun="element")


def _as_integers(name: str, x: Any) -> Any:
    x = jnp.asarray(x) if jax.export.is_symbolic_dim(x) else as_operand(_OP, name, x)
    if isinstance(x, int) and not -(2**63) <= x < 2**64:
        raise OverflowError(f"{_OP} needs {name} below 2**64 and not negative, got {x}")
    if not isinstance(x, Array):
        x = np.asarray(x)
    if not jnp.issubdtype(x.dtype, jnp.integer) or x.dtype.kind not in "iu":
        raise TypeError(f"{_OP} needs 8- to 64-bit integers for {name}, got dtype {x.dtype}")
    return x


def _require_sizes(n: np.ndarray, given: np.dtype) -> None:
    least, most = int(n.min(initial=1)), int(n.max(initial=1))
    if least < 1:
        raise ValueError(f"{_OP} needs n of at least 1, got {least}")
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(given))
    if most - 1 > np.iinfo(dtype).max:
        has_x64 = jax.dtypes.canonicalize_dtype(np.int64) == np.int64
        cure = "" if has_x64 or dtype.itemsize < 4 else ": uint32, or with jax_enable_x64 64 bits"
        raise ValueError(
            f"{_OP} got n = {most}, but the indices' dtype {dtype} serves only up to "
            f"n = {np.iinfo(dtype).max + 1}. Give them a dtype that holds n - 1{cure}."
        )


@functools.partial(jax.jit, inline=True)
def _as_words(n: Array) -> Array:
    word = np.dtype(f"{n.dtype.kind}4")
    return lax.bitcast_convert_type(n, word) if n.dtype.itemsize == 8 else n.astype(word)[..., None]


@functools.partial(jax.jit, static_argnames="faults", inline=True)
def _shuffle_index(key: Array, n: Array, indices: Array, faults: bool) -> list[Array]:
    key_words = seed_operands(_OP, key, ())["key"]
    return _SHUFFLE_INDEX(key=key_words, n=n, indices=indices, faults=faults)


def _plain_shuffle_index(key: Array, n: Array, indices: Array, **_: Any) -> list[Array]:
    """Only 64-bit indices bring any operation wider than 32 bits."""
    word = np.uint64 if indices.dtype.itemsize == 8 else np.uint32
    size = tuple(jnp.pad(n.astype(np.uint32), (0, 2 - n.size)))
    last = words.minus(size, (np.uint32(1), np.uint32(0)))
    is_empty = (n[-1] < 0) | (n == 0).all()
    is_too_large = words.less(words.constant(int(np.iinfo(indices.dtype).max)), last)
    last_cell = last[0] if word == np.uint32 else last[1].astype(word) << 32 | last[0]
    cell = indices.astype(word)
    fault = jnp.where(cell > last_cell, _OUTSIDE, 0)
    fault = jnp.where(is_empty, _NO_ELEMENTS, jnp.where(is_too_large, _TOO_MANY_ELEMENTS, fault))

    step = functools.partial(_step, _round_keys(key, size), last_cell)
    # A walk from outside the range might never enter it.
    cell = lax.while_loop(lambda cell: cell > last_cell, step, step(jnp.where(fault, 0, cell)))
    return [jnp.where(fault, ~word(0), cell), fault]


def _step(keys: words.Words, last: Array, cell: Array) -> Array:
    column_bits = jnp.maximum((8 * last.dtype.itemsize - lax.clz(last)) // 2, 2).astype(np.uint32)
    mask = ~np.uint32(0) >> (32 - column_bits)
    rows = jnp.maximum((last >> column_bits).astype(np.uint32), 3) + 1  # 0 stands for 2^32.

    def hashed(x: Array, key: Array) -> Array:
        x = x * np.uint32(0x9E3779B9) + key
        return (x ^ x >> 16) * np.uint32(0xBB67AE85)

    def two_rounds(pair: Array, halves: words.Words) -> words.Words:
        column, row = halves
        column = column + (hashed(row, keys[0] + pair * keys[2]) >> (32 - column_bits)) & mask
        shift = hashed(column, keys[1] + pair * keys[3])
        shift = jnp.where(rows == 0, shift, words.times((shift,), (rows,))[1])
        return column, row - shift + jnp.where(row < shift, rows, 0)

    halves = cell.astype(np.uint32) & mask, (cell >> column_bits).astype(np.uint32)
    pairs = jnp.maximum((41 + column_bits) // column_bits, 6)
    column, row = lax.fori_loop(np.uint32(0), pairs, two_rounds, halves)
    return row.astype(cell.dtype) << column_bits | column


def _round_keys(key: Array, n: words.Words) -> words.Words:
    """The block that the kernels take from the key's stream: see core/random/philox.h."""
    seed, tag = jnp.zeros(4, np.uint32), np.array([0, 0x6A617866 ^ key.size << 24], np.uint32)
    for group in jnp.pad(key, (0, -key.size % 4)).reshape(-1, 4):
        seed = jnp.stack(_philox(tuple(seed ^ group), tuple(tag)))
    return _philox((*n, seed[2] ^ (64 | 1 << 8), seed[3]), tuple(seed[:2]))


def _philox(counter: words.Words, key: words.Words) -> words.Words:
    def one_round(number: Array, c: words.Words) -> words.Words:
        low0, high0 = words.times((c[0],), (np.uint32(0xD2511F53),))
        low2, high2 = words.times((c[2],), (np.uint32(0xCD9E8D57),))
        key0, key1 = (
            key[0] + number * np.uint32(0x9E3779B9),
            key[1] + number * np.uint32(0xBB67AE85),
        )
        return high2 ^ c[1] ^ key0, low2, high0 ^ c[3] ^ key1, low0

    return lax.fori_loop(np.uint32(0), np.uint32(10), one_round, counter)


_SHUFFLE_INDEX = Kernel("shuffle_index", _plain_shuffle_index)
