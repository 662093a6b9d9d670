"""Makes JAX primitives of FFI targets. Only this subpackage touches JAX's unstable APIs."""

from jaxfix._jax.elementwise import Elementwise, Fusible
from jaxfix._jax.formula import Formula
from jaxfix._jax.guard import over_all_rows
from jaxfix._jax.kernel import Kernel, rows_of_zeros
from jaxfix._jax.shortcut import with_shortcut
from jaxfix._jax.tracing import at_least_one, is_traced
from jaxfix._jax.types import Operands, Result, Workspace

__all__ = [
    "Elementwise",
    "Formula",
    "Fusible",
    "Kernel",
    "Operands",
    "Result",
    "Workspace",
    "at_least_one",
    "is_traced",
    "over_all_rows",
    "rows_of_zeros",
    "with_shortcut",
]
