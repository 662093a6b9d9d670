"""The rest of a decoding step: filtered logits, log-probabilities, and verifying drafts."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

import jaxfix
from benchmarks import operands
from benchmarks.jobs import flashinfer_forms, recipes
from benchmarks.jobs.decoding import jax_kept, traced
from benchmarks.jobs.settings import UNFILTERED, Filters, Static
from benchmarks.jobs.weighted import few_draws_scratch_limit
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, bound


def filter_logits(logits: Operand, filters: Filters, *, constant: bool = False) -> Job:
    static, settings = traced([filters], logits.shape[0])
    if constant:
        static, settings = Static(filters, largest_top_k=filters.top_k), ()
    forms = (
        Form("jaxfix", "filter_logits", bound(_filter, static)),
        *_rankings("top_k and where", _jax_filter, static),
        *flashinfer_forms.filter_logits(static),
    )
    limit = few_draws_scratch_limit(logits)
    description = f"{logits}, filtered by {filters}{' as constants' if constant else ''}"
    return Job(description, (logits, *settings), forms, None, limit)


def top_logprobs(logits: Operand, n: int) -> Job:
    forms = (
        Form("jaxfix", "top_logprobs", bound(_top, n)),
        *_rankings("top_k and logsumexp", _jax_top, n),
        *flashinfer_forms.top_logprobs(n),
    )
    limit = few_draws_scratch_limit(logits)
    return Job(f"{logits}, the top {n} log-probabilities", (logits,), forms, None, limit)


def token_logprobs(logits: Operand, filters: Filters = UNFILTERED, *, gradient: bool) -> Job:
    static, settings = traced([filters], logits.shape[0])
    forms = [Form("jaxfix", "token_logprobs", bound(_score, static))]
    if filters.top_k:
        forms += _rankings("top_k and logsumexp", _jax_filtered_score, static)
    elif filters == UNFILTERED:  # For top-p alone, JAX would sort every row.
        forms.append(Form("jax", "logsumexp", _jax_score))
        forms.append(Form("jax", "logsumexp and a mask", _jax_masked_score))
    if gradient:
        forms = [Form(f.module, f.name, bound(_with_gradient, f.function)) for f in forms]
    return Job(
        f"{logits}, {filters}, a token's log-probability{' and its gradient' if gradient else ''}",
        (logits, operands.likeliest_tokens(logits), *settings),
        tuple(forms),
        None,
        few_draws_scratch_limit(logits),
    )


def verify_draft(
    model: str, requests: int, drafts: int, dtype: str, filters: Filters = UNFILTERED
) -> Job:
    """The draft model is the target with other noise, so that most drafts are accepted."""
    target = operands.sequence_logits(model, requests, drafts + 1, dtype)
    draft = operands.sequence_logits(model, requests, drafts, dtype)
    static, settings = traced([filters], requests)
    forms = [Form("jaxfix", "verify_draft", bound(_verify, static))]
    if filters.top_k:
        forms += _rankings("top_k and softmax", _jax_filtered_verify, static)
    elif filters == UNFILTERED:
        forms += [Form("jax", f"logsumexp and {d}", bound(_jax_verify, d)) for d in _RESIDUAL_DRAWS]
    return Job(
        f"{target}, {filters}, verifying {drafts} drafts",
        (operands.likeliest_tokens(draft), draft, target, *settings),
        (*forms, *flashinfer_forms.verify_draft(static)),
        operands.keys(),
        few_draws_scratch_limit(draft) + few_draws_scratch_limit(target),
    )


def _rankings(name: str, function: Callable[..., Any], static: Any) -> list[Form]:
    """A CPU has a fast top-k only in float32."""
    return [
        Form("jax", name, bound(function, static, None), "gpu"),
        Form("jax", f"{name} in float32", bound(function, static, "float32")),
    ]


def _filter(static: Static, logits: jax.Array, *arrays: jax.Array, mask: Any = None) -> jax.Array:
    return jaxfix.filter_logits(logits, mask=mask, **vars(static.filters(arrays)))


def _top(n: int, logits: jax.Array, mask: Any = None) -> Any:
    return jaxfix.top_logprobs(logits, n, mask=mask, check=False)


def _score(
    static: Static, logits: jax.Array, tokens: jax.Array, *arrays: jax.Array, mask: Any = None
) -> jax.Array:
    return jaxfix.token_logprobs(logits, tokens, mask=mask, **vars(static.filters(arrays)))


def _verify(static: Static, *arrays: jax.Array, mask: Any = None) -> Any:
    key, drafts, draft, target, *settings = arrays
    return jaxfix.verify_draft(
        key, drafts, draft, target, mask=mask, **vars(static.filters(settings)), check=False
    )


def _with_gradient(
    score: Callable[..., jax.Array], logits: jax.Array, *arrays: jax.Array, **options: Any
) -> Any:
    return jax.value_and_grad(lambda x: score(x, *arrays, **options).sum())(logits)


def _at(rows: jax.Array, index: jax.Array) -> jax.Array:
    return jnp.take_along_axis(rows, index[..., None], axis=-1)[..., 0]


def _jax_survivors(
    static: Static, dtype: str | None, logits: jax.Array, arrays: Sequence[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """The largest logits in float32, -inf where they are cut, and their tokens."""
    ranked, tokens = recipes.top_k(logits.astype(dtype or logits.dtype), static.largest_top_k)
    filters = static.filters([x.reshape(-1, *[1] * (logits.ndim - 1)) for x in arrays])
    return jnp.where(jax_kept(filters, ranked), ranked.astype(jnp.float32), -jnp.inf), tokens


def _jax_filter(
    static: Static, dtype: str | None, logits: jax.Array, *arrays: jax.Array
) -> jax.Array:
    ranked, _ = _jax_survivors(static, dtype, logits, arrays)
    floor = jnp.where(ranked > -jnp.inf, ranked, jnp.inf).min(axis=-1, keepdims=True)
    return jnp.where(logits >= floor.astype(logits.dtype), logits, -jnp.inf)


def _log_total(logits: jax.Array) -> jax.Array:
    return jax.nn.logsumexp(logits.astype(jnp.float32), axis=-1)


def _jax_top(n: int, dtype: str | None, logits: jax.Array) -> Any:
    ranked, tokens = recipes.top_k(logits.astype(dtype or logits.dtype), n)
    top = ranked.max(axis=-1, keepdims=True).astype(jnp.float32)  # A slice would make XLA sort.
    return ranked - top - jnp.log(jnp.exp(logits - top).sum(axis=-1, keepdims=True)), tokens


def _jax_score(logits: jax.Array, tokens: jax.Array) -> jax.Array:
    return _at(logits, tokens) - _log_total(logits)


def _jax_masked_score(logits: jax.Array, tokens: jax.Array) -> jax.Array:
    """Its gradient has no scatter."""
    chosen = jnp.arange(logits.shape[-1]) == tokens[:, None]
    return jnp.where(chosen, logits.astype(jnp.float32), 0).sum(axis=-1) - _log_total(logits)


def _jax_filtered_score(
    static: Static, dtype: str | None, logits: jax.Array, tokens: jax.Array, *arrays: jax.Array
) -> jax.Array:
    ranked, classes = _jax_survivors(static, dtype, logits, arrays)
    return jnp.where(classes == tokens[:, None], ranked, -jnp.inf).max(axis=-1) - _log_total(ranked)


def _search(key: jax.Array, weights: jax.Array) -> jax.Array:
    return recipes.jax_search("scan", weights, jax.random.uniform(key, (len(weights), 1)))[:, 0]


def _race(key: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.random.categorical(key, jnp.log(weights))


_RESIDUAL_DRAWS = {"searchsorted": _search, "categorical": _race}


def _accepted(key: jax.Array, target: jax.Array, draft: jax.Array) -> jax.Array:
    """From the two models' probabilities of the drafts."""
    passed = jax.random.uniform(key, draft.shape) * draft < target
    return jnp.cumprod(passed, axis=-1).sum(axis=-1)


def _emitted(drafts: jax.Array, accepted: jax.Array, last: jax.Array) -> Any:
    past = jnp.arange(drafts.shape[-1] + 1) - accepted[:, None]
    tokens = jnp.where(past == 0, last[:, None], jnp.pad(drafts, ((0, 0), (0, 1))))
    return jnp.where(past > 0, -1, tokens), accepted + 1


def _row(rows: jax.Array, position: jax.Array) -> jax.Array:
    return rows[jnp.arange(len(rows)), jnp.minimum(position, rows.shape[1] - 1)]


def _jax_verify(
    draw: str, key: jax.Array, drafts: jax.Array, draft: jax.Array, target: jax.Array
) -> Any:
    """Only the row at which a request stops is turned into probabilities."""
    accept_key, draw_key = jax.random.split(key)
    models = [(logits, _log_total(logits)) for logits in (target, draft)]
    most = drafts.shape[-1]
    shares = (jnp.exp(_at(x[:, :most], drafts) - total[:, :most]) for x, total in models)
    accepted = _accepted(accept_key, *shares)
    p, q = (jnp.exp(_row(x, accepted) - _row(total, accepted)[:, None]) for x, total in models)
    left = jnp.maximum(p - jnp.where(accepted[:, None] < most, q, 0), 0)
    return _emitted(drafts, accepted, _RESIDUAL_DRAWS[draw](draw_key, left))


def _jax_filtered_verify(static: Static, dtype: str | None, *arrays: jax.Array) -> Any:
    """After top-k, it works on the survivors alone."""
    key, drafts, draft, target, *settings = arrays
    accept_key, draw_key = jax.random.split(key)
    (p, p_tokens), (q, q_tokens) = (
        _jax_survivors(static, dtype, logits, settings) for logits in (target, draft)
    )
    p, q, most = jax.nn.softmax(p), jax.nn.softmax(q), drafts.shape[-1]
    shares = (
        jnp.where(tokens[:, :most] == drafts[..., None], x[:, :most], 0).sum(axis=-1)
        for x, tokens in ((p, p_tokens), (q, q_tokens))
    )
    accepted = _accepted(accept_key, *shares)
    p, q, p_tokens, q_tokens = (_row(x, accepted) for x in (p, q, p_tokens, q_tokens))
    same = (p_tokens[:, :, None] == q_tokens[:, None]) & (accepted < most)[:, None, None]
    left = jnp.maximum(p - jnp.where(same, q[:, None], 0).sum(axis=-1), 0)
    return _emitted(drafts, accepted, _at(p_tokens, _race(draw_key, left)))
