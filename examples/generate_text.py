"""Generate text with distilgpt2, calling `sample_logits` inside `lax.scan`.

Each request in the batch has its own key and its own settings. The first run downloads the model
(350 MB) from Hugging Face.
"""

import argparse
from collections.abc import Callable
from functools import partial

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
SETTINGS = {  # One value per request. A top_k of 0, a top_p of 1 and a min_p of 0 mean "off".
    "temperature": np.array([0.0, 0.8, 0.9, 1.1], np.float32),
    "top_k": np.array([0, 50, 0, 0], np.int32),
    "top_p": np.array([1.0, 0.95, 0.9, 1.0], np.float32),
    "min_p": np.array([0.0, 0.0, 0.0, 0.05], np.float32),
}

Arrays = dict[str, Array]
Carry = tuple[Array, gpt2.Cache]  # Each request's last token, and the model's cache.
Sampler = Callable[[Array, Array, Arrays], tuple[Array, Array]]


def sample_with_jaxfix(keys: Array, logits: Array, settings: Arrays) -> tuple[Array, Array]:
    return jaxfix.sample_logits(
        keys,
        logits,
        temperature=settings["temperature"],
        top_k=settings["top_k"],
        top_p=settings["top_p"],
        min_p=settings["min_p"],
        return_logprob=True,
    )


def filtered_logprobs(logits: Array, settings: Arrays) -> Array:
    """One row's log-probabilities after the filters, by sorting, to check jaxfix's."""
    logits = (logits - logits.max()) / jnp.maximum(settings["temperature"], 1e-9)
    ranked = jnp.sort(logits, descending=True, stable=False)
    kept = (settings["top_k"] == 0) | (jnp.arange(len(ranked)) < settings["top_k"])
    mass = jax.nn.softmax(ranked, where=kept)
    kept &= (settings["top_p"] == 1) | (jnp.cumsum(mass) - mass < settings["top_p"])
    kept &= mass >= settings["min_p"] * mass[0]
    return jax.nn.log_softmax(logits, where=logits >= ranked.min(where=kept, initial=0))


@jax.vmap
def sample_with_jax(key: Array, logits: Array, settings: Arrays) -> tuple[Array, Array]:
    """Plain JAX's fastest form, which finds top-p's least weight a bit at a time, with no sort."""
    logits = (logits - logits.max()) / jnp.maximum(settings["temperature"], 1e-9)
    ranked = jax.lax.top_k(logits, int(SETTINGS["top_k"].max()))[0]
    in_top_k = (settings["top_k"] == 0) | (logits >= ranked[settings["top_k"] - 1])
    weights = jnp.where(in_top_k, jnp.exp(logits), 0)
    budget = settings["top_p"] * weights.sum()

    def try_bit(index: Array, bits: Array) -> Array:
        tried = bits | 1 << (29 - index)  # A float32 of at most 1 has its two highest bits clear.
        mass = weights.sum(where=weights >= tried.view(jnp.float32))
        return jnp.where((mass >= budget) & (settings["top_p"] < 1), tried, bits)

    floor = jax.lax.fori_loop(0, 30, try_bit, jnp.int32(0)).view(jnp.float32)
    ends = jnp.cumsum(jnp.where(weights >= jnp.maximum(floor, settings["min_p"]), weights, 0))
    token = jnp.searchsorted(ends, (1 - jax.random.uniform(key)) * ends[-1])
    return token, logits[token] - jnp.log(ends[-1])


@partial(jax.jit, static_argnums=0)
def generate(
    sample: Sampler, params: gpt2.Params, prompts: Array, keys: Array, settings: Arrays
) -> Arrays:
    """Fill in the -1s of `prompts`. Every result has the position on its first axis."""

    def step(carry: Carry, position: Array) -> tuple[Carry, Arrays]:
        positions = jnp.full(len(prompts), position)
        logits, cache = gpt2.forward(params, carry[0][:, None], positions, carry[1])
        logits = logits[:, 0]
        step_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, position)
        drawn, logprob = sample(step_keys, logits, settings)
        given = prompts[:, position + 1]
        tokens = jnp.where(given >= 0, given, drawn)
        trace = {"keys": step_keys, "logits": logits, "drawn": drawn, "logprob": logprob}
        return (tokens, cache), {"tokens": tokens, **trace}

    start = prompts[:, 0], gpt2.empty_cache(params, *prompts.shape)
    return jax.lax.scan(step, start, jnp.arange(prompts.shape[1] - 1))[1]


def check(trace: Arrays, settings: Arrays) -> None:
    expected = jax.vmap(jax.vmap(filtered_logprobs), (0, None))(trace["logits"], settings)
    expected = jnp.take_along_axis(expected, trace["drawn"][..., None], axis=-1)[..., 0]
    np.testing.assert_allclose(trace["logprob"], expected, atol=0.01)
    print("Checked: every token passes its request's filters, with the reported log-probability.")

    for request in range(len(PROMPTS)):
        own = {name: values[request] for name, values in settings.items()}
        alone, _ = sample_with_jaxfix(trace["keys"][:, request], trace["logits"][:, request], own)
        np.testing.assert_array_equal(alone, trace["drawn"][:, request])
    print("Checked: each request draws the same tokens when it is sampled without the others.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=40, help="new tokens per request, at least")
    new_tokens = parser.parse_args().tokens

    tokenizer, params = gpt2.load_tokenizer(), gpt2.load(gpt2.DISTILGPT2)
    encoded = [tokenizer.encode(prompt).ids for prompt in PROMPTS]
    length = max(map(len, encoded)) + new_tokens
    if not 0 < new_tokens < length <= gpt2.POSITIONS:
        parser.error(f"--tokens must be positive, and fit in {gpt2.POSITIONS} positions")
    prompts = jnp.array([ids + [-1] * (length - len(ids)) for ids in encoded])
    keys, settings = jax.random.split(jax.random.key(0), len(PROMPTS)), jax.device_put(SETTINGS)

    print("Compiling and generating...", flush=True)
    trace = generate(sample_with_jaxfix, params, prompts, keys, settings)
    for request, ids in enumerate(encoded):
        print("\n" + ", ".join(f"{name} {values[request]:g}" for name, values in SETTINGS.items()))
        print(f"  {tokenizer.decode([ids[0], *trace['tokens'][:, request].tolist()])!r}")
    print()
    check(trace, settings)

    for name, sample in (("jaxfix", sample_with_jaxfix), ("plain JAX", sample_with_jax)):
        step = seconds(generate, sample, params, prompts, keys, settings) / (length - 1)
        alone = seconds(jax.jit(sample), keys, trace["logits"][-1], settings)
        print(
            f"{name:>9}: {step * 1e3:.1f} ms a step; the sampler alone takes {alone * 1e3:.2f} ms"
        )


if __name__ == "__main__":
    main()
