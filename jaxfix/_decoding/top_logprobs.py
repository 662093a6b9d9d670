"""The likeliest tokens, with their log-probabilities."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._common.arguments import static_size
from jaxfix._common.dtypes import default_int
from jaxfix._decoding.derivatives import with_derivatives
from jaxfix._decoding.masks import masked
from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    ON_HOST,
    Settings,
    Ties,
    as_rows,
    filter_bits,
    setting_operands,
    with_one_mask,
)
from jaxfix._jax import Kernel, one_dispatch
from jaxfix._plain import scores
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import readable

_OP = "top_logprobs"


@one_dispatch("n", **ON_HOST)
def top_logprobs(
    logits: ArrayLike,
    n: int | np.integer,
    *,
    mask: ArrayLike | None = None,
    temperature: ArrayLike = DEFAULT_TEMPERATURE,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    ties: Ties = "keep",
    check: bool | None = None,
) -> tuple[Array, Array]:
    """The `n` likeliest tokens of each row, with no sort of the vocabulary.

    Under any settings they rank by logit, then by index, so classes of -inf and masked ones come
    last. Their log-probabilities and gradients are those of `token_logprobs`: a cut class has -inf,
    and keeps its index. So with `n >= top_k` and `ties="first"`, the finite entries are the kept
    set.

    Args:
      logits: `[..., classes]`, of any real dtype.
      n: A static number, from 0 to the class count.
      mask, temperature, top_k, top_p, min_p, ties, check: As in `sample_logits`.

    Returns:
      `(logprobs, tokens)`, each `[..., n]`: float32, and JAX's default integer type.

    >>> logprobs, tokens = jaxfix.top_logprobs(jnp.log(jnp.array([1.0, 2.0, 1.0])), 2)
    >>> print(tokens, jnp.exp(logprobs).round(2))
    [1 0] [0.5  0.25]
    """
    logits, settings = as_rows(
        _OP, logits, mask=mask, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    count = static_size(_OP, "n", n, logits.shape[-1])
    filters = filter_bits(_OP, settings, ties, logits.shape[-1], logits)
    logprobs, tokens, faults = _rank(logits, settings, count, filters)
    return checked(_OP, (logprobs, tokens), faults, check, log=True)


@functools.partial(jax.jit, static_argnames=("count", "filters"), inline=True)
def _rank(
    logits: Array, settings: Settings, count: int, filters: int
) -> tuple[Array, Array, Array]:
    logits, settings = with_one_mask(logits, settings)
    logprobs, tokens, faults = _TOP_LOGPROBS(
        logits=readable(logits, log=True),
        **setting_operands(settings),
        count=count,
        dtype=default_int(),
        filters=filters,
    )
    scored = jnp.maximum(tokens, 0).astype(np.int32)  # The -1 of a bad row is no padding.
    return with_derivatives(logprobs, None, logits, settings, scored, filters)[0], tokens, faults


_TOP_LOGPROBS = Kernel(_OP, masked(scores.top_logprobs))
