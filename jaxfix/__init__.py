"""Exact, reproducible and fast multinomial, randperm, remainder and digamma for JAX."""

from jaxfix._backend import EXPORT_CHECKS
from jaxfix._dropins import categorical, choice, permutation
from jaxfix._multinomial import multinomial
from jaxfix._polygamma import digamma, polygamma, trigamma
from jaxfix._randperm import randperm
from jaxfix._remainder import divmod, floor_divide, fmod, mod, remainder
from jaxfix._resample import resample
from jaxfix._sample_logits import sample_logits

__all__ = [
    "EXPORT_CHECKS",
    "categorical",
    "choice",
    "digamma",
    "divmod",
    "floor_divide",
    "fmod",
    "mod",
    "multinomial",
    "permutation",
    "polygamma",
    "randperm",
    "remainder",
    "resample",
    "sample_logits",
    "trigamma",
]
