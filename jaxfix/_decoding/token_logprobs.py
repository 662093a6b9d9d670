"""The log-probabilities of given tokens."""

import functools
from typing import Any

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
from jaxfix._decoding.tokens import CAUSES, as_tokens, faults_of_scored_rows, token_operand
from jaxfix._jax import Kernel, Operands, Result
from jaxfix._plain import scores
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
      float32 of the tokens' shape, broadcast with the rows. A cut token gives -inf.

    A negative token, such as -1 or -100, is padding. It scores NaN, so mask it with `jnp.where`. A
    row with only padding may hold anything. Padding, a cut token and a temperature of 0 pass zero
    gradient. A bad row, or a token at or past the class count, raises in an eager call. Under `jit`
    it gives NaN, and a NaN gradient unless the incoming one is 0.

    >>> logits = jnp.log(jnp.array([1.0, 6.0, 2.0]))
    >>> print(jnp.exp(jaxfix.token_logprobs(logits, jnp.arange(-1, 3), top_k=2)).round(2))
    [ nan 0.   0.75 0.25]
    """
    logits = as_weights(_OP, "logits", logits, 1, log=True)
    *rows, classes = np.shape(logits)
    settings = as_settings(
        _OP, tuple(rows), temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    filters = filter_bits(_OP, settings, ties, classes, logits)
    with jax.debug_nans(False):  # Padding scores NaN, and is no error.
        logprobs, faults = _score(logits, as_tokens(_OP, "tokens", tokens), settings, filters)
    return checked(_OP, logprobs, faults, check, log=True, in_band=True, causes=CAUSES)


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
    logprobs = with_derivatives(logprobs, logits, settings, tokens, kept, filters)
    faults = faults_of_scored_rows(faults, tokens, logits.shape[-1])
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


def _results(operands: Operands, **_: Any) -> list[Result]:
    return [Result(operands.core("tokens"), np.float32)]


_TOKEN_LOGPROBS = Kernel(
    _OP,
    {"logits": 1, "temperature": 0, "levels": 1, "words": 1, "tokens": 1},
    _results,
    plain=scores.token_logprobs,
)
