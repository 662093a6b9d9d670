"""What `check` does about invalid draws. Kernels report a fault code for each row."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._primitive import over_all_rows

# In the order of Fault in core/calls.h, from code 1.
_CAUSES = (
    "has a NaN {value}",
    "has a negative weight",
    "has an infinite {value}",
    "has no mass: every {value} is {absent}",
    "has fewer classes with a {value} above {absent} than distinct draws",
    "has a negative or NaN temperature",
    "has a negative top_k",
    "has a top_p that is not from 0 to 1",
    "has a min_p that is not from 0 to 1",
)


def checked(op: str, draws: Any, faults: Array, check: bool | None, *, log: bool) -> Any:
    """Returns `draws`, one array or several, having raised for a bad row where `check` says to."""
    if check is not None and not isinstance(check, bool | np.bool_):
        raise TypeError(f"{op} needs check to be None, True or False, got {check!r}")
    if not isinstance(faults, jax.core.Tracer):
        if check is None or check:
            _raise_on_fault(faults, op=op, log=log)
    elif check:
        # The results pass through, so that waiting for one raises even if each op runs by itself.
        leaves, tree = jax.tree.flatten(draws)
        return jax.tree.unflatten(tree, _require_valid(faults, *leaves, op=op, log=log))
    return draws


def _raise_on_fault(faults: Array, *, op: str, log: bool) -> None:
    if faults.size == 0:
        return
    if isinstance(faults, jax.core.Tracer):
        # Partitioned, so that every device raises and none is left waiting in a collective.
        report = functools.partial(jax.debug.callback, partitioned=True)
        fail = functools.partial(report, functools.partial(_fail, op, log))
        lax.cond(faults.any(), lambda: fail(*_first_fault(faults)), lambda: None)
    elif np.asarray(faults).any() if faults.is_fully_addressable else faults.any():
        _fail(op, log, *_first_fault(faults))


@jax.jit
def _first_fault(faults: Array) -> tuple[Array, list[Array]]:
    """The code and index of the first row with a fault, by reductions that suit any sharding."""
    candidates, row = faults != 0, []
    for axis, size in enumerate(faults.shape[:-1]):
        index = lax.broadcasted_iota(np.uint32, faults.shape, axis)
        row.append(jnp.where(candidates, index, np.uint32(min(size, 2**32 - 1))).min())
        candidates &= index == row[-1]
    return jnp.where(candidates, faults, 0).max(), row


def _fail(op: str, log: bool, code: Any, row: list[Any]) -> None:
    index = tuple(map(int, row))
    name = f"row {index[0] if len(index) == 1 else index}" if index else "the row"
    words = {"value": "logit", "absent": "-inf"} if log else {"value": "weight", "absent": "0"}
    raise ValueError(f"{op}: {name} {_CAUSES[int(code) - 1].format(**words)}")


_require_valid = over_all_rows("require_valid", _raise_on_fault)
