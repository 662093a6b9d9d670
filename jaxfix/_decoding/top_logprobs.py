"""The likeliest tokens, with their log-probabilities."""

import functools

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._common.arguments import static_size
from jaxfix._common.dtypes import default_int
from jaxfix._decoding.derivatives import with_derivatives
from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    Settings,
    as_settings,
    rows_with,
    setting_operands,
)
from jaxfix._jax import Kernel
from jaxfix._plain import scores
from jaxfix._plain.masks import masked
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import as_weights, readable

_OP = "top_logprobs"


def top_logprobs(
    logits: ArrayLike,
    n: int | np.integer,
    *,
    temperature: ArrayLike = DEFAULT_TEMPERATURE,
    check: bool | None = None,
) -> tuple[Array, Array]:
    """The `n` likeliest tokens of each row, with no sort of the vocabulary.

    At any temperature they rank by logit, then by index, so classes of -inf come last. Their
    log-probabilities and gradients are those of `token_logprobs`.

    Args:
      logits: `[..., classes]`, of any real dtype.
      n: A static number, from 0 to the class count.
      temperature, check: As in `sample_logits`.

    Returns:
      `(logprobs, tokens)`, each `[..., n]`: float32, and JAX's default integer type.

    >>> logprobs, tokens = jaxfix.top_logprobs(jnp.log(jnp.array([1.0, 2.0, 1.0])), 2)
    >>> print(tokens, jnp.exp(logprobs).round(2))
    [1 0] [0.5  0.25]
    """
    logits = as_weights(_OP, "logits", logits, 1, log=True)
    *rows, classes = np.shape(logits)
    count = static_size(_OP, "n", n, classes)
    settings = as_settings(_OP, tuple(rows), temperature=temperature)
    logprobs, tokens, faults = _rank(logits, settings, count)
    return checked(_OP, (logprobs, tokens), faults, check, log=True)


@functools.partial(jax.jit, static_argnames="count", inline=True)
def _rank(logits: Array, settings: Settings, count: int) -> tuple[Array, Array, Array]:
    rows_with(_OP, settings, logits.shape[:-1])
    logprobs, tokens, faults = _TOP_LOGPROBS(
        logits=readable(logits, log=True),
        temperature=setting_operands(settings)["temperature"],
        count=count,
        dtype=default_int(),
    )
    temperature = settings.get("temperature", DEFAULT_TEMPERATURE)
    logprobs = with_derivatives(logprobs, logits, temperature, tokens.astype(np.int32), None)
    return logprobs, tokens, faults


_TOP_LOGPROBS = Kernel(_OP, masked(scores.top_logprobs))
