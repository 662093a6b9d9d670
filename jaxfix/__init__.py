"""Exact, reproducible and fast multinomial, randperm, remainder and digamma for JAX."""

from jaxfix import stats as stats
from jaxfix._backend import EXPORT_CHECKS
from jaxfix._counts.multinomial_counts import multinomial_counts
from jaxfix._decoding.filter_logits import filter_logits
from jaxfix._decoding.output_logprobs import output_logprobs
from jaxfix._decoding.sample_logits import sample_logits
from jaxfix._decoding.token_logprobs import token_logprobs
from jaxfix._decoding.top_logprobs import top_logprobs
from jaxfix._decoding.verify_draft import verify_draft
from jaxfix._dropins.categorical import categorical
from jaxfix._dropins.choice import choice
from jaxfix._dropins.permutation import permutation
from jaxfix._gamma.differences import digamma_diff, gammaln_diff
from jaxfix._remainder.functions import divmod, floor_divide, fmod, mod, remainder
from jaxfix._sampling.multinomial import multinomial
from jaxfix._sampling.resample import resample
from jaxfix._shuffle.randperm import randperm
from jaxfix._shuffle.shuffle_index import shuffle_index
from jaxfix._special.polygamma import digamma, polygamma, trigamma
from jaxfix._table.weight_table import WeightTable

__all__ = [
    "EXPORT_CHECKS",
    "WeightTable",
    "categorical",
    "choice",
    "digamma",
    "digamma_diff",
    "divmod",
    "filter_logits",
    "floor_divide",
    "fmod",
    "gammaln_diff",
    "mod",
    "multinomial",
    "multinomial_counts",
    "output_logprobs",
    "permutation",
    "polygamma",
    "randperm",
    "remainder",
    "resample",
    "sample_logits",
    "shuffle_index",
    "token_logprobs",
    "top_logprobs",
    "trigamma",
    "verify_draft",
]
