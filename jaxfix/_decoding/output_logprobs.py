"""A language model's output layer, scored without holding its logits."""

import math
from typing import Any, Literal, Unpack, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxfix._common.arguments import as_operand, static_flag, static_value
from jaxfix._common.errors import explained
from jaxfix._decoding.output_shards import score_layer
from jaxfix._decoding.output_tiles import Options, product_dtype
from jaxfix._decoding.scoring import ScoreOptions, has_several_a_row, results_and_faults
from jaxfix._decoding.settings import (
    DEFAULT_TEMPERATURE,
    ON_HOST,
    SETTINGS,
    Settings,
    Ties,
    as_settings,
    filter_bits,
    setting_operands,
)
from jaxfix._decoding.tokens import CAUSES, as_tokens, token_operand
from jaxfix._jax import is_traced, one_dispatch
from jaxfix._sampling.faults import checked
from jaxfix._sampling.weights import require_weights

_OP = "output_logprobs"


class _Options(ScoreOptions, total=False):
    bias: ArrayLike | None
    softcap: float | None


@overload
def output_logprobs(
    hidden: ArrayLike,
    weight: ArrayLike,
    tokens: ArrayLike,
    *,
    return_entropy: Literal[False] = ...,
    **options: Unpack[_Options],
) -> Array: ...


@overload
def output_logprobs(
    hidden: ArrayLike,
    weight: ArrayLike,
    tokens: ArrayLike,
    *,
    return_entropy: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...


@overload
def output_logprobs(
    hidden: ArrayLike,
    weight: ArrayLike,
    tokens: ArrayLike,
    *,
    return_entropy: bool,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...


@one_dispatch("softcap", **ON_HOST)
def output_logprobs(  # type: ignore[misc]
    hidden: ArrayLike,
    weight: ArrayLike,
    tokens: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    softcap: float | None = None,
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
    """`token_logprobs` of an output layer's logits, which are never held all at once.

    The logits are `softcap * tanh((hidden @ weight + bias) / softcap)`. Products accumulate in
    float32, and are not rounded to 16 bits. Scratch is at most 1 GB, plus 4 bytes for each element
    of `hidden`. The gradient computes the logits again, so a plain layer that fits is faster.

    Args:
      hidden: `[..., width]`. Rows that differ only in their settings, masks or tokens share one
        product: pass `hidden[None]`, with those on the new axis.
      weight: `[width, classes]`. `embedding.T` costs no copy, if it is taken in the same jitted
        function as the call and `jax.grad`. Across an inner `jit`, a `scan` or a `shard_map`, XLA
        may copy the weight and its gradient.
      bias: `[classes]`.
      softcap: A static positive number.
      tokens, mask, temperature, top_k, top_p, min_p, ties, among, return_entropy, check: As in
        `token_logprobs`.

    Returns:
      As `token_logprobs` does. The products are XLA's, so the last bits depend on the device, the
      shapes and `jax_default_matmul_precision`.

    It has first derivatives in reverse mode, in `hidden`, `weight`, `bias` and the temperature. Any
    other raises `NotImplementedError`. A NaN in a padding row of `hidden`, or in a masked class of
    `weight` or `bias`, reaches no gradient. Under `vmap`, mapped weights and gradients for each
    example run one after another.

    >>> hidden, embedding = jnp.array([[1.0, 0.0]]), jnp.log(jnp.array([[1.0, 5.0], [3.0, 1.0]]))
    >>> print(jnp.exp(jaxfix.output_logprobs(hidden, embedding.T, jnp.array([1]))).round(2))
    [0.75]
    """
    hidden, weights = _as_layer(hidden, weight, bias)
    classes = weights["weight"].shape[1]
    given = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    settings = as_settings(_OP, hidden.shape[:-1], classes, mask=mask, among=among, **given)
    options = Options(
        classes,
        filter_bits(_OP, settings, ties, classes, hidden, weight),
        _as_softcap(softcap),
        static_flag(_OP, "return_entropy", return_entropy),
        product_dtype(*(jax.typeof(x).dtype for x in (hidden, weights["weight"]))),
        jax.default_matmul_precision.value,
    )
    tokens = as_tokens(_OP, "tokens", tokens)
    # An inner jit would hide that the weight is a transpose.
    score = _score if is_traced(weights["weight"]) else _compiled_score
    with jax.debug_nans(False):  # Padding scores NaN, and is no error.
        results, faults = score(hidden, weights, tokens, settings, options)
    return checked(_OP, results, faults, check, log=True, in_band=True, causes=CAUSES)


def _as_layer(hidden: Any, weight: Any, bias: Any) -> tuple[Any, dict[str, Any]]:
    given = {"hidden": hidden, "weight": weight} | ({} if bias is None else {"bias": bias})
    arrays = {name: as_operand(_OP, name, x) for name, x in given.items()}
    shapes = {name: np.shape(x) for name, x in arrays.items()}
    if not shapes["hidden"]:
        raise ValueError(f"{_OP} needs hidden of shape [..., width], got a scalar")
    width, shape = shapes["hidden"][-1], shapes["weight"]
    if len(shape) != 2 or shape[0] != width:
        cure = " It looks transposed: pass weight.T." if shape[1:] == (width,) else ""
        raise ValueError(
            f"{_OP} needs a weight of shape [{width}, classes] for hidden of shape "
            f"{shapes['hidden']}, got {shape}.{cure}"
        )
    if shapes.get("bias", shape[1:]) != shape[1:]:
        raise ValueError(
            f"{_OP} needs a bias of shape {shape[1:]} for a weight of shape {shape}, got "
            f"{shapes['bias']}"
        )
    for name, x in arrays.items():
        require_weights(_OP, name, x, int(name != "hidden"))
    return arrays.pop("hidden"), arrays


def _as_softcap(softcap: Any) -> float | None:
    if softcap is None:
        return None
    softcap = static_value(_OP, "softcap", softcap)
    with explained(f"{_OP} needs one number for softcap."):
        softcap = float(softcap)
    if not 0 < softcap < math.inf:
        raise ValueError(f"{_OP} needs a finite softcap above 0, got {softcap}. None turns it off.")
    return softcap


def _score(
    hidden: Array, weights: dict[str, Array], tokens: Array, settings: Settings, options: Options
) -> tuple[Any, Array]:
    several = has_several_a_row(_OP, "hidden", hidden, tokens, settings)
    tokens = token_operand(tokens) if several else token_operand(tokens)[..., None]
    operands = setting_operands(settings)
    operands["temperature"] = jnp.asarray(settings.get("temperature", 1), np.float32)
    rows = {
        name: operands[name][..., None] for name in SETTINGS if name in {"temperature", *settings}
    }
    rows |= {"hidden": jnp.asarray(hidden), "tokens": tokens}
    if "mask" in settings:
        rows["mask"] = jnp.asarray(settings["mask"])
    if "among" in settings:
        rows["among"] = token_operand(settings["among"])
    found = score_layer(rows, jax.tree.map(jnp.asarray, weights), options)
    scores, faults = (found["logprobs"], found.get("entropy")), found["faults"][..., 0]
    return results_and_faults(
        scores, faults, tokens, settings.get("among"), options.classes, several
    )


_compiled_score = jax.jit(_score, static_argnames="options", inline=True)
