"""Filtered decoding: temperature, top-k, top-p and min-p."""

import functools
from typing import Literal, overload

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxfix._common.arguments import one_of, static_flag
from jaxfix._common.dtypes import default_int
from jaxfix._common.keys import Key, as_key, seed_operands
from jaxfix._decoding.derivatives import moving_inputs, refusing_gradients
from jaxfix._decoding.masks import masked
from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    ON_HOST,
    Settings,
    Ties,
    as_rows,
    filter_bits,
    rows_with,
    setting_operands,
    with_one_mask,
)
from jaxfix._jax import Kernel, one_dispatch
from jaxfix._plain import decoding
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import readable

Method = Literal["cdf", "gumbel"]

_OP = "sample_logits"


@overload
def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
    mask: ArrayLike | None = ...,
    temperature: ArrayLike = ...,
    top_k: ArrayLike | None = ...,
    top_p: ArrayLike | None = ...,
    min_p: ArrayLike | None = ...,
    ties: Ties = ...,
    return_logprob: Literal[False] = ...,
    method: Method = ...,
    check: bool | None = ...,
) -> Array: ...


@overload
def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
    mask: ArrayLike | None = ...,
    temperature: ArrayLike = ...,
    top_k: ArrayLike | None = ...,
    top_p: ArrayLike | None = ...,
    min_p: ArrayLike | None = ...,
    ties: Ties = ...,
    return_logprob: Literal[True],
    method: Method = ...,
    check: bool | None = ...,
) -> tuple[Array, Array]: ...


@overload
def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
    mask: ArrayLike | None = ...,
    temperature: ArrayLike = ...,
    top_k: ArrayLike | None = ...,
    top_p: ArrayLike | None = ...,
    min_p: ArrayLike | None = ...,
    ties: Ties = ...,
    return_logprob: bool,
    method: Method = ...,
    check: bool | None = ...,
) -> Array | tuple[Array, Array]: ...


@one_dispatch(**ON_HOST)
def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    temperature: ArrayLike = DEFAULT_TEMPERATURE,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    ties: Ties = "keep",
    return_logprob: bool = False,
    method: Method = "cdf",
    check: bool | None = None,
) -> Array | tuple[Array, Array]:
    """Draws one token for each row of logits, after filtering, with no sort of the vocabulary.

    Each setting is a scalar or one value for each row, and may be traced. They apply in the order
    below, and the first maximum always survives.

    Args:
      key: A key, or a batch of keys that broadcasts against the rows. Rows under one key are
        independent. Under `vmap`, an unmapped key gives every row the same random numbers.
      logits: `[..., classes]`, of any real dtype. -inf excludes a class.
      mask: The allowed classes: bools `[..., classes]`, or uint32 or int32 bits
        `[..., ceil(classes / 32)]` with class i at bit i % 32 of word i // 32. Its rows broadcast
        like a setting's. The result is that of `where(mask, logits, -inf)`, with no copy.
      temperature: Divides the logits. 0 gives the argmax, the first on ties.
      top_k: Keeps a class if fewer than this many are strictly larger. 0 or less turns it off.
      top_p: Keeps a class if the strictly larger survivors hold less than this share of the
        surviving mass. 1 turns it off.
      min_p: Keeps a class whose probability is at least this times the largest. 0 turns it off.
      ties: `"keep"` keeps or cuts equal logits together. `"first"` ranks them by index for top-k
        and top-p, so top-k keeps exactly k, or all that are above -inf.
      return_logprob: Also return the float32 log-probability of the token, after filtering. A
        gradient that reaches it raises, and a forward derivative is NaN. `token_logprobs` gives the
        same bits with a gradient, and `jax.lax.stop_gradient` makes it a constant.
      method: `"gumbel"` has the odds of `"cdf"`, but gives each class noise of its own. It is
        slower, and a seeded token then seldom changes when the logits change by rounding.
      check: As in `multinomial`. A setting out of range makes its row bad.

    Returns:
      `[...]` tokens of JAX's default integer type, or `(tokens, logprobs)`.

    >>> logits = jnp.array([[1.0, 5.0, 3.0], [4.0, 0.0, 0.0]])
    >>> print(jaxfix.sample_logits(jax.random.key(0), logits, top_p=0.5))
    [1 0]
    """
    logits, settings = as_rows(
        _OP, logits, mask=mask, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    return_logprob = static_flag(_OP, "return_logprob", return_logprob)
    key = as_key(_OP, key)
    filters = filter_bits(_OP, settings, ties, logits.shape[-1], key, logits)
    gumbel = one_of(_OP, "method", method, Method) == "gumbel"
    tokens, faults, *logprobs = _sample(key, logits, settings, filters, return_logprob, gumbel)
    return checked(_OP, (tokens, *logprobs) if logprobs else tokens, faults, check, log=True)


@functools.partial(jax.jit, static_argnames=("filters", "logprob", "gumbel"), inline=True)
def _sample(
    key: Array, logits: Array, settings: Settings, filters: int, logprob: bool, gumbel: bool
) -> list[Array]:
    logits, settings = with_one_mask(logits, settings)
    tokens, faults, *logprobs = (_SAMPLE_GUMBEL if gumbel else _SAMPLE_LOGITS)(
        **seed_operands(_OP, key, rows_with(_OP, settings, logits.shape[:-1])),
        logits=readable(logits, log=True),
        **setting_operands(settings),
        dtype=default_int(),
        filters=filters,
        logprob=logprob,
    )
    moving = moving_inputs(logits, settings) if logprob else {}
    return [tokens, faults, *(refusing_gradients(x[..., None], moving)[..., 0] for x in logprobs)]


_SAMPLE_LOGITS = Kernel(_OP, masked(functools.partial(decoding.sample_logits, gumbel=False)))
_SAMPLE_GUMBEL = Kernel(
    "sample_gumbel", masked(functools.partial(decoding.sample_logits, gumbel=True))
)
