"""The log-probabilities of given tokens."""

import functools

import jax
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._decoding.derivatives import with_derivatives
from jaxfix._decoding.kept_set import find_kept_set
from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    Settings,
    Ties,
    as_settings,
    filter_bits,
    rows_with,
    setting_operands,
)
from jaxfix._decoding.tokens import as_tokens, token_operand
from jaxfix._jax import Kernel
from jaxfix._plain import scores
from jaxfix._plain.masks import masked
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import as_weights, readable

_OP = "token_logprobs"


def token_logprobs(
    logits: ArrayLike,
    tokens: ArrayLike,
    *,
    temperature: ArrayLike = DEFAULT_TEMPERATURE,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    ties: Ties = "keep",
    check: bool | None = None,
) -> Array:
    """The log-probabilities that `sample_logits` gives these tokens, with their gradients.

    With no settings they are the model's own, and their negatives are the cross-entropy. For a
    drawn token the value equals `return_logprob` bit for bit. It is differentiable to any order in
    the logits and the temperature, with the kept set held fixed.

    Args:
      logits: `[..., classes]`, of any real dtype. The rows are its leading axes, broadcast with the
        settings.
      tokens: Integers with the rows' rank, or with one more, last, axis for several tokens a row.
        Row axes broadcast: for tokens `[G, B]` and logits `[B, classes]`, pass `logits[None]`.
      temperature: As in `sample_logits`. At 0 the first maximum gets 0, and the rest -inf.
      top_k, top_p, min_p, ties, check: As in `sample_logits`.

    Returns:
      float32 of the tokens' shape, broadcast with the rows. A cut token gives -inf. One outside the
      row, such as -1 or -100, gives NaN, and is no fault for `check`. A bad row is NaN under `jit`.

    A result of -inf or NaN, or at temperature 0, passes zero gradient. Mask padding with
    `jnp.where`, as multiplying by 0 keeps the NaN.

    >>> logits = jnp.log(jnp.array([1.0, 6.0, 2.0]))
    >>> print(jnp.exp(jaxfix.token_logprobs(logits, jnp.arange(4), top_k=2)).round(2))
    [0.   0.75 0.25  nan]
    """
    logits = as_weights(_OP, "logits", logits, 1, log=True)
    *rows, classes = np.shape(logits)
    settings = as_settings(
        _OP, tuple(rows), temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    filters = filter_bits(_OP, settings, ties, classes, logits)
    logprobs, faults = _score(logits, as_tokens(_OP, "tokens", tokens), settings, filters)
    return checked(_OP, logprobs, faults, check, log=True, in_band=True)


@functools.partial(jax.jit, static_argnames="filters", inline=True)
def _score(logits: Array, tokens: Array, settings: Settings, filters: int) -> tuple[Array, Array]:
    several = _has_several_a_row(tokens.shape, rows_with(_OP, settings, logits.shape[:-1]))
    tokens = token_operand(tokens) if several else token_operand(tokens)[..., None]
    kept, faults = find_kept_set(logits, settings, filters)
    (logprobs,) = _TOKEN_LOGPROBS(
        logits=readable(logits, log=True),
        temperature=setting_operands(settings)["temperature"],
        **kept._asdict(),
        tokens=tokens,
    )
    temperature = settings.get("temperature", DEFAULT_TEMPERATURE)
    logprobs = with_derivatives(logprobs, logits, temperature, tokens, kept, filters)
    return logprobs if several else lax.squeeze(logprobs, [-1]), faults


def _has_several_a_row(tokens: tuple[int, ...], rows: tuple[int, ...]) -> bool:
    if len(tokens) - len(rows) not in (0, 1):
        raise ValueError(
            f"{_OP} needs tokens of rank {len(rows)} for rows of shape {rows}, or of rank "
            f"{len(rows) + 1} for several a row, got shape {tokens}. Add axes of size 1 to the "
            "logits or the tokens."
        )
    try:
        lax.broadcast_shapes(rows, tokens[: len(rows)])
    except (TypeError, ValueError):
        raise ValueError(
            f"{_OP} cannot broadcast tokens of shape {tokens} against rows of shape {rows}. The "
            "tokens' first axes are the rows: for more of those, pass logits[None]."
        ) from None
    return len(tokens) > len(rows)


_TOKEN_LOGPROBS = Kernel(_OP, masked(scores.token_logprobs))
