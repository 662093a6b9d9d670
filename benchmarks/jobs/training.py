"""A trainer's jobs: entropies, the output layer, and a rollout's kept set. And masks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.jobs import flashinfer_forms, recipes
from benchmarks.jobs.decoding import jax_kept
from benchmarks.jobs.settings import Filters
from benchmarks.jobs.weighted import few_draws_scratch_limit
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, bound

CHUNK = 1024  # The tokens of each block of JAX's chunked form.


def masked(job: Job, share: float) -> Job:
    """jaxfix's form of a decoding job, under a packed mask that allows this share of each row."""
    *rows, classes = max(job.operands, key=lambda operand: operand.size).shape
    shape = (*rows, -(-classes // 32))

    def make(key: jax.Array) -> jax.Array:
        bits = jax.random.bernoulli(key, share, (*shape, 32)).astype(np.uint32)
        return (bits << np.arange(32, dtype=np.uint32)).sum(axis=-1)

    mask = Operand(f"mask of {share:.1%}", shape, "uint32", make)
    form = replace(job.forms[0], function=bound(_with_mask, job.forms[0].function))
    description = f"{job.description}, {share:.1%} allowed"
    return replace(job, description=description, operands=(*job.operands, mask), forms=(form,))


def _with_mask(function: Callable[..., Any], *arrays: jax.Array) -> Any:
    return function(*arrays[:-1], mask=arrays[-1])


def kept_set(logits: Operand, k: int, top_p: float) -> Job:
    forms = (
        Form("jaxfix", "top_logprobs", bound(_kept_set, k, top_p)),
        Form("jax", "top_k and log_softmax", bound(_jax_kept_set, k, top_p)),
        flashinfer_forms.kept_set(k, top_p),
    )
    description = f"{logits}, the kept set of top-k {k} and top-p {top_p}"
    return Job(description, (logits,), forms, None, few_draws_scratch_limit(logits))


def _kept_set(k: int, top_p: float, logits: jax.Array) -> Any:
    return jaxfix.top_logprobs(logits, k, top_k=k, top_p=top_p, ties="first", check=False)


def _jax_kept_set(k: int, top_p: float, logits: jax.Array) -> Any:
    ranked, tokens = recipes.top_k(logits, k)
    kept = jnp.where(jax_kept(Filters(top_p=top_p), ranked), ranked.astype(np.float32), -np.inf)
    return jax.nn.log_softmax(kept), tokens


def with_entropy(logits: Operand, *, gradient: bool) -> Job:
    forms = [
        Form("jaxfix", "token_logprobs", _with_entropy),
        Form("jax", "logsumexp", bound(_jax_scores, True)),
    ]
    return Job(
        f"{logits}, a token's log-probability and the entropy{', with gradient' * gradient}",
        (logits, operands.likeliest_tokens(logits)),
        tuple(_differentiated(form, 1) if gradient else form for form in forms),
        None,
        few_draws_scratch_limit(logits),
    )


def _with_entropy(logits: jax.Array, tokens: jax.Array) -> Any:
    return jaxfix.token_logprobs(logits, tokens, return_entropy=True)


def _jax_scores(entropy: bool, logits: jax.Array, tokens: jax.Array) -> Any:
    x = logits.astype(np.float32)
    log_total = jax.nn.logsumexp(x, axis=-1)
    logprobs = jnp.take_along_axis(logits, tokens[:, None], axis=-1)[:, 0] - log_total
    if not entropy:
        return logprobs
    return logprobs, log_total - (jnp.exp(x - log_total[:, None]) * x).sum(axis=-1)


def output_layer(
    shape: tuple[int, int, int],
    dtype: str,
    *,
    gradient: bool = True,
    entropy: bool = False,
    top_p: float | None = None,
    among: int = 0,
    peers: tuple[str, ...] = ("whole", "chunked"),
) -> Job:
    """Of tokens x width x classes. JAX has no form of the filtered or replayed jobs."""
    count, width, classes = shape
    reach = 9 / width**0.5  # The logits have a standard deviation of 3.
    hidden = operands.uniform((count, width), -1, 1, dtype)
    arrays = [hidden, operands.uniform((width, classes), -reach, reach, dtype)]
    arrays.append(_classes((count, among) if among else (count,), classes))
    forms = [Form("jaxfix", "output_logprobs", bound(_output, entropy, top_p))]
    if not (top_p or among):
        forms += [Form("jax", name, bound(_JAX_LAYERS[name], entropy)) for name in peers]
    asked = {"entropy": entropy, f"top-p {top_p}": top_p, f"among {among}": among}
    asked["gradient"] = gradient
    return Job(
        ", ".join([f"{count} x {width} x {classes} {dtype} layer", *filter(asked.get, asked)]),
        tuple(arrays),
        tuple(_differentiated(form, 2) if gradient else form for form in forms),
        None,
        10**9 + 4 * hidden.size,
    )


def _classes(shape: tuple[int, ...], classes: int) -> Operand:
    return Operand(
        f"of {classes} classes", shape, "int32", lambda k: jax.random.randint(k, shape, 0, classes)
    )


def _output(
    entropy: bool, top_p: float | None, hidden: jax.Array, weight: jax.Array, tokens: jax.Array
) -> Any:
    """With several classes a row, it scores the first among them."""
    tokens, among = (tokens[:, 0], tokens) if tokens.ndim == 2 else (tokens, None)
    return jaxfix.output_logprobs(
        hidden, weight, tokens, top_p=top_p, among=among, return_entropy=entropy
    )


def _jax_whole(entropy: bool, hidden: jax.Array, weight: jax.Array, tokens: jax.Array) -> Any:
    return _jax_scores(entropy, hidden @ weight, tokens)


def _jax_chunked(entropy: bool, hidden: jax.Array, weight: jax.Array, tokens: jax.Array) -> Any:
    @jax.checkpoint
    def of_block(block: tuple[jax.Array, jax.Array]) -> Any:
        return _jax_whole(entropy, block[0], weight, block[1])

    size = min(CHUNK, len(tokens) // 4)
    blocks = hidden.reshape(-1, size, hidden.shape[-1]), tokens.reshape(-1, size)
    return jax.tree.map(jnp.ravel, jax.lax.map(of_block, blocks))


_JAX_LAYERS = {"whole": _jax_whole, "chunked": _jax_chunked}


def _differentiated(form: Form, count: int) -> Form:
    return replace(form, function=bound(_with_gradients, form.function, count))


def _with_gradients(score: Callable[..., Any], count: int, *arrays: jax.Array) -> Any:
    """Of the sum of all its results, in the first `count` arrays."""

    def total(*arrays: jax.Array) -> Any:
        return sum(x.sum() for x in jax.tree.leaves(score(*arrays)))

    return jax.value_and_grad(total, range(count))(*arrays)
