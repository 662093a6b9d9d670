"""Which classes a row allows: as bools, as packed bits, or as a short list."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

from jaxfix._common.arguments import as_operand
from jaxfix._decoding.tokens import as_tokens
from jaxfix._jax import on_host
from jaxfix._sampling.weights import is_moved_to_top

EVERY_BIT = np.uint32(2**32 - 1)


def word_count(classes: int) -> int:
    return -(-classes // 32)


def as_mask(op: str, mask: Any, classes: int) -> Any:
    mask = as_operand(op, "mask", mask)
    mask = mask if hasattr(mask, "dtype") else np.asarray(mask)
    dtype, shape, words = mask.dtype, mask.shape, word_count(classes)
    forms = f"bools of shape [..., {classes}], or uint32 or int32 bits of shape [..., {words}]"
    if dtype not in (np.bool_, np.uint32, np.int32):
        cure = "Pass mask != 0 for zeros and ones, or mask == 0 for one that is added to logits."
        raise TypeError(f"{op} needs a mask of {forms}, got dtype {dtype}. {cure}")
    if shape[-1:] != (classes if dtype == np.bool_ else words,):
        cure = "Make it for the logits' class count, padding included."
        if shape[-1:] == (classes,):
            cure = "Pass mask != 0 for zeros and ones."
        raise ValueError(f"{op} needs a mask of {forms}, got {dtype} of shape {shape}. {cure}")
    return mask


def as_among(op: str, among: Any) -> Any:
    among = as_tokens(op, "among", among)
    if among.ndim == 0:
        raise ValueError(f"{op} needs among of shape [..., k], got a scalar")
    return among


def packed(mask: Array) -> Array:
    """Class i is bit i % 32 of word i // 32."""
    if mask.dtype != np.bool_:
        return lax.bitcast_convert_type(mask, np.uint32)
    return _by_whole_rows(_packed_bools, mask)


def _packed_bools(mask: Array) -> Array:
    *rows, classes = mask.shape
    whole = jnp.pad(mask, [(0, 0)] * len(rows) + [(0, -classes % 32)])
    bits = whole.reshape(*rows, word_count(classes), 32).astype(np.uint32)
    places = lax.broadcasted_iota(np.uint32, bits.shape, bits.ndim - 1)
    return lax.reduce_or(bits << places, [bits.ndim - 1])


def unpacked(words: Array, classes: int) -> Array:
    """A class past the last word is not allowed."""
    *rows, count = words.shape
    places = lax.broadcasted_iota(np.uint32, (*rows, count, 32), words.ndim)
    bits = ((words[..., None] >> places) & 1).reshape(*rows, 32 * count)
    return lax.pad(bits != 0, False, [(0, 0, 0)] * len(rows) + [(0, classes - 32 * count, 0)])


def applied(words: Array | None, x: Array, otherwise: Any = -np.inf) -> Array:
    return x if words is None else jnp.where(unpacked(words, x.shape[-1]), x, otherwise)


def masked(plain: Callable[..., Sequence[Array]]) -> Callable[..., Sequence[Array]]:
    """Gives a kernel's plain function a `mask` too, which puts -inf in each operand of logits."""

    def call(mask: Array | None = None, **given: Any) -> Sequence[Array]:
        if mask is None:
            return plain(**given)
        logits = {name: x for name, x in given.items() if name.endswith("logits")}
        allowed = unpacked(mask, [*logits.values()][-1].shape[-1])
        for name, x in logits.items():
            # A draft model has fewer positions than the target's mask, and may have other classes.
            own = allowed[tuple(map(slice, x.shape))]
            own = jnp.pad(own, [(0, 0)] * (x.ndim - 1) + [(0, x.shape[-1] - own.shape[-1])])
            given[name] = jnp.where(own, x, jnp.full((), -np.inf, x.dtype))
        return plain(**given)

    return call


def without_masked_integers(logits: Array, words: Any) -> Array:
    """Integers are read less their row's largest, which must be that of an allowed class."""
    if not is_moved_to_top(logits):
        return logits
    least, most = map(logits.dtype.type, (jnp.iinfo(logits.dtype).min, jnp.iinfo(logits.dtype).max))
    ceiling = _by_whole_rows(lambda x: jnp.where(unpacked(x, logits.shape[-1]), most, least), words)
    with jax.numpy_rank_promotion("allow"):
        return jnp.minimum(logits, ceiling)


def applied_on_host(logits: np.ndarray, mask: Any) -> np.ndarray:
    allowed = np.asarray(on_host(mask))
    is_packed = allowed.dtype != np.bool_
    octets = allowed.copy().view(np.uint8) if is_packed else np.packbits(allowed, -1, "little")
    allowed = np.unpackbits(octets, -1, logits.shape[-1], "little") != 0
    return np.where(allowed, logits, -np.inf if logits.dtype.kind == "f" else logits.min(initial=0))


def window(words: Array, first: Array) -> Array:
    """Each row's bits from bit `first`, under 32, in one word fewer."""
    shift = first.astype(np.uint32)
    return words[..., :-1] >> shift | words[..., 1:] << 1 << (31 - shift)


def distinct(among: Array) -> Array:
    """With padding in place of each repeat."""

    def without_repeats(among: Array) -> Array:
        rising = jnp.sort(among, stable=False)
        return jnp.where(rising == jnp.roll(rising, 1, -1).at[..., :1].set(-1), -1, rising)

    return _by_whole_rows(without_repeats, among)


def listed(among: Array, classes: int, start: Any = 0, size: int | None = None) -> Array:
    """The packed mask of `distinct` classes, or the `size` bits of it from `start`.

    A list of padding alone allows every class. One with an entry past the row allows none.
    """
    size = classes if size is None else size

    @functools.partial(jnp.vectorize, signature="(k)->(words)")
    def of_rows(among: Array) -> Array:
        index = among - start
        bits = ((index >= 0) & (index < size)).astype(np.uint32) << (index & 31).astype(np.uint32)
        words = jnp.zeros(word_count(size), np.uint32)
        words = words.at[index >> 5].add(bits, mode="drop", wrap_negative_indices=False)
        words = jnp.where((among < 0).all(), EVERY_BIT, words)
        return jnp.where((among >= classes).any(), 0, words)

    return _by_whole_rows(of_rows, among)


def _by_whole_rows(function: Any, x: Array) -> Array:
    """An explicit mesh refuses to reshape, sort or scatter along a split axis."""
    sharding = jax.typeof(x).sharding
    if not (axes := sharding.mesh.explicit_axes):
        return function(x)
    rows = NamedSharding(sharding.mesh, PartitionSpec(*sharding.spec[:-1], None))
    return jax.sharding.auto_axes(function, axes=axes, out_sharding=rows)(x)
