"""The derivatives of log-probabilities, to any order, with the kept set held fixed.

The kernels give the values, and `_formula` in plain JAX gives the derivatives. Its sum over the row
is known, and it is computed again when it is transposed. So a gradient saves a few numbers a row,
and is one elementwise pass that XLA fuses with the conversions from and to the logits' dtype.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxfix._decoding.kept_set import KeptSet, find_kept_set
from jaxfix._sampling.weights import readable

# Up to so many tokens a row are found by comparing indices, which keeps the pass elementwise. More
# are gathered, and then the gradient is summed in a float32 array.
_MOST_COMPARED_TOKENS = 32

# exp gives 0 this far down, in any dtype.
_DEEPEST = 1000.0


def differentiable_logits(logits: Array) -> Array:
    """As `readable`, but with their gradient."""
    logits = jnp.asarray(logits)
    fixed = readable(logits, log=True)
    return logits.astype(fixed.dtype) if jnp.issubdtype(logits.dtype, jnp.floating) else fixed


def with_derivatives(
    logprobs: Array,
    logits: Array,
    temperature: Any,
    tokens: Array,
    kept: KeptSet | None,
    filters: int = 0,
) -> Array:
    """`logprobs`, those of `[..., m]` tokens. With no `kept`, the rows have no filter."""
    inputs = {
        "logits": differentiable_logits(logits),
        "temperature": jnp.asarray(temperature, np.float32)[..., None],
    }
    aligned = jax.tree.map(
        lambda x: lax.expand_dims(x, range(logprobs.ndim - x.ndim)), (inputs, tokens, kept)
    )
    return _attached(filters, logprobs, *aligned)


@functools.partial(jax.custom_jvp, nondiff_argnums=[0])
def _attached(
    filters: int, logprobs: Array, inputs: dict[str, Array], tokens: Array, kept: KeptSet | None
) -> Array:
    return logprobs


@functools.partial(_attached.defjvp, symbolic_zeros=True)
def _attached_jvp(filters: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    logprobs, inputs, tokens, kept = primals
    if kept is None:
        kept, _ = find_kept_set(inputs["logits"], {"temperature": inputs["temperature"][..., 0]}, 0)
    moving = {name: t for name, t in tangents[1].items() if not isinstance(t, SymbolicZero)}

    def formula(moved: dict[str, Array]) -> Array:
        given = inputs | moved
        return _sharded_by_xla(functools.partial(_formula, filters), logprobs)(
            logprobs, tokens, kept, given["logits"], given["temperature"]
        )

    _, tangent = jax.jvp(formula, [{name: inputs[name] for name in moving}], [moving])
    return _attached(filters, *primals), tangent


def _sharded_by_xla(function: Callable[..., Array], result: Array) -> Callable[..., Array]:
    """An explicit mesh refuses to gather along a split axis, or to select between unlike splits."""
    sharding = jax.typeof(result).sharding
    axes = sharding.mesh.explicit_axes
    return jax.sharding.auto_axes(function, axes=axes, out_sharding=sharding) if axes else function


@functools.partial(jax.checkpoint, prevent_cse=False, static_argnums=0)
def _formula(
    filters: int,
    logprobs: Array,
    tokens: Array,
    kept: KeptSet,
    logits: Array,
    temperature: Array,
) -> Array:
    """The log-probabilities but for a constant. What passes no gradient is masked at both ends."""
    x, temperature = (array.astype(kept.levels.dtype) for array in (logits, temperature))
    index = lax.broadcasted_iota(np.int32, (1,) * (x.ndim - 1) + x.shape[-1:], x.ndim - 1)
    live = (temperature > 0) & jnp.isfinite(kept.top)
    temperature = jnp.where(live, temperature, 1)
    top, log_total = (jnp.where(live, level, 0) for level in (kept.top, kept.log_total))
    # Or XLA works these out again for every class.
    half_top, rate = lax.optimization_barrier(
        (0.5 * jnp.where(live, top, jnp.inf), 2 / temperature)
    )

    def depth(logit: Array, counts: Array) -> Array:
        # A difference of halves cannot overflow.
        return jnp.where(counts, 0.5 * logit - half_top, 0) * rate

    if filters:
        has_mass = kept.keeps(
            x, index, least=jnp.where(live, top - _DEEPEST * temperature, jnp.inf)
        )
    else:
        has_mass = (0.5 * x - half_top) * jnp.maximum(rate, np.finfo(x.dtype).tiny) > -_DEEPEST
    weights = jnp.where(has_mass, jnp.exp(depth(x, has_mass)), 0)
    total = _known_to_be_one(weights.sum(axis=-1, keepdims=True) * jnp.exp(-log_total))
    valid = live & jnp.isfinite(logprobs)
    values = depth(_at_tokens(x, index, tokens), valid) - jnp.log(total)
    return jnp.where(valid, values, 0).astype(np.float32)


@jax.custom_jvp
def _known_to_be_one(total: Array) -> Array:
    return jnp.ones_like(total)


_known_to_be_one.defjvp(lambda totals, tangents: (_known_to_be_one(*totals), tangents[0]))


def _at_tokens(x: Array, index: Array, tokens: Array) -> Array:
    count = tokens.shape[-1]
    if jax.export.is_symbolic_dim(count) or not 0 < count <= _MOST_COMPARED_TOKENS:
        return jnp.take_along_axis(x, tokens, axis=-1, mode="clip")
    picked = (jnp.where(index == tokens[..., i : i + 1], x, 0) for i in range(count))
    return jnp.concatenate([row.sum(axis=-1, keepdims=True) for row in picked], axis=-1)
