"""Exact, reproducible and fast multinomial, randperm, remainder and digamma for JAX."""

from jaxfix._backend import EXPORT_CHECKS
from jaxfix._polygamma import digamma, polygamma, trigamma
from jaxfix._remainder import divmod, floor_divide, fmod, mod, remainder
