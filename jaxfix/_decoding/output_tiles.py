"""One device's share of an output layer, cut into tiles of tokens x classes.

Both passes cut the same tiles. A product of another shape would round differently, and a class at
the boundary of a filter could then change sides between them.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._common.dtypes import FLOATS
from jaxfix._decoding import masks
from jaxfix._jax import Site, at_most


class Options(NamedTuple):
    classes: int
    filters: int
    softcap: float | None
    entropy: bool
    product_dtype: np.dtype
    precision: str | None

    @property
    def wide(self) -> np.dtype:
        return np.promote_types(self.product_dtype, np.float32)


class Limits(NamedTuple):
    """The most elements of each temporary. Wider dtypes get fewer."""

    # A tile of float32 logits.
    tile: int
    # A 16-bit block of `hidden` or `weight`.
    block: int
    # The whole rows of logits that filters need.
    rows: int
    # A tile's tokens. With more, its rows would be too short for the kernels to be fast.
    tokens: int


_LIMITS = {
    "cuda": Limits(tile=2**26, block=2**25, rows=5 * 2**25, tokens=8192),
    "cpu": Limits(tile=2**22, block=2**23, rows=2**24, tokens=2048),
    None: Limits(tile=2**24, block=2**24, rows=2**24, tokens=4096),
}
# The summaries of tiles that the forward pass holds before it merges them.
_MOST_SUMMARIES = 2**21
# A longer `among` is sorted again for each tile, as a sorted copy would not fit.
_MOST_SORTED = 2**24


def product_dtype(hidden: np.dtype, weight: np.dtype) -> np.dtype:
    floats = {dtype for dtype in (hidden, weight) if dtype in FLOATS}
    if len(floats) == 1:
        return floats.pop()
    return np.dtype(np.float64 if np.dtype(np.float64) in floats else np.float32)


class Blocks(NamedTuple):
    """Equal blocks that cover `size`. The last moves back to fit, and overlaps the one before."""

    size: Any
    length: Any

    @classmethod
    def of(cls, size: Any, most: int) -> "Blocks":
        most = max(most, 1)
        if jax.export.is_symbolic_dim(size):
            return cls(size, at_most(size, most))
        step = 128 if most >= 256 else 1  # Products of other sizes are far slower on a GPU.
        count = -(-size // (most - most % step))
        return cls(size, min(-(-size // (count * step)) * step, size))

    @property
    def count(self) -> Any:
        return -(-self.size // self.length)

    def start(self, i: Array) -> Array:
        return jnp.minimum(i * self.length, self.size - self.length).astype(np.int32)

    def fresh(self, i: Array) -> Array:
        """Which of a block's places the block before it does not have."""
        return jnp.arange(self.length) >= i * self.length - self.start(i)

    def take(self, x: Array, i: Array, axis: int) -> Array:
        return lax.dynamic_slice_in_dim(x, self.start(i), self.length, axis)

    def put(self, x: Array, block: Array, i: Array, axis: int) -> Array:
        return lax.dynamic_update_slice_in_dim(x, block.astype(x.dtype), self.start(i), axis)

    def loop(self, step: Callable[[Array, Any], Any], carry: Any) -> Any:
        """From the last block, so that what `put` leaves in the overlap is the earlier block's."""
        return lax.fori_loop(0, self.count, lambda i, x: step(self.count - 1 - i, x), carry)


class Tiles:
    """Rows are laid out as `[variants, tokens, core]`. A token's variants share its product.

    Args:
      weight: `[classes, width]` if the site has it transposed.
      first_class: Where this device's classes start in the whole row.
      row_copies: How many arrays of its own share of whole rows the device holds at once.
    """

    def __init__(
        self,
        options: Options,
        site: Site,
        rows: dict[str, Array],
        weights: dict[str, Array],
        first_class: Any,
        row_copies: int,
    ) -> None:
        self.options, self.first_class, self._platform = options, first_class, site.platform
        self.weights, self.weight = weights, weights["weight"]
        self.class_axis = 0 if "weight" in site.transposed else 1
        *own, width = rows["hidden"].shape
        self.shape = lax.broadcast_shapes(*(x.shape[:-1] for x in rows.values()))
        self.shapes = {name: x.shape for name, x in rows.items()}
        self._order = sorted(range(len(own)), key=lambda axis: own[axis] != 1)
        self.variants = math.prod(n for n, m in zip(self.shape, own, strict=True) if m == 1)
        self.hidden = rows["hidden"].reshape(math.prod(own), width)
        self.tokens, self.classes = self._blocks(_LIMITS[site.platform], row_copies)

        # A mask is too large to broadcast, so a row holds its index in a table of them.
        self._tables = {k: lax.collapse(rows[k], 0, -1) for k in rows.keys() & {"mask", "among"}}
        self.rows = {
            k: self.laid_out(x) for k, x in rows.items() if k not in (*self._tables, "hidden")
        }
        for name, table in self._tables.items():
            if len(table) != 1:
                self.rows[name] = self.laid_out(
                    jnp.arange(table.shape[0]).reshape(*rows[name].shape[:-1], 1)
                )
        size = rows["among"].size if "among" in rows else _MOST_SORTED
        self._is_sorted = not jax.export.is_symbolic_dim(size) and size < _MOST_SORTED
        if self._is_sorted:
            self._tables["among"] = masks.distinct(self._tables["among"])

    def _blocks(self, limits: Limits, row_copies: int) -> tuple[Blocks, Blocks]:
        (count, width), classes = self.hidden.shape, self.weight.shape[self.class_axis]
        tile, rows = (n * 4 // self.options.wide.itemsize for n in (limits.tile, limits.rows))
        copies = 1 if self.variants == 1 else 2  # Their gradients are summed in one more tile.
        tile //= copies
        most = limits.block * 2 // self.options.product_dtype.itemsize // max(width, 1)
        tokens = min(most, limits.tokens // copies)
        if self.options.filters:
            tokens = min(tokens, rows // (classes * row_copies))
        elif not jax.export.is_symbolic_dim(self.variants):
            summaries = self.variants * -(-classes // max(min(most, tile // max(tokens, 1)), 1))
            tokens = min(tokens, _MOST_SUMMARIES // summaries)
        by_tokens = Blocks.of(count, tokens)
        if not jax.export.is_symbolic_dim(count):
            tokens = by_tokens.length
        return by_tokens, Blocks.of(classes, min(most, tile // max(tokens, 1)))

    def laid_out(self, x: Array) -> Array:
        whole = jnp.broadcast_to(x, (*self.shape, x.shape[-1])).transpose(*self._order, -1)
        return whole.reshape(self.variants, self.tokens.size, x.shape[-1])

    def as_given(self, x: Array) -> Array:
        ordered = x.reshape(*(self.shape[axis] for axis in self._order), x.shape[-1])
        return ordered.transpose(*np.argsort(self._order), -1)

    def of_tokens(self, arrays: Any, i: Array) -> Any:
        return jax.tree.map(lambda x: self.tokens.take(x, i, 1), arrays)

    def hidden_block(self, i: Array) -> Array:
        return self._factor(self.tokens, self.hidden, i, 0)

    def weight_block(self, j: Array) -> Array:
        return self._factor(self.classes, self.weight, j, self.class_axis)

    def _factor(self, blocks: Blocks, x: Array, i: Array, axis: int) -> Array:
        # Or XLA may widen the whole array. On a GPU it does not, and fails on this for a constant.
        if self._platform == "cpu":
            x, i = lax.optimization_barrier((x, i))
        # Or it may fuse each pass's product in its own way.
        return lax.optimization_barrier(blocks.take(x, i, axis).astype(self.options.product_dtype))

    def product(self, a: Array, a_axis: int, b: Array, b_axis: int) -> Array:
        axes = ((a_axis,), (b_axis,)), ((), ())
        return lax.dot_general(a, b, axes, self.options.precision, self.options.wide)

    def logits(self, hidden: Array, weight: Array, j: Array) -> Array:
        x = lax.optimization_barrier(self.product(hidden, 1, weight, 1 - self.class_axis))
        if "bias" in self.weights:
            x += self.classes.take(self.weights["bias"], j, 0).astype(x.dtype)
        if cap := self.options.softcap:
            x = cap * jnp.tanh(x / cap)
        return lax.optimization_barrier(x) if self.options.filters else x

    def mask(self, rows: dict[str, Array], j: Array | None) -> Array | None:
        """The packed mask of one variant's rows: of block j's fresh classes, or of all ours."""
        start: Any = np.int32(0)
        size, found = self.classes.size, []
        if j is not None:
            start, size = self.classes.start(j), self.classes.length
            if self.classes.size % size:
                found.append(masks.packed(self.classes.fresh(j))[None])
        first = jnp.asarray(self.first_class + start, np.int32)
        for name, table in self._tables.items():
            index = rows.get(name, jnp.zeros((1, 1), np.int32))
            if name == "among":
                among = table[index[:, 0]]
                among = among if self._is_sorted else masks.distinct(among)
                found.append(masks.listed(among, self.options.classes, first, size))
            elif table.dtype == np.bool_:  # It is split as the classes are.
                pieces = jax.vmap(
                    lambda row, x=table: lax.dynamic_slice(x, (row, start), (1, size))
                )
                found.append(masks.packed(pieces(index[:, 0].astype(np.int32))[:, 0]))
            else:
                columns = first // 32 + jnp.arange(masks.word_count(size) + 1)
                words = masks.packed(table.at[index, columns].get(mode="clip"))
                found.append(masks.window(words, first % 32))
        return functools.reduce(jnp.bitwise_and, found) if found else None
