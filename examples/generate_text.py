"""Generate text with distilgpt2, calling `sample_logits` inside `lax.scan`.

Each request in the batch has its own key and its own settings. The first run downloads the model
(350 MB) from Hugging Face.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax import Array
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import jaxfix

MODEL, LAYERS, HEADS, WIDTH = "distilbert/distilgpt2", 6, 12, 768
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
Cache = list[tuple[Array, Array]]  # Each layer's attention keys and values.
Sampler = Callable[[Array, Array, Arrays], tuple[Array, Array]]


def forward(params: Arrays, tokens: Array, position: Array, cache: Cache) -> tuple[Array, Cache]:
    """Feed one token per request through GPT-2, and return the logits of the next."""

    def norm(x: Array, name: str) -> Array:
        return jax.nn.standardize(x) * params[f"{name}.weight"] + params[f"{name}.bias"]

    def dense(x: Array, name: str) -> Array:
        return x @ params[f"{name}.weight"] + params[f"{name}.bias"]

    x = params["wte.weight"][tokens] + params["wpe.weight"][position]
    new_cache = []
    for layer, (keys, values) in enumerate(cache):
        heads = dense(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        q, k, v = jnp.unstack(heads.reshape(len(x), 3, HEADS, -1), axis=1)
        keys, values = keys.at[:, position].set(k), values.at[:, position].set(v)
        seen = jnp.arange(keys.shape[1]) <= position
        mixed = jax.nn.dot_product_attention(q[:, None], keys, values, mask=seen[None, None, None])
        x += dense(mixed.reshape(x.shape), f"h.{layer}.attn.c_proj")
        hidden = jax.nn.gelu(dense(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"))
        x += dense(hidden, f"h.{layer}.mlp.c_proj")
        new_cache.append((keys, values))
    return jnp.einsum("bd,vd->bv", norm(x, "ln_f"), params["wte.weight"]), new_cache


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
    """One row's log-probabilities after the filters, by sorting, as plain JAX has to."""
    logits = (logits - logits.max()) / jnp.maximum(settings["temperature"], 1e-9)
    ranked = jnp.sort(logits, descending=True, stable=False)
    kept = (settings["top_k"] == 0) | (jnp.arange(len(ranked)) < settings["top_k"])
    mass = jax.nn.softmax(ranked, where=kept)
    kept &= (settings["top_p"] == 1) | (jnp.cumsum(mass) - mass < settings["top_p"])
    kept &= mass >= settings["min_p"] * mass[0]
    return jax.nn.log_softmax(logits, where=logits >= ranked.min(where=kept, initial=0))


@jax.vmap
def sample_with_jax(key: Array, logits: Array, settings: Arrays) -> tuple[Array, Array]:
    logprobs = filtered_logprobs(logits, settings)
    token = jax.random.categorical(key, logprobs)
    return token, logprobs[token]


@partial(jax.jit, static_argnums=0)
def generate(
    sample: Sampler, params: Arrays, prompts: Array, keys: Array, settings: Arrays
) -> Arrays:
    """Fill in the -1s of `prompts`. Every result has the position on its first axis."""

    def step(carry: tuple[Array, Cache], position: Array) -> tuple[tuple[Array, Cache], Arrays]:
        logits, cache = forward(params, carry[0], position, carry[1])
        step_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, position)
        drawn, logprob = sample(step_keys, logits, settings)
        given = prompts[:, position + 1]
        tokens = jnp.where(given >= 0, given, drawn)
        trace = {"keys": step_keys, "logits": logits, "drawn": drawn, "logprob": logprob}
        return (tokens, cache), {"tokens": tokens, **trace}

    empty = jnp.zeros((*prompts.shape, HEADS, WIDTH // HEADS))
    start = (prompts[:, 0], [(empty, empty)] * LAYERS)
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


def seconds(call: Callable[[], object]) -> float:
    jax.block_until_ready(call())
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=40, help="new tokens per request, at least")
    new_tokens = parser.parse_args().tokens

    print(f"Loading {MODEL}...", flush=True)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    params = {name.removeprefix("transformer."): jnp.asarray(x) for name, x in stored.items()}
    encoded = [tokenizer.encode(prompt).ids for prompt in PROMPTS]
    length = max(map(len, encoded)) + new_tokens
    if not 0 < new_tokens < length <= len(params["wpe.weight"]):
        parser.error("--tokens must be positive, and fit in the model's 1024 positions")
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
        step = seconds(partial(generate, sample, params, prompts, keys, settings)) / (length - 1)
        alone = seconds(partial(jax.jit(sample), keys, trace["logits"][-1], settings))
        print(
            f"{name:>9}: {step * 1e3:.1f} ms a step; the sampler alone takes {alone * 1e3:.2f} ms"
        )


if __name__ == "__main__":
    main()
