"""What `token_logprobs` and `output_logprobs` share: the shapes of their tokens and results."""

from typing import Any, TypedDict

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxfix._decoding.settings import Settings, Ties, rows_with
from jaxfix._decoding.tokens import faults_of_scored_rows, is_padding
from jaxfix._jax import sharded_by_xla


class ScoreOptions(TypedDict, total=False):
    """The keywords that do not decide the type of the result."""

    mask: ArrayLike | None
    temperature: ArrayLike
    top_k: ArrayLike | None
    top_p: ArrayLike | None
    min_p: ArrayLike | None
    ties: Ties
    among: ArrayLike | None
    check: bool | None


def has_several_a_row(op: str, name: str, x: Array, tokens: Array, settings: Settings) -> bool:
    """`x` has the rows, and is the argument of this name."""
    rows = rows_with(op, settings, x.shape[:-1])
    if tokens.ndim - len(rows) not in (0, 1):
        raise ValueError(
            f"{op} needs tokens of rank {len(rows)} for rows of shape {rows}, or of rank "
            f"{len(rows) + 1} for several a row, got shape {tokens.shape}. Add axes of size 1 to "
            f"{name} or the tokens."
        )
    try:
        lax.broadcast_shapes(rows, tokens.shape[: len(rows)])
    except (TypeError, ValueError):
        raise ValueError(
            f"{op} cannot broadcast tokens of shape {tokens.shape} against rows of shape {rows}. "
            f"The tokens' first axes are the rows: for more of those, pass {name}[None]."
        ) from None
    return tokens.ndim > len(rows)


def results_and_faults(
    scores: tuple[Array, Array | None],
    faults: Array,
    tokens: Array,
    among: Array | None,
    classes: int,
    several: bool,
) -> tuple[Any, Array]:
    """From log-probabilities and tokens of shape `[..., m]`, and any entropies of `[..., 1]`."""
    logprobs, entropy = scores
    faults = faults_of_scored_rows(faults, tokens, among, classes)
    logprobs = logprobs if several else lax.squeeze(logprobs, [-1])
    if entropy is None:
        return logprobs, faults
    unless_padding = sharded_by_xla(lambda flags, x: jnp.where(flags, np.float32("nan"), x), faults)
    return (logprobs, unless_padding(is_padding(tokens), lax.squeeze(entropy, [-1]))), faults
