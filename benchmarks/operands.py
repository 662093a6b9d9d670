"""Recipes for the benchmarks' inputs, which are made on the device when they are needed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

GPT2_LOGITS = Path(__file__).parents[1] / "tests" / "data" / "gpt2_logits.npy"

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    """An array that `make` draws from a key. The other three fields identify it."""

    description: str
    shape: Shape
    dtype: str
    make: Callable[[jax.Array], jax.Array] = field(compare=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * jnp.dtype(self.dtype).itemsize

    def __str__(self) -> str:
        return f"{' x '.join(map(count, self.shape))} {self.dtype} {self.description}"


def count(n: int) -> str:
    """Write a size the short way: 1e6, 2^24, 50257."""
    if n >= 100_000 and str(n).rstrip("0") == "1":
        return f"1e{len(str(n)) - 1}"
    if n >= 2**18 and n.bit_count() == 1:
        return f"2^{n.bit_length() - 1}"
    return str(n)


def keys(*shape: int) -> Operand:
    return Operand("keys", shape, "key", lambda key: jax.random.split(key, shape) if shape else key)


def uniform(shape: Shape, low: float, high: float, dtype: str = "float32") -> Operand:
    # Drawn in 16 bits, the values would take only a few hundred distinct levels.
    wide = "float64" if dtype == "float64" else "float32"

    def make(key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, shape, wide, low, high).astype(dtype)

    return Operand(
        f"in ({low:g}, {high:g})".replace("e+0", "e").replace("e+", "e"), shape, dtype, make
    )


def integers(shape: Shape, dtype: str) -> Operand:
    def make(key: jax.Array) -> jax.Array:
        return jax.random.bits(key, shape, f"u{dtype}").view(dtype)

    return Operand("of any size", shape, dtype, make)


def weights(*shape: int) -> Operand:
    return Operand("weights", shape, "float32", lambda key: jax.random.uniform(key, shape))


def positive_weights(*shape: int) -> Operand:
    """Among millions of `weights` a few are 0, and then not every class can be drawn."""
    return Operand(
        "positive weights", shape, "float32", lambda key: 1 - jax.random.uniform(key, shape)
    )


def half_zero_weights(*shape: int) -> Operand:
    def make(key: jax.Array) -> jax.Array:
        return jnp.maximum(jax.random.normal(key, shape), 0) * 3e-5

    return Operand("weights, half zero", shape, "float32", make)


def particle_weights(n: int) -> Operand:
    return Operand(
        "log-normal weights", (n,), "float32", lambda key: jnp.exp(jax.random.normal(key, (n,)))
    )


def logits(rows: int, classes: int, dtype: str = "float32") -> Operand:
    return _from_normal("logits", (rows, classes), dtype, lambda z: 3 * z)


def flat_logits(rows: int, classes: int) -> Operand:
    return _from_normal("nearly flat logits", (rows, classes), "float32", lambda z: 0.01 * z)


def tied_logits(rows: int, classes: int) -> Operand:
    return _from_normal("whole-number logits", (rows, classes), "float32", jnp.round)


def equal_logits(rows: int, classes: int) -> Operand:
    return _from_normal("equal logits", (rows, classes), "float32", jnp.zeros_like)


def gpt2_logits(dtype: str = "float32") -> Operand:
    values = np.load(GPT2_LOGITS)
    return Operand("GPT-2 logits", values.shape, dtype, lambda _: jnp.asarray(values, dtype))


def _from_normal(
    description: str, shape: Shape, dtype: str, transform: Callable[[jax.Array], jax.Array]
) -> Operand:
    def make(key: jax.Array) -> jax.Array:
        return transform(jax.random.normal(key, shape)).astype(dtype)

    return Operand(description, shape, dtype, make)
