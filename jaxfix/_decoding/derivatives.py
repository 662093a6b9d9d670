"""The derivatives of log-probabilities and entropies, to any order, with the kept set held fixed.

The kernels give the values, and `tangents` in plain JAX gives the derivatives. It is computed again
when it is transposed. So a gradient saves a few numbers a row, and is one elementwise pass that XLA
fuses with the conversions from and to the logits' dtype.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._decoding import masks
from jaxfix._decoding.kept_set import KeptSet, find_kept_set, indices, side_by_side
from jaxfix._decoding.near_certainty import LONE, precise_log_total
from jaxfix._decoding.settings import SETTINGS, Settings, setting_operands
from jaxfix._jax import linear, sharded_by_xla, with_tangents
from jaxfix._sampling.weights import readable

# The gradient finds up to so many tokens a row by comparing indices, which keeps it elementwise.
# More are scattered, and then it is summed in a float32 array.
_MOST_COMPARED_TOKENS = 32


class Scores(NamedTuple):
    """`[..., m]` for the tokens, and `[..., 1]` for each distribution."""

    logprobs: Array
    entropy: Array | None
    log_total: Array


def with_derivatives(
    logprobs: Array,
    entropy: Array | None,
    logits: Array,
    settings: Settings,
    tokens: Array,
    filters: int,
    kept: KeptSet | None = None,
) -> tuple[Array, Any]:
    """The first two, as `Scores` has them. With no `kept`, a derivative finds it."""
    inputs = moving_inputs(logits, settings) | {"tokens": tokens, "mask": settings.get("mask")}
    if kept is None:
        operands = setting_operands(settings)
        inputs["settings"] = {name: operands[name][..., None] for name in SETTINGS}
    return _attached((logprobs, entropy), inputs | {"kept": kept}, filters=filters)


def moving_inputs(logits: Array, settings: Settings) -> dict[str, Any]:
    """The logits as `readable` gives them and the temperature, but with their gradients."""
    logits = jnp.asarray(logits)
    fixed = readable(logits, log=True)
    is_float = jnp.issubdtype(logits.dtype, jnp.floating)
    return {
        "logits": logits.astype(fixed.dtype) if is_float else fixed,
        "temperature": jnp.asarray(settings.get("temperature", 1), np.float32)[..., None],
    }


def _first_rule(values: Any, inputs: Any, moving: Any, *, filters: int) -> Any:
    """Finds what only derivatives need. Theirs then start from it."""
    logits, mask, kept = inputs["logits"], inputs["mask"], inputs["kept"]
    if kept is None:
        settings = {name: x[..., 0] for name, x in inputs["settings"].items()}
        kept, _, _ = find_kept_set(logits, settings | {"mask": mask}, filters)
    log_total = precise_log_total(logits, inputs["temperature"], mask, kept, filters)
    logprobs, entropy = lax.stop_gradient(values)
    logprobs = sharded_by_xla(with_precise_top, logprobs)(logprobs, log_total)
    inputs = inputs | {"kept": kept}
    scores = _scores_attached(Scores(logprobs, entropy, log_total), inputs, filters=filters)
    return _rule(scores, inputs, moving, filters=filters)[:2]


def with_precise_top(logprobs: Array, log_total: Array) -> Array:
    return jnp.where(logprobs > -LONE, -log_total.astype(logprobs.dtype), logprobs)


def _rule(scores: Scores, inputs: Any, moving: Any, *, filters: int) -> Scores:
    function = functools.partial(tangents, filters=filters)
    return sharded_by_xla(jax.checkpoint(function, prevent_cse=False), scores)(
        scores, inputs, moving
    )


_attached = with_tangents("logprobs", _first_rule)
_scores_attached = with_tangents("scores", _rule)


def tangents(scores: Scores, inputs: Any, moving: Any, *, filters: int, first: Any = 0) -> Scores:
    """Linear in `moving`. What passes no gradient is masked at both ends, so even a NaN stops.

    The logits may be a part of each row that starts at class `first`. The parts' tangents add up.
    """
    kept, mask, tokens = inputs["kept"], inputs["mask"], inputs["tokens"] - first
    x = masks.applied(mask, inputs["logits"].astype(kept.levels.dtype))
    scale = kept.scale(inputs["temperature"])
    depths, has_mass = scale.depths(x, filters)
    valid = scale.live & jnp.isfinite(scores.logprobs)
    is_one_a_row = tokens.shape == kept.top.shape
    tokens = lax.optimization_barrier(jnp.where(valid, tokens, -1))

    # How far each class's depth moves, times the temperature, and whether anything moves at all.
    moves, token_moves, causes = [], [], []
    if "logits" in moving:
        dx = masks.applied(mask, moving["logits"].astype(x.dtype), 0)
        moves.append(dx)
        token_moves.append(_at_tokens(dx, tokens))
        causes.append(_any_moves(dx))
    if "temperature" in moving:
        dt = moving["temperature"].astype(x.dtype)
        logits = gathered(x, tokens, -np.inf)
        half = jnp.where(valid & (logits > -np.inf), 0.5 * logits - scale.half_top, 0)
        moves.append(-depths * jnp.where(scale.live, dt, 0))
        token_moves.append(-half * scale.rate * jnp.where(valid, dt, 0))
        causes.append(dt)
    move, token_move, cause = (functools.reduce(jnp.add, t) for t in (moves, token_moves, causes))

    # A token with most of the mass is summed apart from the others, so its 1 - p is no subtraction.
    is_apart = indices(x) == tokens if is_one_a_row else depths > -0.4 * LONE
    groups = [~is_apart] if is_one_a_row else [~is_apart, is_apart]
    # Either way, the transpose selects as few times as it can, which is what its pass waits on.
    weights = jnp.exp(depths)
    if scores.entropy is None:
        parts = [weights * jnp.where(has_mass & group, move, 0) for group in groups]
    else:
        weighted = weights * jnp.where(has_mass, move, 0)
        parts = [*(jnp.where(group, weighted, 0) for group in groups), depths * weighted]
    sums = [part.sum(axis=-1, keepdims=True) for part in parts]
    # Transposed, this leaves the pass over the classes only a few numbers to load.
    token_move, cause, others, *sums = side_by_side(token_move, cause, *sums)
    log_total = jnp.where(scale.live, scores.log_total, 0)
    own = jnp.where(valid, scores.logprobs, -1).astype(x.dtype)
    others *= jnp.exp(-log_total)
    if is_one_a_row:
        apart = jnp.where(valid, jnp.exp(own) * token_move, 0)
    else:
        apart = sums[0] * jnp.exp(-log_total)
    token_move = jnp.where(own > -LONE, -jnp.expm1(own) * token_move, token_move - apart) - others

    def result(moved: Array, live: Array, faulty: Array) -> Array:
        tangent = jnp.where(live, moved * (0.5 * scale.rate), 0) + nan_unless_zero(cause, faulty)
        return tangent.astype(np.float32)

    entropy = None
    if scores.entropy is not None:
        mean_depth = log_total - jnp.where(scale.live, scores.entropy, 0).astype(x.dtype)
        by_depth = sums[-1] * jnp.exp(-log_total)
        entropy = result(mean_depth * (apart + others) - by_depth, scale.live, jnp.isnan(kept.top))
    faulty = jnp.isnan(scores.logprobs) & (inputs["tokens"] >= 0)
    moved_total = jnp.where(scale.live, (apart + others) * (0.5 * scale.rate), 0)
    return Scores(result(token_move, valid, faulty), entropy, moved_total)


def summed_to(shape: tuple[int, ...], x: Array) -> Array:
    return x.sum(axis=[axis for axis, size in enumerate(shape) if size == 1], keepdims=True)


def _nan_unless_zero(x: Array, where: Array) -> Array:
    return jnp.where(where & (x != 0), np.nan, jnp.zeros_like(x))


# x times NaN where a flag is set, and times 0 elsewhere, by the rule that 0 times anything is 0.
nan_unless_zero: Callable[[Array, Array], Array] = linear(
    "nan_unless_zero",
    _nan_unless_zero,
    lambda cotangent, where, x: jnp.broadcast_to(
        summed_to(x.shape, nan_unless_zero(cotangent, where)), x.shape
    ),
)


# 0 only if a whole row is, which a sum would not tell. It is linear enough for `nan_unless_zero`.
_size = linear(
    "size",
    lambda x, _: abs(x).max(axis=-1, keepdims=True),
    lambda cotangent, _, x: jnp.broadcast_to(summed_to(x.shape, cotangent), x.shape),
)


def _any_moves(x: Array) -> Array:
    return _size(x, jnp.array(True))


def gathered(x: Array, tokens: Array, outside: Any = 0) -> Array:
    inside = (tokens >= 0) & (tokens < x.shape[-1])
    return jnp.where(inside, jnp.take_along_axis(x, tokens, axis=-1, mode="clip"), outside)


def _scattered(values: Array, tokens: Array, x: Any) -> Array:
    count = tokens.shape[-1]
    few = not jax.export.is_symbolic_dim(count) and 0 < count <= _MOST_COMPARED_TOKENS
    if not few or values.shape[:-1] != x.shape[:-1]:
        return jax.linear_transpose(lambda x: gathered(x, tokens), x)(values)[0]
    index = lax.broadcasted_iota(np.int32, x.shape, x.ndim - 1)
    placed = (
        jnp.where(index == tokens[..., i, None], values[..., i, None], 0) for i in range(count)
    )
    return functools.reduce(jnp.add, placed)


_at_tokens = linear("at_tokens", gathered, _scattered)


def _refuse(*_: Any) -> Array:
    raise TypeError(
        "sample_logits has no gradient of its return_logprob. To train on the drawn tokens, score "
        "them with jaxfix.token_logprobs. To use the value as a constant, as in an importance "
        "ratio, wrap it in jax.lax.stop_gradient."
    )


def _refused_tangent(logprobs: Array, moving: Any) -> Array:
    """Only a transpose knows that a tangent is used, so a forward derivative is NaN instead."""
    cause = functools.reduce(jnp.add, (_any_moves(t.astype(np.float32)) for t in moving.values()))
    return _untransposable(cause, jnp.ones_like(logprobs, bool))


_untransposable = linear("no_gradient", _nan_unless_zero, _refuse)
refusing_gradients = with_tangents(
    "drawn_logprobs",
    lambda logprobs, _, moving: sharded_by_xla(_refused_tangent, logprobs)(logprobs, moving),
)
