"""Makes JAX primitives of FFI targets. Only this subpackage touches JAX's unstable APIs."""

from jaxfix._jax.elementwise import Elementwise, Fusible
from jaxfix._jax.guard import guarded
from jaxfix._jax.kernel import Kernel, rows_of_zeros
from jaxfix._jax.shortcut import with_shortcut
from jaxfix._jax.tracing import at_least_one, is_traced, on_host, row_major_index
from jaxfix._jax.types import Result

__all__ = [
    "Elementwise",
    "Fusible",
    "Kernel",
    "Result",
    "at_least_one",
    "guarded",
    "is_traced",
    "on_host",
    "row_major_index",
    "rows_of_zeros",
    "with_shortcut",
]
