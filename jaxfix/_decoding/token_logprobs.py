"""The log-probabilities of given tokens."""

import functools
from typing import Any, Literal, Unpack, overload

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxfix._common.arguments import static_flag
from jaxfix._decoding.derivatives import with_derivatives
from jaxfix._decoding.kept_set import find_kept_set
from jaxfix._decoding.masks import masked
from jaxfix._decoding.scoring import ScoreOptions, has_several_a_row, results_and_faults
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
from jaxfix._decoding.tokens import CAUSES, as_tokens, token_operand
from jaxfix._jax import Kernel, one_dispatch
from jaxfix._plain import scores
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import readable

_OP = "token_logprobs"


@overload
def token_logprobs(
    logits: ArrayLike,
    tokens: ArrayLike,
    *,
    return_entropy: Literal[False] = ...,
    **options: Unpack[ScoreOptions],
) -> Array: ...


@overload
def token_logprobs(
    logits: ArrayLike,
    tokens: ArrayLike,
    *,
    return_entropy: Literal[True],
    **options: Unpack[ScoreOptions],
) -> tuple[Array, Array]: ...


@overload
def token_logprobs(
    logits: ArrayLike, tokens: ArrayLike, *, return_entropy: bool, **options: Unpack[ScoreOptions]
) -> Array | tuple[Array, Array]: ...


@one_dispatch(**ON_HOST)
def token_logprobs(  # type: ignore[misc]
    logits: ArrayLike,
    tokens: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    temperature: ArrayLike = DEFAULT_TEMPERATURE,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    ties: Ties = "keep",
    among: ArrayLike | None = None,
    return_entropy: bool = False,
    check: bool | None = None,
) -> Array | tuple[Array, Array]:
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
      mask, top_k, top_p, min_p, ties, check: As in `sample_logits`.
      among: `[..., k]` integers, which act as the mask of those classes. Negative entries are
        padding, repeats count once, and a list of padding alone restricts nothing.
      return_entropy: Also return each row's entropy in nats, after the mask and the filters. It is
        differentiable too, and takes no further pass over the logits.

    Returns:
      float32 of the tokens' shape, broadcast with the rows, or `(logprobs, entropies)`. A cut token
      gives -inf.

    A negative token, such as -1 or -100, is padding. It scores NaN, so mask it with `jnp.where`. A
    row with only padding may hold anything, and its entropy is NaN. Padding, a cut token and a
    temperature of 0 pass zero gradient. A bad row, or a token at or past the class count, raises in
    an eager call. Under `jit` it gives NaN, and a NaN gradient unless the incoming one is 0.

    >>> logits = jnp.log(jnp.array([1.0, 6.0, 2.0]))
    >>> print(jnp.exp(jaxfix.token_logprobs(logits, jnp.arange(-1, 3), top_k=2)).round(2))
    [ nan 0.   0.75 0.25]
    """
    given = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    logits, settings = as_rows(_OP, logits, mask=mask, among=among, **given)
    filters = filter_bits(_OP, settings, ties, logits.shape[-1], logits)
    tokens = as_tokens(_OP, "tokens", tokens)
    entropy = static_flag(_OP, "return_entropy", return_entropy)
    with jax.debug_nans(False):  # Padding scores NaN, and is no error.
        results, faults = _score(logits, tokens, settings, filters, entropy)
    return checked(_OP, results, faults, check, log=True, in_band=True, causes=CAUSES)


@functools.partial(jax.jit, static_argnames=("filters", "wants_entropy"), inline=True)
def _score(
    logits: Array, tokens: Array, given: Settings, filters: int, wants_entropy: bool
) -> tuple[Any, Array]:
    several = has_several_a_row(_OP, "logits", logits, tokens, given)
    tokens = token_operand(tokens) if several else token_operand(tokens)[..., None]
    logits, settings = with_one_mask(logits, given)
    kept, faults, entropy = find_kept_set(logits, settings, filters, entropy=wants_entropy)
    (logprobs,) = _TOKEN_LOGPROBS(
        logits=readable(logits, log=True),
        temperature=setting_operands(settings)["temperature"],
        **kept._asdict(),
        tokens=tokens,
        mask=settings.get("mask"),
    )
    entropy = None if entropy is None else entropy[..., None]
    found = with_derivatives(logprobs, entropy, logits, settings, tokens, filters, kept)
    return results_and_faults(found, faults, tokens, given.get("among"), logits.shape[-1], several)


_TOKEN_LOGPROBS = Kernel(_OP, masked(scores.token_logprobs))
