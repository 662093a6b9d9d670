"""Speculative sampling: which drafted tokens to keep, and the token that follows them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._backend import host
from jaxfix._common.arguments import MAX_CLASSES, static_size
from jaxfix._common.dtypes import default_int
from jaxfix._common.keys import SEED, Key, as_key, seed_operands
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
from jaxfix._decoding.tokens import as_tokens, token_operand
from jaxfix._jax import Kernel, Operands, Result, Workspace
from jaxfix._plain import speculation
from jaxfix._sampling.draws import FAULTS
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import as_weights, readable

_OP = "verify_draft"


def verify_draft(
    key: Key,
    draft_tokens: ArrayLike,
    draft_logits: ArrayLike | None,
    target_logits: ArrayLike,
    *,
    temperature: ArrayLike = DEFAULT_TEMPERATURE,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    ties: Ties = "keep",
    check: bool | None = None,
) -> tuple[Array, Array]:
    """Accepts a prefix of each request's drafts and adds a token, so that all follow the target.

    The filters apply to both models. Keys and settings broadcast against the requests, `[...]`.

    Args:
      key: As in `sample_logits`, whose random numbers from the same key are independent of these.
      draft_tokens: `[..., d]` integers. -1 ends a request's draft. With m drafts before it, only
        the first m draft rows and m + 1 target rows count, and the others may hold anything.
      draft_logits: `[..., d, classes]`, from which each draft was drawn with these settings. For
        any other drafts, greedy ones included, pass `None`, which treats them as certain.
      target_logits: `[..., d + 1, classes]`. Its dtype need not be the draft's.
      temperature, top_k, top_p, min_p, ties: As in `sample_logits`.
      check: As in `multinomial`. A request is bad if a row that counts is, or if one of its drafts
        is outside the row.

    Returns:
      `(tokens, count)`, of JAX's default integer type. `tokens` is `[..., d + 1]`: the accepted
      drafts, one more token, then -1. `count` is how many are valid. A bad request gives -1
      throughout and a count of 0 under `jit`.

    >>> target = jnp.eye(3)  # Its greedy tokens are 0, 1 and 2.
    >>> drafts = jnp.array([0, 2])
    >>> print(*jaxfix.verify_draft(jax.random.key(0), drafts, None, target, temperature=0))
    [ 0  1 -1] 2
    """
    drafts = as_tokens(_OP, "draft_tokens", draft_tokens)
    target = as_weights(_OP, "target_logits", target_logits, 1, log=True)
    if draft_logits is not None:
        draft_logits = as_weights(_OP, "draft_logits", draft_logits, 1, log=True)
    requests = _requests(drafts, draft_logits, target)
    settings = as_settings(
        _OP, requests, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    key = as_key(_OP, key)
    filters = filter_bits(_OP, settings, ties, target.shape[-1], key, target)
    tokens, count, faults = _verify(key, drafts, draft_logits, target, settings, filters)
    return checked(_OP, (tokens, count), faults, check, log=True)


def _requests(drafts: Any, draft: Any, target: Any) -> tuple[int, ...]:
    """Checks the shapes, and gives what their leading axes broadcast to."""
    if drafts.ndim == 0:
        raise ValueError(f"{_OP} needs draft_tokens of shape [..., d], got a scalar")
    most = static_size(_OP, "number of draft_tokens", drafts.shape[-1], MAX_CLASSES - 1)
    leading = {"draft_tokens": drafts.shape[:-1]}
    for name, logits, positions in (
        ("target_logits", target, most + 1),
        ("draft_logits", draft, most),
    ):
        if logits is None:
            continue
        if logits.shape[-2:] != (positions, target.shape[-1]):
            raise ValueError(
                f"{_OP} needs {name} of shape [..., {positions}, {target.shape[-1]}] for {most} "
                f"drafts, got {logits.shape}. The target has one row more than the draft, and "
                "both have the same classes."
            )
        leading[name] = logits.shape[:-2]
    try:
        return lax.broadcast_shapes(*leading.values())
    except (TypeError, ValueError):
        shapes = ", ".join(f"{name} {shape}" for name, shape in leading.items())
        raise ValueError(
            f"{_OP} cannot broadcast the requests of its operands ({shapes}). Give each the same "
            "leading axes."
        ) from None


@functools.partial(jax.jit, static_argnames="filters", inline=True)
def _verify(
    key: Array, drafts: Array, draft: Array | None, target: Array, settings: Settings, filters: int
) -> list[Array]:
    requests = rows_with(_OP, settings, _requests(drafts, draft, target))
    if draft is None:
        draft = jnp.zeros((0, target.shape[-1]), np.float32)
    return _VERIFY_DRAFT(
        **seed_operands(_OP, key, requests),
        draft_tokens=token_operand(drafts),
        draft_logits=readable(draft, log=True),
        target_logits=readable(target, log=True),
        **setting_operands(settings),
        dtype=default_int(),
        filters=filters,
    )


def _results(operands: Operands, *, dtype: np.dtype, **_: Any) -> list[Result]:
    positions, _classes = operands.core("target_logits")
    return [Result((positions,), dtype), Result((), dtype), FAULTS]


def _workspaces(operands: Operands, **_: Any) -> list[Workspace]:
    _positions, classes = operands.core("target_logits")
    return [
        kept_workspace(operands, "draft_logits"),
        kept_workspace(operands, "target_logits"),
        Workspace(host.verify_draft_request_workspace(classes)),
    ]


_OPERANDS = SEED | {"draft_tokens": 1, "draft_logits": 2, "target_logits": 2} | SETTINGS
_VERIFY_DRAFT = Kernel(
    _OP,
    _OPERANDS,
    _results,
    _workspaces,
    ["filters"],
    plain=lambda **given: speculation.verify_draft(**given)[:3],
)
