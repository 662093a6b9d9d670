"""Speculative sampling: which drafted tokens to keep, and the token that follows them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._backend import Fault
from jaxfix._common.arguments import MAX_CLASSES, static_size
from jaxfix._common.dtypes import default_int
from jaxfix._common.keys import Key, as_key, seed_operands
from jaxfix._decoding import masks
from jaxfix._decoding.masks import masked
from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    ON_HOST,
    Settings,
    Ties,
    as_logits,
    as_settings,
    filter_bits,
    require_plain_rows,
    rows_with,
    setting_operands,
)
from jaxfix._decoding.tokens import as_tokens, token_operand
from jaxfix._jax import Kernel, one_dispatch
from jaxfix._plain import speculation
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import is_moved_to_top, readable, require_weights

_OP = "verify_draft"
_CAUSES = {
    Fault.NAN.value: "has a NaN logit in target_logits. To exclude a class, give it -inf",
    Fault.INFINITE.value: "has an infinite logit in target_logits. To force a class, mask the rest",
    Fault.NO_MASS.value: "has no mass in target_logits: every logit is -inf. Leave a class to draw",
    Fault.DRAFT_TOKEN.value: "has a draft token that is not a class. End a short draft with -1",
}


@one_dispatch(**ON_HOST)
def verify_draft(
    key: Key,
    draft_tokens: ArrayLike,
    draft_logits: ArrayLike | None,
    target_logits: ArrayLike,
    *,
    mask: ArrayLike | None = None,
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
      draft_tokens: `[..., d]` integers. -1 ends a request's draft. Rows past that, or past the
        first rejection, may hold anything.
      draft_logits: `[..., d, classes]`, from which each draft was drawn with these settings. For
        any other drafts, greedy ones included, pass `None`, which treats them as certain. A bad
        row counts as certain too.
      target_logits: `[..., d + 1, classes]`. The models may differ in dtype and in their number of
        classes. Those that one lacks have no mass in it.
      mask: As in `sample_logits`, with the target's rows and classes. It applies to both models.
      temperature, top_k, top_p, min_p, ties: As in `sample_logits`.
      check: As in `multinomial`. A request is bad if it reaches a bad row of the target, or a draft
        that neither model has. With `False` it then gives -1 throughout and a count of 0.

    Returns:
      `(tokens, count)`, of JAX's default integer type. `tokens` is `[..., d + 1]`: the accepted
      drafts, one more token, then -1. `count` is how many are valid.

    >>> target = jnp.eye(3)  # Its greedy tokens are 0, 1 and 2.
    >>> drafts = jnp.array([0, 2])
    >>> print(*jaxfix.verify_draft(jax.random.key(0), drafts, None, target, temperature=0))
    [ 0  1 -1] 2
    """
    drafts = as_tokens(_OP, "draft_tokens", draft_tokens)
    target = require_weights(_OP, "target_logits", target_logits, 1)
    if draft_logits is not None:
        draft_logits = require_weights(_OP, "draft_logits", draft_logits, 1)
    requests, classes = _requests(drafts, draft_logits, target), target.shape[-1]
    settings = as_settings(
        _OP, requests, classes, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p
    )
    if mask is not None:
        mask = _as_mask(mask, (*requests, target.shape[-2]), classes)
    draft_logits, target = (
        x if x is None else as_logits(_OP, x, settings | {"mask": _for_model(mask, x)})
        for x in (draft_logits, target)
    )
    key = as_key(_OP, key)
    fewest = min(x.shape[-1] for x in (draft_logits, target) if x is not None)
    filters = filter_bits(_OP, settings, ties, fewest, key, target)
    tokens, count, faults = _verify(key, drafts, draft_logits, target, mask, settings, filters)
    naming: Any = {"noun": "request", "last_axis": "position"}
    return checked(_OP, (tokens, count), faults, check, log=True, causes=_CAUSES, **naming)


def _as_mask(mask: Any, rows: tuple[int, ...], classes: int) -> Any:
    """With an axis of positions."""
    mask = masks.as_mask(_OP, mask, classes)
    if mask.shape[-2:-1] not in ((), (1,), rows[-1:]):
        raise ValueError(
            f"{_OP} needs a mask with the target's {rows[-1]} rows for each request, got shape "
            f"{mask.shape}. For one row a request, pass mask[..., None, :]."
        )
    require_plain_rows(_OP, "mask", mask.shape, rows)
    rows_with(_OP, {"mask": mask}, rows)
    return mask if mask.ndim > 1 else mask[None]


def _for_model(mask: Any, logits: Any) -> Any:
    """The rows of the mask that a model's logits need before they are narrowed, if any."""
    if mask is None or (isinstance(logits, Array) and not is_moved_to_top(logits)):
        return None
    return mask[..., : logits.shape[-2], :]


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
        if logits.shape[-2:-1] != (positions,):
            raise ValueError(
                f"{_OP} needs {name} of shape [..., {positions}, classes] for {most} drafts, got "
                f"{logits.shape}. The target has one row more than the draft."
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
    key: Array,
    drafts: Array,
    draft: Array | None,
    target: Array,
    mask: Array | None,
    settings: Settings,
    filters: int,
) -> list[Array]:
    requests = rows_with(_OP, settings, _requests(drafts, draft, target))
    if draft is None:
        draft = jnp.zeros((0, target.shape[-1]), np.float32)
    if mask is not None:
        mask = masks.packed(jnp.asarray(mask))
        requests = lax.broadcast_shapes(requests, mask.shape[:-2])
        rows_with(_OP, settings, requests)
        draft, target = (
            masks.without_masked_integers(jnp.asarray(x), _for_model(mask, x))
            for x in (draft, target)
        )
    return _VERIFY_DRAFT(
        **seed_operands(_OP, key, requests),
        draft_tokens=token_operand(drafts),
        draft_logits=readable(draft, log=True),
        target_logits=readable(target, log=True),
        **setting_operands(settings | {"mask": mask}),
        dtype=default_int(),
        filters=filters,
        reports=target.shape[-2],
    )


_VERIFY_DRAFT = Kernel(_OP, masked(speculation.verify_draft))
