"""What `check` does about invalid draws. Kernels report a fault code for each row."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Fault
from jaxfix._common.arguments import on_host
from jaxfix._jax import is_traced, over_all_rows

_CAUSES = {
    Fault.NAN: "has a NaN {value}. To exclude a class, give it {absent}",
    Fault.NEGATIVE: "has a negative weight. If rounding made it so, pass jnp.maximum(weights, 0)",
    Fault.INFINITE: "has an infinite {value}. To force a class, give the others {absent}",
    Fault.NO_MASS: "has no mass: every {value} is {absent}. Leave each row a class to draw",
    Fault.TOO_FEW_CLASSES: (
        "has fewer classes with a {value} above {absent} than distinct draws. Draw fewer"
    ),
    Fault.TEMPERATURE: "has a negative or NaN temperature. Pass 0 or more",
    Fault.TOP_P: "has a top_p that is not from 0 to 1. Pass 1 to turn it off",
    Fault.MIN_P: "has a min_p that is not from 0 to 1. Pass 0 to turn it off",
    Fault.DRAFT_TOKEN: "has a draft token that is not a class. End a short draft with -1",
    Fault.COUNT_TOTAL: (
        "has an n that is negative, fractional or too large. Pass a whole number up to 2**53, and "
        "a dtype that holds it"
    ),
}


def checked(
    op: str,
    draws: Any,
    faults: Array,
    check: bool | None,
    *,
    log: bool,
    in_band: bool = False,
    causes: Any = None,
) -> Any:
    """Returns `draws`, one array or several, having raised for a bad row where `check` says to."""
    _require_check_mode(op, check)
    _CAUSES.update(causes or {})
    if not is_traced(faults):
        if check is None or check:
            _raise_now(faults, op, log)
    elif check:
        # The results pass through, so that waiting for one raises even if each op runs by itself.
        leaves, tree = jax.tree.flatten(draws)
        return jax.tree.unflatten(tree, _require_valid(faults, *leaves, op=op, log=log))
    return draws


def _require_check_mode(op: str, check: Any) -> None:
    if check is not None and not isinstance(check, bool | np.bool_):
        cure = " Under jit, list it in static_argnames." if isinstance(check, Array) else ""
        found = "an array" if isinstance(check, Array) else repr(check)
        raise TypeError(f"{op} needs check to be None, True or False, got {found}.{cure}")


def _raise_now(faults: Array, op: str, log: bool) -> None:
    if faults.size and on_host(faults if faults.is_fully_addressable else faults.any()).any():
        _fail(op, log, *jax.tree.map(on_host, _first_fault(faults)))


def _guard(
    faults: Array, draws: Sequence[Array], *, in_step: bool, op: str, log: bool
) -> Sequence[Array]:
    if not is_traced(faults):
        _raise_now(faults, op, log)
    elif faults.size:
        if axes := _manual_axes(faults):
            return _guard_shards(faults, draws, axes, in_step, op, log)
        fail = functools.partial(_fail, op, log)
        lax.cond(faults.any(), lambda: _call_back(fail, *_first_fault(faults)), lambda: None)
    return draws


def _manual_axes(faults: Array) -> dict[Hashable, int]:
    """The sizes of the axes of `shard_map` or `pmap` along which devices may hold other rows."""
    aval = jax.typeof(faults)
    mesh = aval.sharding.mesh
    # Without check_vma, nothing is marked as varying.
    varying = aval.manual_axis_type.varying or mesh.manual_axes
    return {name: size for name, size in mesh.shape.items() if name in varying and size > 1}


def _guard_shards(
    faults: Array,
    draws: Sequence[Array],
    axes: dict[Hashable, int],
    in_step: bool,
    op: str,
    log: bool,
) -> list[Array]:
    """Devices that are known to get here together all raise. Otherwise, those with a fault do.

    A device that raises alone leaves the others waiting in their next collective. But to agree
    takes a collective too, which in a branch that only some take would hang a valid program.
    """
    names, shards = tuple(axes), math.prod(axes.values())
    shard = lax.axis_index(names)
    first = jnp.where(faults.any(), shard, shards)
    if in_step:
        first = lax.pmin(first, names)

    def report() -> bool:
        code, row = _first_fault(faults)
        found = jnp.stack([code.astype(np.uint32), *row])
        if in_step:
            found = lax.psum(jnp.where(shard == first, found, 0), names)
        rows = faults.shape[0] if row else 1
        _call_back(functools.partial(_fail_in_shard, op, log, rows), first, found)
        return True

    failed = lax.cond(first < shards, report, lambda: False)
    # What uses the draws waits for the verdict, so that no device enters a collective on them.
    return [jnp.where(failed, jnp.zeros_like(x), x) for x in draws] if in_step else list(draws)


def _call_back(function: Any, *operands: Any) -> None:
    def call(*operands: Any) -> None:
        # Partitioned, so that every device raises and none is left waiting in a collective.
        jax.debug.callback(function, *operands, partitioned=True)

    mesh = jax.typeof(operands[0]).sharding.mesh
    if mesh.manual_axes and mesh.explicit_axes:
        # JAX cannot lower a callback on such a mesh, so make the other axes manual too.
        others = {*mesh.axis_names} - {*mesh.manual_axes}
        jax.shard_map(call, mesh=mesh, in_specs=jax.P(), out_specs=None, axis_names=others)(
            *operands
        )
    else:
        call(*operands)


@jax.jit
def _first_fault(faults: Array) -> tuple[Array, list[Array]]:
    """The code and index of the first row with a fault, by reductions that suit any sharding."""
    candidates, row = faults != 0, []
    for axis, size in enumerate(faults.shape):
        index = lax.broadcasted_iota(np.uint32, faults.shape, axis)
        row.append(jnp.where(candidates, index, np.uint32(min(size, 2**32 - 1))).min())
        candidates &= index == row[-1]
    return jnp.where(candidates, faults, 0).max(), row


def _fail_in_shard(op: str, log: bool, rows: int, shard: Any, found: Any) -> None:
    """Numbers the row as if the shards were joined along their first axis."""
    code, *row = found.tolist()
    outer, *inner = row or [0]
    place = f" It is {_row_name(row)} of shard {int(shard)}."
    _fail(op, log, code, [int(shard) * rows + outer, *inner], place)


def _fail(op: str, log: bool, code: Any, row: list[Any], place: str = "") -> None:
    words = {"value": "logit", "absent": "-inf"} if log else {"value": "weight", "absent": "0"}
    raise ValueError(f"{op}: {_row_name(row)} {_cause(int(code)).format(**words)}.{place}")


def _cause(code: int) -> str:
    return next(text for fault, text in _CAUSES.items() if getattr(fault, "value", fault) == code)


def _row_name(row: list[Any]) -> str:
    index = tuple(map(int, row))
    return f"row {index[0] if len(index) == 1 else index}" if index else "the row"


_require_valid = over_all_rows("require_valid", _guard)
