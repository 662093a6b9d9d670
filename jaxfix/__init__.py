"""Exact, reproducible and fast multinomial, randperm, remainder and digamma for JAX."""

from jaxfix._backend import EXPORT_CHECKS
from jaxfix._decoding.sample_logits import sample_logits
from jaxfix._dropins.categorical import categorical
from jaxfix._dropins.choice import choice
from jaxfix._dropins.permutation import permutation
from jaxfix._remainder.functions import divmod, floor_divide, fmod, mod, remainder
from jaxfix._sampling.multinomial import multinomial
from jaxfix._sampling.resample import resample
from jaxfix._shuffle.randperm import randperm
from jaxfix._special.polygamma import digamma, polygamma, trigamma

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
