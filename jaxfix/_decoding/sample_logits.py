"""Filtered decoding: temperature, top-k, top-p and min-p."""

import functools
from typing import Any, Literal, overload

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._backend import Filter, host
from jaxfix._common.arguments import one_of, static_flag
from jaxfix._common.dtypes import default_int
from jaxfix._common.keys import SEED, Key, as_key, seed_operands
from jaxfix._decoding.derivatives import moving_inputs, refusing_gradients
from jaxfix._decoding.kept_set import kept_workspace
from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    SETTINGS,
    Settings,
    Ties,
    as_settings,
    filter_bits,
    rows_with,
    setting_operands,
)
from jaxfix._jax import Kernel, Operands, Result, Workspace
from jaxfix._plain import decoding
from jaxfix._sampling.draws import FAULTS, distribution_workspace
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import as_weights, readable

Method = Literal["cdf", "gumbel"]

_OP = "sample_logits"


@overload
def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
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
    temperature: ArrayLike = ...,
    top_k: ArrayLike | None = ...,
    top_p: ArrayLike | None = ...,
    min_p: ArrayLike | None = ...,
    ties: Ties = ...,
    return_logprob: bool,
    method: Method = ...,
    check: bool | None = ...,
) -> Array | tuple[Array, Array]: ...


def sample_logits(
    key: Key,
    logits: ArrayLike,
    *,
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
    Settings broadcast against the rows, so one of shape `[rows, 1]` gives `[rows, rows]` tokens,
    with a `UserWarning`.

    Args:
      key: A key, or a batch of keys that broadcasts against the rows. Rows under one key are
        independent. Under `vmap`, an unmapped key gives every row the same random numbers.
      logits: `[..., classes]`, of any real dtype. -inf excludes a class.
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

    A bad row gives -1 and NaN under `jit`, and -1 used as an index selects the last element.

    >>> logits = jnp.array([[1.0, 5.0, 3.0], [4.0, 0.0, 0.0]])
    >>> print(jaxfix.sample_logits(jax.random.key(0), logits, top_p=0.5))
    [1 0]
    """
    logits = as_weights(_OP, "logits", logits, 1, log=True)
    return_logprob = static_flag(_OP, "return_logprob", return_logprob)
    *rows, classes = np.shape(logits)
    settings = as_settings(
        _OP, tuple(rows), temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    key = as_key(_OP, key)
    filters = filter_bits(_OP, settings, ties, classes, key, logits)
    gumbel = one_of(_OP, "method", method, Method) == "gumbel"
    tokens, faults, *logprobs = _sample(key, logits, settings, filters, return_logprob, gumbel)
    return checked(_OP, (tokens, *logprobs) if logprobs else tokens, faults, check, log=True)


@functools.partial(jax.jit, static_argnames=("filters", "logprob", "gumbel"), inline=True)
def _sample(
    key: Array, logits: Array, settings: Settings, filters: int, logprob: bool, gumbel: bool
) -> list[Array]:
    by_cdf = _SAMPLE_FIRST_TIES if filters & Filter.FIRST_TIES.value else _SAMPLE_LOGITS
    tokens, faults, *logprobs = (_SAMPLE_GUMBEL if gumbel else by_cdf)(
        **seed_operands(_OP, key, rows_with(_OP, settings, logits.shape[:-1])),
        logits=readable(logits, log=True),
        **setting_operands(settings),
        dtype=default_int(),
        filters=filters,
        logprob=logprob,
    )
    if logprob:
        logprobs = [
            refusing_gradients(logprobs[0][..., None], moving_inputs(logits, settings))[..., 0]
        ]
    return [tokens, faults, *logprobs]


def _results(operands: Operands, *, dtype: np.dtype, logprob: bool, **_: Any) -> list[Result]:
    return [Result((), dtype), FAULTS, Result((), np.float32, written=logprob)]


def _workspaces(operands: Operands, *, filters: int, **_: Any) -> list[Workspace]:
    (classes,) = operands.core("logits")
    return [
        distribution_workspace(operands, classes, 1, filtered=filters != 0),
        Workspace(host.sample_logits_row_workspace(classes, filters)),
    ]


def _gumbel_workspaces(operands: Operands, **_: Any) -> list[Workspace]:
    (classes,) = operands.core("logits")
    return [kept_workspace(operands), Workspace(host.sample_gumbel_row_workspace(classes))]


def _kernel(name: str, *, gumbel: bool) -> Kernel:
    return Kernel(
        name,
        SEED | {"logits": 1} | SETTINGS,
        _results,
        _gumbel_workspaces if gumbel else _workspaces,
        ["filters", "logprob"],
        plain=functools.partial(decoding.sample_logits, gumbel=gumbel),
    )


_SAMPLE_LOGITS = _kernel("sample_logits", gumbel=False)
_SAMPLE_FIRST_TIES = _kernel("sample_first_ties", gumbel=False)
_SAMPLE_GUMBEL = _kernel("sample_gumbel", gumbel=True)
