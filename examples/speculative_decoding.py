"""Decode from GPT-2 with distilgpt2 as its draft, by `verify_draft`.

In each round the small model drafts a few tokens, and the large one judges them all in one pass.
`token_logprobs` then rescores the text. The first run downloads both models (900 MB) from Hugging
Face.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import gpt2
import jaxfix
from timing import seconds

PROMPTS = [
    "The capital of France is",
    "Once upon a time",
    "Scientists have found",
    "To bake bread,",
]
TEMPERATURES = np.array([0.0, 0.7, 0.8, 1.0], np.float32)  # One for each request. 0 is greedy.
TOP_K, DRAFTS = 50, 3

Verdict = tuple[Array, Array]  # The tokens of each request, and their count.


class Sampler(NamedTuple):
    draw: Callable[[Array, Array], Array]
    verify: Callable[[Array, Array, Array, Array], Verdict]


class Round(NamedTuple):
    """The arguments of `verify_draft`."""

    key: Array
    drafts: Array
    draft_logits: Array
    target_logits: Array


@jax.jit
def draw_with_jaxfix(key: Array, logits: Array) -> Array:
    return jaxfix.sample_logits(key, logits, temperature=TEMPERATURES, top_k=TOP_K)


@jax.jit
def verify_with_jaxfix(key: Array, drafts: Array, draft: Array, target: Array) -> Verdict:
    return jaxfix.verify_draft(key, drafts, draft, target, temperature=TEMPERATURES, top_k=TOP_K)


def survivors(logits: Array, temperature: Array) -> tuple[Array, Array]:
    """The probabilities that top-k leaves, and their tokens. Plain JAX works on these alone."""
    top, tokens = jax.lax.top_k(logits, TOP_K)
    below_top = top - top.max(axis=-1, keepdims=True)
    return jax.nn.softmax(below_top / jnp.maximum(temperature, 1e-9)), tokens


@jax.jit
def draw_with_jax(key: Array, logits: Array) -> Array:
    p, tokens = survivors(logits, jnp.asarray(TEMPERATURES)[:, None])
    return tokens[jnp.arange(len(tokens)), jax.random.categorical(key, jnp.log(p))]


@jax.jit
def verify_with_jax(key: Array, drafts: Array, draft: Array, target: Array) -> Verdict:
    def of_request(key: Array, drafts: Array, *models: Array) -> Verdict:
        p, p_tokens, q, q_tokens = models
        accept_key, draw_key = jax.random.split(key)
        padded = jnp.append(drafts, -1)  # To slice top_k's results would make XLA sort.
        p_of_drafts = p.sum(axis=-1, where=p_tokens == padded[:, None])[:-1]
        q_of_drafts = q.sum(axis=-1, where=q_tokens == drafts[:, None])
        passed = jax.random.uniform(accept_key, (DRAFTS,)) * q_of_drafts < p_of_drafts
        stop = jnp.cumprod(passed).sum()
        same = (p_tokens[stop][:, None] == q_tokens[stop]) & (stop < DRAFTS)
        left = jnp.maximum(p[stop] - jnp.where(same, q[stop], 0).sum(axis=-1), 0)
        last = p_tokens[stop, jax.random.categorical(draw_key, jnp.log(left))]
        tokens = padded.at[stop].set(last)
        return jnp.where(jnp.arange(DRAFTS + 1) > stop, -1, tokens), stop + 1

    temperatures = jnp.asarray(TEMPERATURES)[:, None, None]
    models = *survivors(target, temperatures), *survivors(draft, temperatures)
    return jax.vmap(of_request)(jax.random.split(key, len(drafts)), drafts, *models)


SAMPLERS = {
    "jaxfix": Sampler(draw_with_jaxfix, verify_with_jaxfix),
    "plain JAX": Sampler(draw_with_jax, verify_with_jax),
}


def read(params: gpt2.Params, text: np.ndarray) -> tuple[Array, gpt2.Cache]:
    cache = gpt2.empty_cache(params, *text.shape)
    return gpt2.forward(params, text, np.zeros(len(text), int), cache)


def generate(
    sampler: Sampler, draft: gpt2.Params, target: gpt2.Params, prompts: list[list[int]], end: int
) -> tuple[np.ndarray, np.ndarray, Round]:
    """Return texts of `end` tokens, the count of tokens from each verdict, and the last round."""
    text = np.array([ids + [0] * (end + DRAFTS + 1 - len(ids)) for ids in prompts])
    lengths, requests = np.array([len(ids) for ids in prompts]), np.arange(len(prompts))
    draft_cache, target_cache = read(draft, text)[1], read(target, text)[1]

    def window(start: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        return requests[:, None], start[:, None] + np.arange(size)

    key, counts = jax.random.key(0), []
    while (lengths < end).any():
        key, verify_key, *draft_keys = jax.random.split(key, DRAFTS + 2)
        draft_logits = []
        for step, draft_key in enumerate(draft_keys):
            # Two tokens: if a round accepted every draft, this model has not yet read the last.
            start = lengths + step - 2
            logits, draft_cache = gpt2.forward(draft, text[window(start, 2)], start, draft_cache)
            draft_logits.append(logits[:, -1])
            text[requests, lengths + step] = sampler.draw(draft_key, draft_logits[-1])

        fed = text[window(lengths - 1, DRAFTS + 1)]
        target_logits, target_cache = gpt2.forward(target, fed, lengths - 1, target_cache)
        last = Round(verify_key, jnp.asarray(fed[:, 1:]), jnp.stack(draft_logits, 1), target_logits)
        tokens, count = jax.device_get(sampler.verify(*last))
        text[window(lengths, DRAFTS + 1)] = tokens  # The next round overwrites any -1.
        counts += count[lengths < end].tolist()
        lengths = np.minimum(lengths + count, end)
        print(f"\r  {lengths.min()} of {end} tokens", end="", flush=True)
    print()
    return text, np.array(counts), last


def rescore(target: gpt2.Params, text: np.ndarray, is_new: np.ndarray) -> None:
    """Check in one pass of GPT-2 that the text is what GPT-2 would have drawn with no draft."""
    logits, temperatures = read(target, text)[0][:, :-1], TEMPERATURES[:, None]
    tokens = np.where(is_new, text, -1)[:, 1:]  # -1 scores NaN, which leaves the prompts out.
    raw = jaxfix.token_logprobs(logits, tokens)
    print("Perplexity under GPT-2:", ", ".join(f"{x:.1f}" for x in np.exp(-np.nanmean(raw, 1))))

    scores = np.asarray(
        jaxfix.token_logprobs(logits, tokens, temperature=temperatures, top_k=TOP_K)
    )
    np.testing.assert_array_equal(np.isfinite(scores), tokens >= 0)
    print("Checked: GPT-2's filters keep every token, so the greedy text is GPT-2's own.")

    p = np.asarray(survivors(logits, jnp.asarray(temperatures)[..., None])[0])[tokens >= 0]
    logs = np.log(np.where(p > 0, p, 1))
    means = (p * logs).sum(axis=-1)
    deviation = np.sqrt((p * (logs - means[:, None]) ** 2).sum())
    np.testing.assert_allclose(np.nansum(scores), means.sum(), rtol=0, atol=4 * deviation)
    print(
        f"Checked: the log-probability is {np.nansum(scores):.0f}, "
        f"where GPT-2's own draws have {means.sum():.0f} +- {deviation:.0f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=40, help="new tokens per request, at least")
    new_tokens = parser.parse_args().tokens

    tokenizer = gpt2.load_tokenizer()
    prompts = [tokenizer.encode(prompt).ids for prompt in PROMPTS]
    end = max(map(len, prompts)) + new_tokens
    if not 0 < new_tokens < end < gpt2.POSITIONS - DRAFTS:
        parser.error(f"--tokens must be positive, and fit in {gpt2.POSITIONS} positions")
    draft, target = gpt2.load(gpt2.DISTILGPT2), gpt2.load(gpt2.GPT2)

    texts = {}
    for name, sampler in SAMPLERS.items():
        print(f"Generating with {name}...", flush=True)
        texts[name], counts, last = generate(sampler, draft, target, prompts, end)
        # The drafts after a rejection are never judged.
        rate = (counts - 1).sum() / np.minimum(counts, DRAFTS).sum()
        print(
            f"{name:>9}: {rate:.0%} of the judged drafts accepted, {counts.mean():.1f} tokens for "
            f"each pass of GPT-2; verifying takes {seconds(sampler.verify, *last) * 1e3:.2f} ms"
        )

    for temperature, ids in zip(TEMPERATURES, texts["jaxfix"], strict=True):
        print(f"\ntemperature {temperature:g}\n  {tokenizer.decode(ids[:end].tolist())!r}")
    print()
    positions = np.arange(texts["jaxfix"].shape[1])
    is_new = np.array([(len(ids) <= positions) & (positions < end) for ids in prompts])
    rescore(target, texts["jaxfix"], is_new)


if __name__ == "__main__":
    main()
