"""Drawing one token per row of logits, with top-k, top-p and min-p filters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.jobs import flashinfer_forms, recipes
from benchmarks.jobs.settings import UNFILTERED, Filters, Static
from benchmarks.jobs.weighted import few_draws_scratch_limit, numpy_draw_one
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, bound

TOP_P = Filters(top_p=0.9)
TOP_K_TOP_P = Filters(top_k=50, top_p=0.9)


def sample_logits(logits: Operand, filters: Filters = UNFILTERED) -> Job:
    """Constant settings, the same for every row."""
    static = Static(filters, largest_top_k=filters.top_k or 0, always_top_k=bool(filters.top_k))
    forms = _forms(static, logits)
    if logits.dtype == "float32" and filters == UNFILTERED:
        forms.append(Form("numpy", "exp, cumsum and compare", _numpy_sample))
    scratch_limit = few_draws_scratch_limit(logits)
    return Job(f"{logits}, {filters}", (logits,), tuple(forms), operands.keys(), scratch_limit)


def traced(
    requests: Sequence[Filters], rows: int, **options: str
) -> tuple[Static, tuple[Operand, ...]]:
    """The rows take the top-k and top-p of `requests` in turn, from traced arrays."""
    settings = {
        name: operands.in_turn(tuple(getattr(r, name) for r in requests), rows, dtype)
        for name, dtype in (("top_k", "int32"), ("top_p", "float32"))
        if getattr(requests[0], name) is not None
    }
    ks = [request.top_k or 0 for request in requests]
    static = Static(UNFILTERED, tuple(settings), max(ks), all(ks), options=tuple(options.items()))
    return static, tuple(settings.values())


def serve(
    logits: Operand, requests: Sequence[Filters], *, logprob: bool = False, **options: str
) -> Job:
    static, settings = traced(requests, logits.shape[0], **options)
    asked = str(requests[0]) if len(requests) == 1 else "mixed requests"
    asked += "".join(f', {name}="{value}"' for name, value in options.items())
    return Job(
        f"{logits}, {asked}{' with the log-probability' if logprob else ''}",
        (logits, *settings),
        tuple(_forms(replace(static, logprob=logprob), logits)),
        operands.keys(),
        few_draws_scratch_limit(logits),
    )


def _forms(static: Static, logits: Operand) -> list[Form]:
    forms = [Form("jaxfix", "sample_logits", bound(_ours, static))]
    if static.always_top_k:
        ranking = "top_k"
        forms.append(Form("jax", ranking, bound(_jax_top_k, static, logits.dtype)))
        if logits.dtype != "float32":
            forms.append(Form("jax", "top_k in float32", bound(_jax_top_k, static, "float32")))
    elif static.constants.top_p or "top_p" in static.traced:
        ranking = "sort"
        # On a GPU, the bisection's many launches outlast the sort of one row.
        only_on = "cpu" if logits.shape[0] == 1 else None
        forms.append(Form("jax", ranking, bound(_jax_sort, static)))
        forms.append(Form("jax", "bisection", bound(_jax_bisect, static), only_on))
    else:
        ranking = "softmax"
        forms.append(Form("jax", "random.categorical", bound(_jax_draw, static)))
        if logits.dtype == "float32" and not static.constants.min_p and not static.options:
            forms.append(Form("jax", "exp, cumsum and searchsorted", _jax_search, "cpu"))
    for draw in ("exponential", "searchsorted"):
        forms.append(
            Form("torch", f"{ranking} and {draw}", bound(_torch_sample, static, ranking, draw))
        )
    return [*forms, *flashinfer_forms.sample(static)]


def _ours(
    static: Static, key: jax.Array, logits: jax.Array, *arrays: jax.Array, mask: Any = None
) -> Any:
    settings: dict[str, Any] = vars(static.filters(arrays)) | dict(static.options, mask=mask)
    return jaxfix.sample_logits(key, logits, **settings, return_logprob=static.logprob, check=False)


def _jax_search(key: jax.Array, logits: jax.Array) -> jax.Array:
    weights = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
    return recipes.jax_search("scan", weights, jax.random.uniform(key, (len(logits), 1)))[:, 0]


def _jax_top_k(
    static: Static, dtype: str, key: jax.Array, logits: jax.Array, *arrays: jax.Array
) -> Any:
    ranked, tokens = recipes.top_k(logits.astype(dtype), static.largest_top_k)
    kept = jax_kept(static.columns(arrays), ranked)
    return _jax_draw(static, key, jnp.where(kept, ranked, -jnp.inf), tokens)


def _jax_sort(static: Static, key: jax.Array, logits: jax.Array, *arrays: jax.Array) -> Any:
    ranked = jnp.sort(logits, descending=True, stable=False)
    kept = jax_kept(static.columns(arrays), ranked)
    floor = jnp.min(jnp.where(kept, ranked, jnp.inf), axis=-1, keepdims=True)
    return _jax_draw(static, key, jnp.where(logits >= floor, logits, -jnp.inf))


def jax_kept(filters: Filters, ranked: jax.Array) -> jax.Array:
    """Which of the descending logits survive top-k and top-p."""
    kept = jnp.ones(ranked.shape, bool)
    if isinstance(filters.top_k, jax.Array):
        kept = (jnp.arange(ranked.shape[-1]) < filters.top_k) | (filters.top_k == 0)
    if filters.top_p is not None:
        shares = jax.nn.softmax(jnp.where(kept, ranked.astype(jnp.float32), -jnp.inf))
        kept &= jnp.cumsum(shares, axis=-1) - shares < filters.top_p
    return kept


def _jax_bisect(static: Static, key: jax.Array, logits: jax.Array, *arrays: jax.Array) -> Any:
    """Finds the least weight that top-p keeps, a bit in each pass over the row."""
    filters = static.columns(arrays)
    if static.largest_top_k:
        ranked = recipes.top_k(logits, static.largest_top_k)[0]
        floor = jnp.take_along_axis(ranked, jnp.maximum(filters.top_k - 1, 0), axis=-1)
        logits = jnp.where((logits >= floor) | (filters.top_k == 0), logits, -jnp.inf)
    weights = jnp.exp(logits.astype(jnp.float32) - logits.max(axis=-1, keepdims=True))
    weights = weights.astype(logits.dtype)
    budget = filters.top_p * weights.sum(axis=-1, keepdims=True, dtype=jnp.float32)
    width = 8 * logits.dtype.itemsize
    bits = width - 2  # A weight of at most 1 has its two highest clear.

    def step(index: jax.Array, floor_bits: jax.Array) -> jax.Array:
        tried = floor_bits | (1 << (bits - 1 - index)).astype(floor_bits.dtype)
        above = jnp.where(weights >= tried.view(weights.dtype), weights, 0)
        mass = above.sum(axis=-1, keepdims=True, dtype=jnp.float32)
        return jnp.where(mass >= budget, tried, floor_bits)

    floor_bits = jax.lax.fori_loop(0, bits, step, jnp.zeros(budget.shape, f"int{width}"))
    kept = weights >= floor_bits.view(weights.dtype)
    return _jax_draw(static, key, jnp.where(kept, logits, -jnp.inf))


def _jax_draw(
    static: Static, key: jax.Array, logits: jax.Array, tokens: jax.Array | None = None
) -> Any:
    def at_drawn(rows: jax.Array) -> jax.Array:
        return jnp.take_along_axis(rows, drawn[:, None], axis=-1)[:, 0]

    if min_p := static.constants.min_p:
        floor = logits.max(axis=-1, keepdims=True) + math.log(min_p)
        logits = jnp.where(logits >= floor, logits, -jnp.inf)
    drawn = jax.random.categorical(key, logits)
    token = drawn if tokens is None else at_drawn(tokens)
    if not static.logprob:
        return token
    return token, at_drawn(logits) - jax.nn.logsumexp(logits.astype(jnp.float32), axis=-1)


def _torch_sample(
    static: Static, ranking: str, draw: str, torch: ModuleType, logits: Any, *arrays: Any
) -> Any:
    filters, tokens = static.columns(arrays), None
    if ranking == "top_k":
        logits, tokens = logits.topk(min(static.largest_top_k, logits.shape[-1]))
    elif ranking == "sort":
        logits, tokens = logits.sort(descending=True)
    if "top_k" in static.traced:
        cut = (torch.arange(logits.shape[-1], device=recipes.device()) >= filters.top_k) & (
            filters.top_k > 0
        )
        logits = logits.masked_fill_(cut, -math.inf)
    shares = logits.softmax(-1, dtype=torch.float32)
    if filters.top_p is not None:
        shares *= shares.cumsum(-1) - shares < filters.top_p
    if filters.min_p:
        shares *= shares >= filters.min_p * shares.amax(-1, keepdim=True)
    if draw == "exponential":
        drawn = recipes.torch_race(shares).argmax(-1, keepdim=True)
    else:
        drawn = recipes.torch_search(
            torch, shares, torch.rand(len(shares), 1, device=recipes.device())
        )
    token = drawn if tokens is None else tokens.gather(-1, drawn)
    if not static.logprob:
        return token
    return token, (shares.gather(-1, drawn) / shares.sum(-1, keepdim=True)).log()


def _numpy_sample(numpy: ModuleType, logits: np.ndarray) -> np.ndarray:
    return numpy_draw_one(numpy, np.exp(logits - logits.max(axis=-1, keepdims=True)))
