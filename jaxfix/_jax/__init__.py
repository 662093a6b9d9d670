"""Makes JAX primitives of FFI targets. Only this subpackage touches JAX's unstable APIs."""

from jaxfix._jax.elementwise import Elementwise, Fusible
from jaxfix._jax.guard import over_all_rows
from jaxfix._jax.kernel import Kernel, rows_of_zeros
from jaxfix._jax.rowwise import Target, by_target, linear, with_tangents
from jaxfix._jax.shortcut import with_shortcut
from jaxfix._jax.tracing import at_least_one, is_traced
from jaxfix._jax.types import Operands, Result, Workspace

__all__ = [
    "Elementwise",
    "Fusible",
    "Kernel",
    "Operands",
    "Result",
    "Target",
    "Workspace",
    "at_least_one",
    "by_target",
    "is_traced",
    "linear",
    "over_all_rows",
    "rows_of_zeros",
    "with_shortcut",
    "with_tangents",
]
