"""GPT-2 in plain JAX, for the examples that generate text. It is not a program of its own."""

import jax
import jax.numpy as jnp
from huggingface_hub import hf_hub_download
from jax import Array
from safetensors.numpy import load_file
from tokenizers import Tokenizer

GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
HEADS, WIDTH, POSITIONS = 12, 768, 1024  # The two models differ only in their number of layers.

Params = dict[str, Array]
Cache = list[tuple[Array, Array]]  # Each layer's attention keys and values.


def load(model: str) -> Params:
    print(f"Loading {model}...", flush=True)
    stored = load_file(hf_hub_download(model, "model.safetensors"))
    return {name.removeprefix("transformer."): jnp.asarray(x) for name, x in stored.items()}


def load_tokenizer() -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(DISTILGPT2, "tokenizer.json"))


def empty_cache(params: Params, requests: int, length: int) -> Cache:
    layers = sum(name.endswith("ln_1.weight") for name in params)
    empty = jnp.zeros((requests, length, HEADS, WIDTH // HEADS))
    return [(empty, empty)] * layers


@jax.jit
def forward(params: Params, tokens: Array, start: Array, cache: Cache) -> tuple[Array, Cache]:
    """Feed `[requests, n]` tokens from each request's `start`, and give the logits after each.

    A token attends to no later position, so a caller takes tokens back by lowering `start`.
    """

    def norm(x: Array, name: str) -> Array:
        return jax.nn.standardize(x) * params[f"{name}.weight"] + params[f"{name}.bias"]

    def dense(x: Array, name: str) -> Array:
        return x @ params[f"{name}.weight"] + params[f"{name}.bias"]

    positions = start[:, None] + jnp.arange(tokens.shape[1])
    slots = jnp.arange(len(tokens))[:, None], positions
    x = params["wte.weight"][tokens] + params["wpe.weight"][positions]
    new_cache = []
    for layer, (keys, values) in enumerate(cache):
        heads = dense(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        q, k, v = jnp.unstack(heads.reshape(*tokens.shape, 3, HEADS, -1), axis=2)
        keys, values = keys.at[slots].set(k), values.at[slots].set(v)
        seen = jnp.arange(keys.shape[1]) <= positions[..., None]
        mixed = jax.nn.dot_product_attention(q, keys, values, mask=seen[:, None])
        x += dense(mixed.reshape(x.shape), f"h.{layer}.attn.c_proj")
        hidden = jax.nn.gelu(dense(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"))
        x += dense(hidden, f"h.{layer}.mlp.c_proj")
        new_cache.append((keys, values))
    return jnp.einsum("btd,vd->btv", norm(x, "ln_f"), params["wte.weight"]), new_cache
