"""FlashInfer's forms of the decoding jobs. Each takes the package, then PyTorch's tensors."""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from benchmarks.jobs.settings import Filters, Static
from benchmarks.workload import Form, bound


def sample(static: Static) -> Iterator[Form]:
    if static.logprob:
        yield from _with_each_softmax("renorm and sampling_from_probs", _draw_with_logprob, static)
        return
    yield from _with_each_softmax("sampling", _draw, static)
    if static.largest_top_k:
        yield from _with_each_softmax("joint sampling", _draw_jointly, static)
        for in_order in (False, True):
            name = f"top_k_top_p_sampling_from_logits (deterministic={in_order})"
            yield _form(name, _draw_from_top_k, static, in_order)
    elif not static.traced and static.constants == Filters():
        yield _form("sampling_from_logits", _draw_from_logits)


def filter_logits(static: Static) -> Iterator[Form]:
    yield from _with_each_softmax("top_k_mask_logits and top_p_renorm_probs", _filter, static)
    yield _form("top_k and where", _filter_by_ranks, static)


def top_logprobs(n: int) -> Iterator[Form]:
    return _with_each_softmax("top_k", _top, n)


def kept_set(k: int, top_p: float) -> Form:
    return _form("top_k and log_softmax", _kept_set, k, top_p)


def verify_draft(static: Static) -> Iterator[Form]:
    return _with_each_softmax("chain_speculative_sampling", _verify, static)


def _form(name: str, function: Callable[..., Any], *arguments: Any) -> Form:
    return Form("flashinfer", name, bound(function, *arguments), "gpu")


def _with_each_softmax(name: str, function: Callable[..., Any], static: Any) -> Iterator[Form]:
    """FlashInfer's splits a row among blocks, and PyTorch's reads bfloat16 without a copy."""
    yield _form(f"softmax, {name}", function, static, True)
    yield _form(f"PyTorch's softmax, {name}", function, static, False)


def _softmax(own: bool, flashinfer: ModuleType, logits: Any) -> Any:
    if own:
        return flashinfer.sampling.softmax(logits)
    return logits.softmax(-1, dtype=sys.modules["torch"].float32)


@functools.cache
def _settings(static: Static, rows: int, classes: int, *arrays: Any) -> Filters:
    """A value for each row, and no top-k of 0. A server does this once, so it is not timed."""
    filters = static.filters([x.repeat_interleave(rows // len(x)) for x in arrays])
    if "top_k" in static.traced:
        filters.top_k.masked_fill_(filters.top_k == 0, classes)
    return filters


def _after_top_k(filters: Filters, flashinfer: ModuleType, logits: Any) -> Any:
    if filters.top_k is None:
        return logits
    return flashinfer.sampling.top_k_mask_logits(logits, filters.top_k)


def _kept_shares(
    static: Static, own: bool, flashinfer: ModuleType, logits: Any, arrays: tuple[Any, ...]
) -> Any:
    filters = _settings(static, *logits.shape, *arrays)
    shares = _softmax(own, flashinfer, _after_top_k(filters, flashinfer, logits))
    if filters.top_p is None:
        return shares
    return flashinfer.sampling.top_p_renorm_probs(shares, filters.top_p)


def _draw(static: Static, own: bool, flashinfer: ModuleType, logits: Any, *arrays: Any) -> Any:
    filters, sampling = _settings(static, *logits.shape, *arrays), flashinfer.sampling
    shares = _softmax(own, flashinfer, _after_top_k(filters, flashinfer, logits))
    if filters.top_p is not None:
        return sampling.top_p_sampling_from_probs(shares, filters.top_p, deterministic=False)
    if filters.min_p is not None:
        return sampling.min_p_sampling_from_probs(shares, filters.min_p, deterministic=False)
    return sampling.sampling_from_probs(shares, deterministic=False)


def _draw_from_logits(flashinfer: ModuleType, logits: Any) -> Any:
    return flashinfer.sampling.sampling_from_logits(logits, deterministic=False)


def _draw_jointly(
    static: Static, own: bool, flashinfer: ModuleType, logits: Any, *arrays: Any
) -> Any:
    """Its top-p is of the whole row and not of the top k, so it may keep a few more tokens."""
    filters = _settings(static, *logits.shape, *arrays)
    return flashinfer.sampling.top_k_top_p_sampling_from_probs(
        _softmax(own, flashinfer, logits),
        filters.top_k,
        1.0 if filters.top_p is None else filters.top_p,
        filter_apply_order="joint",
        deterministic=False,
    )


def _draw_from_top_k(
    static: Static, in_order: bool, flashinfer: ModuleType, logits: Any, *arrays: Any
) -> Any:
    filters = _settings(static, *logits.shape, *arrays)
    return flashinfer.sampling.top_k_top_p_sampling_from_logits(
        logits,
        filters.top_k,
        1.0 if filters.top_p is None else filters.top_p,
        deterministic=in_order,
        top_k_max=static.largest_top_k if static.always_top_k else None,
    )


def _draw_with_logprob(
    static: Static, own: bool, flashinfer: ModuleType, logits: Any, *arrays: Any
) -> Any:
    shares = _kept_shares(static, own, flashinfer, logits, arrays)
    tokens = flashinfer.sampling.sampling_from_probs(shares, deterministic=False)
    return tokens, shares.gather(-1, tokens[:, None].long()).log()[:, 0]


def _filter(static: Static, own: bool, flashinfer: ModuleType, logits: Any, *arrays: Any) -> Any:
    return logits.where(_kept_shares(static, own, flashinfer, logits, arrays) > 0, -math.inf)


def _filter_by_ranks(static: Static, flashinfer: ModuleType, logits: Any, *arrays: Any) -> Any:
    """The job's rows all have the largest k."""
    ranked, tokens = _survivors(
        static.largest_top_k, static.columns(arrays).top_p, flashinfer, logits
    )
    return logits.new_full(logits.shape, -math.inf).scatter_(-1, tokens, ranked)


def _survivors(k: int, top_p: Any, flashinfer: ModuleType, logits: Any) -> tuple[Any, Any]:
    # Only the deterministic top-k sorts in its own kernel.
    ranked, tokens = flashinfer.top_k(logits, k, sorted=True, deterministic=True)
    shares = _softmax(False, flashinfer, ranked)
    return ranked.masked_fill_(shares.cumsum(-1) - shares >= top_p, -math.inf), tokens


def _kept_set(k: int, top_p: float, flashinfer: ModuleType, logits: Any) -> Any:
    ranked, tokens = _survivors(k, top_p, flashinfer, logits)
    return ranked.float().log_softmax(-1), tokens


def _top(n: int, own: bool, flashinfer: ModuleType, logits: Any) -> Any:
    _, tokens = flashinfer.top_k(logits, n, sorted=True, deterministic=True)
    return _softmax(own, flashinfer, logits).gather(-1, tokens).log(), tokens


def _verify(static: Static, own: bool, flashinfer: ModuleType, drafts: Any, *arrays: Any) -> Any:
    draft, target = (
        _kept_shares(static, own, flashinfer, logits.flatten(0, 1), arrays[2:]).view(logits.shape)
        for logits in arrays[:2]
    )
    return flashinfer.sampling.chain_speculative_sampling(
        draft, drafts, target, deterministic=False
    )
