"""A pytree of weights and their sums."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxfix._backend import Fault, Method
from jaxfix._common.arguments import MAX_CLASSES, MAX_SIZE, one_of, static_flag, static_size
from jaxfix._common.dtypes import FLOATS, draw_dtype
from jaxfix._common.keys import Key, as_key
from jaxfix._jax import one_dispatch
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import require_weights
from jaxfix._table import kernels
from jaxfix._table.arguments import (
    as_indices,
    as_stored_weights,
    as_values,
    require_leaves,
    rounded,
)

Placement = Literal["multinomial", "stratified", "systematic"]

# A table's static part is `log`, plus this if its rows were shifted or scaled.
_MOVED = 2

_CAUSES = {
    Fault.STALE_SUMS.value: "has weights that disagree with their stored sums. Change them only "
    "with set, restore a table with its own log, or build it again with WeightTable(table.weights)"
}


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class WeightTable:
    """Weights that are summed once, so that a draw with replacement need not read the whole row.

    It is an immutable pytree, for prioritised replay, negative sampling, and any loop whose weights
    barely change. `table.weights` and `table.log` give back the arguments.

    Args:
      weights: `[..., classes]`, as in `multinomial`. Unless they are 16- to 64-bit floats, they are
        stored as float32. Rows whose odds that would spoil are shifted or scaled first, and such
        a table refuses `set`. A bad or empty row is legal until it is drawn from.
      log: Whether they are logits. Static, and not a leaf, so a checkpoint must restore it.

    Change the weights only with `set`: a draw that finds them at odds with their sums is a fault.
    No gradient passes through a table. The sums take 0.55 bytes a class, and under 300 more a row.

    >>> table = jaxfix.WeightTable(jnp.array([1.0, 0.0, 3.0, 0.0]))
    >>> table = table.set(jnp.array([0, 2, 3]), jnp.array([0.0, 0.0, 5.0]))
    >>> print(table.sample(jax.random.key(0), 3), table.probability(jnp.array([2, 3])))
    [3 3 3] [0. 1.]
    """

    weights: Array
    log: bool
    _sums: tuple[Array, ...] = dataclasses.field(repr=False)
    _is_moved: bool = dataclasses.field(default=False, repr=False)

    def __init__(self, weights: ArrayLike, *, log: bool = False) -> None:
        op = "WeightTable"
        log = static_flag(op, "log", log)
        given, is_moved = as_stored_weights(op, weights, log)
        self._fill(log | is_moved * _MOVED, _built(given, log))

    @one_dispatch("num_samples")
    def sample(
        self,
        key: Key,
        num_samples: SupportsIndex,
        *,
        method: Placement = "multinomial",
        dtype: DTypeLike | None = None,
        check: bool | None = None,
    ) -> Array:
        """Draws `[..., num_samples]` classes with replacement.

        Args:
          key, num_samples, dtype, check: As in `multinomial`.
          method: `"multinomial"` makes independent draws, which are exactly those of
            `multinomial(key, table.weights, num_samples, True)`. With `log` and one key they are
            those of `categorical`, with their axis last. `"stratified"` and `"systematic"` draw
            once from each of `num_samples` equal shares of the total, in rising order, and equal
            `resample` with that method.
        """
        op = "WeightTable.sample"
        leaves = self._checked_leaves(op)
        is_independent = one_of(op, "method", method, Placement) == "multinomial"
        placed = Method.INDEPENDENT if is_independent else Method[method.upper()]
        most = MAX_SIZE if is_independent else MAX_CLASSES
        draws = static_size(op, "num_samples", num_samples, most)
        classes = require_weights(op, "weights", self.weights, draws).shape[-1]
        chosen = draw_dtype(op, classes, dtype)
        key = as_key(op, key)
        indices, faults = kernels.sample(op, key, leaves, draws, placed.value, chosen, self.log)
        return checked(op, indices, faults, check, log=self.log, causes=_CAUSES, last_axis="draw")

    @one_dispatch(values=lambda x, given: rounded(x, given["self"].weights.dtype))
    def set(self, indices: ArrayLike, values: ArrayLike) -> "WeightTable":
        """Changes some weights. The new table equals one built afresh, so nothing drifts.

        Args:
          indices: `[..., m]` classes, whose leading axes broadcast against the rows. Of repeated
            ones the last wins. One outside the row, -1 included, is dropped.
          values: The new weights, which broadcast to `indices`. They are rounded to the table's
            dtype.

        As a `lax.scan` carry, or when donated, a table is changed in place, in time
        O(512 m + classes / 512). Otherwise it is copied.
        """
        op = "WeightTable.set"
        leaves = self._checked_leaves(op)
        if self._is_moved:
            raise ValueError(
                f"{op} cannot add to weights that were shifted or scaled to fit float32. "
                "Shift or scale them all yourself before building the table, or set jax_enable_x64 "
                "and pass float64."
            )
        listed = as_indices(op, indices, self.weights)
        static_size(op, "number of indices", listed.shape[-1], MAX_CLASSES)  # It sizes a workspace.
        values = as_values(op, values, listed, self.weights)
        return _unflatten(self.log, kernels.update(leaves, listed, values, self.log))

    @one_dispatch()
    def probability(self, indices: ArrayLike) -> Array:
        """Gives each weight over its row's total, within 2**-16 relative.

        Args:
          indices: `[..., m]` classes, whose leading axes broadcast against the rows.

        Returns:
          `[..., m]` float32, which is NaN outside the row and for a bad or empty row.
        """
        op = "WeightTable.probability"
        leaves = self._checked_leaves(op)
        return kernels.probability(leaves, as_indices(op, indices, self.weights), self.log)

    def _fill(self, flags: int, leaves: Iterable[Any]) -> None:
        weights, *sums = leaves
        vars(self).update(
            weights=weights, log=bool(flags & 1), _sums=tuple(sums), _is_moved=flags >= _MOVED
        )

    def _leaves(self) -> dict[str, Any]:
        return dict(zip(kernels.LEAVES, (self.weights, *self._sums), strict=True))

    def _checked_leaves(self, op: str) -> kernels.Leaves:
        require_leaves(op, leaves := self._leaves())
        return leaves


@one_dispatch(weights=lambda x, _: x.copy())  # A call may read it after it has returned.
def _built(weights: Any, log: bool) -> list[Array]:
    dtype = jax.dtypes.canonicalize_dtype(weights.dtype) if weights.dtype in FLOATS else np.float32
    # A copy, so that writing to a NumPy array or donating the table cannot harm the other.
    return kernels.build(jnp.array(weights, dtype), log)


def _flatten(table: WeightTable) -> tuple[list[tuple[Any, Any]], int]:
    leaves = [(jax.tree_util.DictKey(name), x) for name, x in table._leaves().items()]
    return leaves, table.log | _MOVED if table._is_moved else table.log


def _unflatten(flags: int, leaves: Iterable[Any]) -> WeightTable:
    table = object.__new__(WeightTable)
    table._fill(flags, leaves)
    return table


WeightTable.__module__ = "jaxfix"  # A pickle names the class, and must outlive this file's path.
jax.tree_util.register_pytree_with_keys(WeightTable, _flatten, _unflatten)
jax.export.register_pytree_node_serialization(
    WeightTable,
    serialized_name="jaxfix.WeightTable",
    serialize_auxdata=lambda flags: bytes([flags]),
    deserialize_auxdata=lambda data: data[0],
)
