"""Drawing one token per row of logits, with top-k, top-p and min-p filters."""

import math
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.jobs.weighted import few_draws_scratch_limit, numpy_draw_one
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job


@dataclass(frozen=True)
class Filters:
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None

    def __str__(self) -> str:
        named = [f"{name.replace('_', '-')} {value}" for name, value in vars(self).items() if value]
        return " and ".join(named) or "no filter"


UNFILTERED = Filters()
TOP_P = Filters(top_p=0.9)
TOP_K_TOP_P = Filters(top_k=50, top_p=0.9)


def sample_logits(logits: Operand, filters: Filters = UNFILTERED) -> Job:
    method = "top_k" if filters.top_k else "sort" if filters.top_p else "no sort"
    forms = [
        Form(
            "jaxfix", "sample_logits", lambda key, x: jaxfix.sample_logits(key, x, **vars(filters))
        ),
        Form("jax", f"random.categorical, {method}", partial(_jax_sample, filters)),
        Form("torch", f"multinomial, {method}", partial(_torch_sample, filters)),
    ]
    if logits.dtype == "float32" and not filters.min_p:
        forms.append(Form("flashinfer.sampling", "sampling", partial(_flashinfer_sample, filters)))
    if logits.dtype == "float32" and filters == UNFILTERED:
        forms.append(Form("numpy", "exp, cumsum and compare", _numpy_sample))
    scratch_limit = few_draws_scratch_limit(logits)
    return Job(f"{logits}, {filters}", (logits,), tuple(forms), operands.keys(), scratch_limit)


def _jax_sample(filters: Filters, key: jax.Array, logits: jax.Array) -> jax.Array:
    tokens = None
    if filters.top_k:
        logits, tokens = jax.lax.top_k(logits, min(filters.top_k, logits.shape[-1]))
    if filters.top_p:
        ranked = logits if filters.top_k else jnp.sort(logits, descending=True, stable=False)
        probabilities = jax.nn.softmax(ranked.astype(jnp.float32))
        kept = jnp.cumsum(probabilities, axis=-1) - probabilities < filters.top_p
        lowest = jnp.min(jnp.where(kept, ranked, jnp.inf), axis=-1, keepdims=True)
        logits = jnp.where(logits >= lowest, logits, -jnp.inf)
    if filters.min_p:
        lowest = logits.max(axis=-1, keepdims=True) + math.log(filters.min_p)
        logits = jnp.where(logits >= lowest, logits, -jnp.inf)
    drawn = jax.random.categorical(key, logits)
    return drawn if tokens is None else jnp.take_along_axis(tokens, drawn[:, None], axis=-1)[:, 0]


def _torch_sample(filters: Filters, torch: ModuleType, logits: Any) -> Any:
    tokens = None
    if filters.top_k:
        logits, tokens = logits.topk(min(filters.top_k, logits.shape[-1]))
    elif filters.top_p:
        logits, tokens = logits.sort(descending=True)
    probabilities = logits.softmax(-1, dtype=torch.float32)
    if filters.top_p:
        probabilities *= probabilities.cumsum(-1) - probabilities < filters.top_p
    if filters.min_p:
        probabilities *= probabilities >= filters.min_p * probabilities.amax(-1, keepdim=True)
    drawn = torch.multinomial(probabilities, 1)
    return drawn if tokens is None else tokens.gather(-1, drawn)


def _flashinfer_sample(filters: Filters, sampling: ModuleType, logits: Any) -> Any:
    if filters.top_k:
        return sampling.top_k_top_p_sampling_from_logits(
            logits, filters.top_k, filters.top_p or 1.0
        )
    if filters.top_p:
        return sampling.top_p_sampling_from_probs(sampling.softmax(logits), filters.top_p)
    return sampling.sampling_from_logits(logits)


def _numpy_sample(numpy: ModuleType, logits: np.ndarray) -> np.ndarray:
    return numpy_draw_one(numpy, np.exp(logits - logits.max(axis=-1, keepdims=True)))
