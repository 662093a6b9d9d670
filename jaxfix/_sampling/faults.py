"""What `check` does about invalid results. Kernels report a fault code for each row."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxfix._backend import Fault
from jaxfix._common.report import Report
from jaxfix._jax import eager_checks, guarded, is_traced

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
}


def checked(
    op: str,
    results: Any,
    faults: Array,
    check: bool | None,
    *,
    log: bool = False,
    in_band: bool = False,
    causes: Mapping[int, str] | None = None,
    **naming: Any,
) -> Any:
    """Returns `results`, one array or several, having raised for a bad row where `check` says to.

    Args:
      in_band: Whether the results show a fault themselves, by floats that no later step can take
        for valid. Compiled code then raises only if asked to.
      causes: The op's own texts, by fault code.
      naming: Fields of the `Report`.
    """
    _require_check_mode(op, check)
    is_compiled = is_traced(faults) and eager_checks.get() is None
    if not (check or (check is None and not (in_band and is_compiled))):
        return results
    shown = "their results then show it" if in_band else "they then give -1"
    report = Report(
        op,
        tuple((_causes(log) | dict(causes or {})).items()),
        f"If such {naming.get('noun', 'row')}s are expected, pass check=False: {shown}.",
        **naming,
    )
    leaves, tree = jax.tree.flatten(results)
    return jax.tree.unflatten(tree, guarded(faults, leaves, report, always=bool(check)))


@functools.cache
def _causes(log: bool) -> dict[int, str]:
    words = {"value": "logit", "absent": "-inf"} if log else {"value": "weight", "absent": "0"}
    return {fault.value: text.format(**words) for fault, text in _CAUSES.items()}


def _require_check_mode(op: str, check: Any) -> None:
    if check is not None and not isinstance(check, bool | np.bool_):
        cure = " Under jit, list it in static_argnames." if isinstance(check, Array) else ""
        found = "an array" if isinstance(check, Array) else repr(check)
        raise TypeError(f"{op} needs check to be None, True or False, got {found}.{cure}")
