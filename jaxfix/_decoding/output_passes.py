"""The output layer's forward and backward passes over one device's tiles.

The forward pass keeps a few numbers a token. Given those, the gradient is elementwise in the
logits, so the backward pass goes by blocks of classes and writes each block of the weight's once.
"""

from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfix._backend import Fault
from jaxfix._common.arguments import MAX_CLASSES
from jaxfix._decoding import masks
from jaxfix._decoding.derivatives import Scores, gathered, tangents, with_precise_top
from jaxfix._decoding.kept_set import KeptSet, find_kept_set
from jaxfix._decoding.near_certainty import precise_log_total
from jaxfix._decoding.output_tiles import Options, Tiles
from jaxfix._decoding.settings import SETTINGS

Arrays = dict[str, Array]
Axes = tuple[Hashable, ...]


class Summary(NamedTuple):
    """Of some classes of each row, as `[..., 1]`. With no mass among them, `top` is -inf."""

    top: Array
    log_total: Array
    precise_log_total: Array
    entropy: Array
    floor: Array
    last: Array
    fault: Array


def forward(tiles: Tiles, class_axes: Axes, for_gradient: bool) -> Arrays:
    options = tiles.options
    summarise = _by_whole_rows if options.filters else _by_tiles

    def of_block(i: Array) -> Arrays:
        rows = tiles.of_tokens(tiles.rows, i)
        summary, logits = summarise(tiles, i, rows, class_axes, for_gradient)
        return _scored(options, summary, lax.pmax(logits, class_axes), rows)

    def step(i: Array, results: Arrays) -> Arrays:
        return {key: tiles.tokens.put(results[key], x, i, 1) for key, x in of_block(i).items()}

    of_block = jax.jit(of_block, inline=True)  # So that it is traced once.
    results = {
        key: jnp.zeros((tiles.variants, tiles.tokens.size, x.shape[-1]), x.dtype)
        for key, x in jax.eval_shape(of_block, np.int32(0)).items()
    }
    return jax.tree.map(tiles.as_given, tiles.tokens.loop(step, results))


def _by_tiles(
    tiles: Tiles, i: Array, rows: Arrays, class_axes: Axes, for_gradient: bool
) -> tuple[Summary, Array]:
    """Each row's summary, and the logits of those of its tokens that this device has."""

    hidden = tiles.hidden_block(i)

    def of_tile(found: Array, j: Array) -> tuple[Array, Summary]:
        x = tiles.logits(hidden, tiles.weight_block(j), j)
        first = tiles.first_class + tiles.classes.start(j)

        def of_variant(rows: Arrays) -> tuple[Array, Summary]:
            mask = tiles.mask(rows, j)
            summary = _summary(tiles.options, x, rows, mask, for_gradient)
            summary = summary._replace(last=first + jnp.minimum(summary.last, x.shape[-1]))
            return _at_tokens(x, mask, rows["tokens"] - first), summary

        logits, summary = lax.map(of_variant, rows)
        return jnp.maximum(found, logits), summary

    nothing = jnp.full(rows["tokens"].shape, -np.inf, tiles.options.wide)
    logits, parts = lax.scan(of_tile, nothing, jnp.arange(tiles.classes.count, dtype=np.int32))
    temperature = rows["temperature"].astype(logits.dtype)
    summary = _merged(parts, temperature)
    if class_axes:
        summary = _merged(lax.all_gather(summary, class_axes), temperature)
    greedy = temperature == 0
    floor = jnp.where(greedy, summary.top, jnp.finfo(logits.dtype).min)
    return summary._replace(floor=floor, last=jnp.where(greedy, summary.last, MAX_CLASSES)), logits


def _by_whole_rows(
    tiles: Tiles, i: Array, rows: Arrays, class_axes: Axes, for_gradient: bool
) -> tuple[Summary, Array]:
    """As `_by_tiles`, for filters."""

    hidden = tiles.hidden_block(i)

    def fill(j: Array, x: Array) -> Array:
        return tiles.classes.put(x, tiles.logits(hidden, tiles.weight_block(j), j), j, 1)

    shape = tiles.tokens.length, tiles.classes.size
    x = tiles.classes.loop(fill, lax.empty(shape, tiles.options.wide))

    def of_variant(rows: Arrays) -> tuple[Summary, Array]:
        mask = tiles.mask(rows, None)
        logits = _at_tokens(x, mask, rows["tokens"] - tiles.first_class)
        if not class_axes:
            return _summary(tiles.options, x, rows, mask, for_gradient), logits
        # Each device takes some of the rows, whole.
        share = -(-shape[0] // lax.axis_size(class_axes))
        spare = ((0, share * lax.axis_size(class_axes) - shape[0]), (0, 0))
        whole = lax.all_to_all(jnp.pad(masks.applied(mask, x), spare), class_axes, 0, 1, tiled=True)
        start = share * lax.axis_index(class_axes)
        own = {
            k: lax.dynamic_slice_in_dim(jnp.pad(v, spare), start, share) for k, v in rows.items()
        }
        summary = _summary(tiles.options, whole, own, None, for_gradient)
        summary = lax.all_gather(summary, class_axes, tiled=True)
        return jax.tree.map(lambda x: x[: shape[0]], summary), logits

    return lax.map(of_variant, rows)


def _at_tokens(x: Array, mask: Array | None, tokens: Array) -> Array:
    """-inf for a token that is masked, or is not among these classes."""
    logits = gathered(x, tokens, -np.inf)
    if mask is None:
        return logits
    bits = gathered(mask, tokens >> 5) >> (tokens & 31).astype(np.uint32)
    return jnp.where(bits & 1, logits, -np.inf)


def _summary(
    options: Options, x: Array, rows: Arrays, mask: Array | None, for_gradient: bool
) -> Summary:
    settings = {name: rows[name][:, 0] for name in SETTINGS if name in rows}
    kept, faults, entropy = find_kept_set(
        x, settings | {"mask": mask}, options.filters, entropy=options.entropy
    )
    precise = kept.log_total
    if for_gradient:
        precise = precise_log_total(x, rows["temperature"], mask, kept, options.filters)
    faults = faults[:, None]
    is_good = faults == 0
    return Summary(
        top=jnp.where(is_good, kept.top, -np.inf),
        log_total=jnp.where(is_good, kept.log_total, 0),
        precise_log_total=jnp.where(is_good, precise, 0),
        entropy=jnp.where(is_good, np.float32(0) if entropy is None else entropy[:, None], 0),
        floor=kept.floor,
        last=kept.last,
        fault=jnp.where(faults == Fault.NO_MASS.value, 0, faults),
    )


def _depths(x: Array, top: Array, temperature: Array) -> Array:
    depths = jnp.where(x == top, 0, (0.5 * x - 0.5 * top) / temperature * 2)
    return jnp.where(x == -np.inf, x, depths)


def _merged(parts: Summary, temperature: Array) -> Summary:
    """Over the first axis, along which the classes rise."""
    first = parts.top.argmax(axis=0, keepdims=True)
    is_best = lax.broadcasted_iota(first.dtype, parts.top.shape, 0) == first
    best = Summary(*(jnp.take_along_axis(x, first, 0)[0] for x in parts))
    depths = _depths(parts.top, best.top, temperature)
    depths = jnp.where(is_best, 0, jnp.where(temperature == 0, -np.inf, depths))

    def total(logs: Array) -> Array:
        return jnp.log1p(jnp.where(is_best, jnp.expm1(logs), jnp.exp(depths + logs)).sum(axis=0))

    log_total = total(parts.log_total)
    log_shares = depths + parts.log_total - log_total
    terms = jnp.where(depths > -np.inf, jnp.exp(log_shares) * (parts.entropy - log_shares), 0)
    return best._replace(
        log_total=log_total,
        precise_log_total=total(parts.precise_log_total),
        entropy=terms.sum(axis=0),
        fault=parts.fault.max(axis=0),
    )


def _scored(options: Options, summary: Summary, logits: Array, rows: Arrays) -> Arrays:
    tokens, top, floor = rows["tokens"], summary.top, summary.floor
    is_empty = (summary.fault == 0) & (top == -np.inf)
    faults = jnp.where(is_empty, Fault.NO_MASS.value, summary.fault)
    is_kept = jnp.where(tokens <= summary.last, logits >= floor, logits > floor)
    logprobs = _depths(logits, top, rows["temperature"].astype(top.dtype)) - summary.log_total
    is_valid = (faults == 0) & (tokens >= 0) & (tokens < options.classes)
    logprobs = jnp.where(is_valid, jnp.where(is_kept, logprobs, -np.inf), np.nan)
    levels = jnp.concatenate([floor, top, summary.precise_log_total], axis=-1)
    results = {
        "logprobs": logprobs.astype(np.float32),
        "faults": faults,
        "levels": jnp.where(faults == 0, levels, np.nan),
        "last": summary.last,
    }
    if options.entropy:
        results["entropy"] = jnp.where(faults == 0, summary.entropy, np.nan).astype(np.float32)
    return results


def backward(
    tiles: Tiles, results: Arrays, cotangents: Arrays, wanted: Collection[str], row_axes: Axes
) -> Arrays:
    """The gradients of `hidden` and the temperature are this device's terms, not yet rounded."""
    wide, class_axis = tiles.options.wide, tiles.class_axis
    given = tiles.rows, *jax.tree.map(tiles.laid_out, (results, cotangents))

    def of_tile(i: Array, j: Array, weight: Array, finite_weight: Array, sums: Arrays) -> Arrays:
        hidden = tiles.hidden_block(i)
        rows, saved, incoming = tiles.of_tokens(given, i)
        incoming = jax.tree.map(lambda x: jnp.where(tiles.tokens.fresh(i)[:, None], x, 0), incoming)
        gradient, by_temperature = _in_logits(
            tiles, tiles.logits(hidden, weight, j), j, (rows, saved, incoming), wanted
        )
        hidden, narrow, sums = _finite(hidden), gradient.astype(hidden.dtype), dict(sums)
        if "hidden" in sums:
            term = tiles.product(narrow, 1, finite_weight, class_axis)
            sums["hidden"] = _added(tiles, sums["hidden"], term, i, 0)
        if "temperature" in sums:
            sums["temperature"] = _added(tiles, sums["temperature"], by_temperature, i, 1)
        if "weight" in sums:
            a, b = (hidden, narrow) if class_axis else (narrow, hidden)
            sums["weight"] += tiles.product(a, 0, b, 0)
        if "bias" in sums:
            sums["bias"] += gradient.sum(axis=0)
        return sums

    axes = {"weight": class_axis, "bias": 0}
    by_class = {key: (tiles.weights[key], axis) for key, axis in axes.items() if key in wanted}

    def of_classes(j: Array, sums: Arrays) -> Arrays:
        zeros = {
            key: jnp.zeros_like(tiles.classes.take(x, j, axis), wide)
            for key, (x, axis) in by_class.items()
        }
        weight = tiles.weight_block(j)
        finite = lax.optimization_barrier(_finite(weight))
        found = tiles.tokens.loop(lambda i, sums: of_tile(i, j, weight, finite, sums), sums | zeros)
        return found | {
            key: tiles.classes.put(sums[key], lax.psum(found[key], row_axes), j, axis)
            for key, (_, axis) in by_class.items()
        }

    by_token = {"hidden": tiles.hidden, "temperature": tiles.rows["temperature"]}
    sums = {key: jnp.zeros_like(x, wide) for key, x in by_token.items() if key in wanted}
    sums |= {key: lax.empty(x.shape, x.dtype) for key, (x, _) in by_class.items()}
    return tiles.classes.loop(of_classes, sums)


def _finite(factor: Array) -> Array:
    """A row of padding or a masked class may hold anything, and 0 times that must be 0."""
    return jnp.where(jnp.isfinite(factor), factor, 0)


def _added(tiles: Tiles, total: Array, term: Array, i: Array, axis: int) -> Array:
    return tiles.tokens.put(total, tiles.tokens.take(total, i, axis) + term, i, axis)


def _in_logits(
    tiles: Tiles, x: Array, j: Array, variants: Any, wanted: Collection[str]
) -> tuple[Array, Any]:
    """The gradient in a tile's logits before their cap, and that in each variant's temperature."""
    first = tiles.first_class + tiles.classes.start(j)

    def of_variant(total: Array, variant: tuple[Arrays, Arrays, Arrays]) -> tuple[Array, Any]:
        rows, saved, incoming = variant
        kept = KeptSet(saved["levels"], saved["last"] - first)
        logprobs = with_precise_top(saved["logprobs"], kept.log_total)
        scores = Scores(logprobs, saved.get("entropy"), kept.log_total)
        inputs = {
            "logits": x,
            "temperature": rows["temperature"],
            "tokens": rows["tokens"],
            "mask": tiles.mask(rows, j),
            "kept": kept,
        }

        def linear(moving: Arrays) -> Any:
            return tangents(scores, inputs, moving, filters=tiles.options.filters, first=first)[:2]

        moving = {key: inputs[key] for key in {"logits"} | {"temperature"} & {*wanted}}
        (found,) = jax.linear_transpose(linear, moving)(
            (incoming["logprobs"], incoming.get("entropy"))
        )
        return total + found["logits"], found.get("temperature")

    gradient, by_temperature = lax.scan(of_variant, jnp.zeros_like(x), variants)
    if cap := tiles.options.softcap:
        gradient *= jnp.where(jnp.isnan(x), 1, (1 - x / cap) * (1 + x / cap))
    return gradient, by_temperature
