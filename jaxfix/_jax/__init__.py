"""Makes JAX primitives of FFI targets. Only this subpackage touches JAX's unstable APIs."""

from jaxfix._jax.eager import eager_checks, one_dispatch
from jaxfix._jax.elementwise import Elementwise, Fusible
from jaxfix._jax.formula import Formula
from jaxfix._jax.guard import guarded
from jaxfix._jax.kernel import Kernel, rows_of_zeros
from jaxfix._jax.layer import Site, layer
from jaxfix._jax.positions import counted_positions
from jaxfix._jax.rowwise import Target, by_target, linear, with_tangents
from jaxfix._jax.shortcut import with_shortcut
from jaxfix._jax.tracing import (
    at_least_one,
    at_most,
    is_traced,
    on_host,
    row_major_index,
    sharded_by_xla,
)
from jaxfix._jax.types import Operands, Result

__all__ = [
    "Elementwise",
    "Formula",
    "Fusible",
    "Kernel",
    "Operands",
    "Result",
    "Site",
    "Target",
    "at_least_one",
    "at_most",
    "by_target",
    "counted_positions",
    "eager_checks",
    "guarded",
    "is_traced",
    "layer",
    "linear",
    "on_host",
    "one_dispatch",
    "row_major_index",
    "rows_of_zeros",
    "sharded_by_xla",
    "with_shortcut",
    "with_tangents",
]
