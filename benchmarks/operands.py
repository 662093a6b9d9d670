"""Recipes for the benchmarks' inputs, which are made on the device when they are needed."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

DATA = Path(__file__).parents[1] / "tests" / "data"
LOGIT_FILES = {
    "GPT-2": "gpt2_logits.npy",
    "XLM-R": "xlmr_logits.npy",
    "FLAN-T5": "flan_t5_logits.npy",
}
LOGIT_NOISE = 0.05  # Makes each use of a recorded row differ.

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    """An array that `make` draws from a key and what is `given`.

    With no `make`, it is the one given array. The first three fields identify it.
    """

    description: str
    shape: Shape
    dtype: str
    make: Callable[..., jax.Array] | None = field(compare=False)
    given: tuple[np.ndarray, ...] = field(default=(), compare=False)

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

    return Operand(f"in ({_short(low)}, {_short(high)})", shape, dtype, make)


def with_nans(operand: Operand, share: float) -> Operand:
    def make(key: jax.Array) -> jax.Array:
        assert operand.make is not None
        values_key, nan_key = jax.random.split(key)
        missing = jax.random.bernoulli(nan_key, share, operand.shape)
        return jnp.where(missing, jnp.nan, operand.make(values_key))

    return Operand(f"{operand.description}, {share:.0%} NaN,", operand.shape, operand.dtype, make)


def in_turn(values: tuple[float, ...], rows: int, dtype: str) -> Operand:
    return Operand(str(values), (rows,), dtype, None, (np.resize(np.array(values, dtype), rows),))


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
        "log-normal weights", (1, n), "float32", lambda key: jnp.exp(jax.random.normal(key, (1, n)))
    )


def log_weights(rows: int, n: int) -> Operand:
    return _from_normal("log-weights", (rows, n), "float32", lambda z: z)


def logits(rows: int, classes: int, dtype: str = "float32") -> Operand:
    return _from_normal("logits", (rows, classes), dtype, lambda z: 3 * z)


def flat_logits(rows: int, classes: int) -> Operand:
    return _from_normal("nearly flat logits", (rows, classes), "float32", lambda z: 0.01 * z)


def tied_logits(rows: int, classes: int) -> Operand:
    return _from_normal("whole-number logits", (rows, classes), "float32", jnp.round)


def equal_logits(rows: int, classes: int) -> Operand:
    return _from_normal("equal logits", (rows, classes), "float32", jnp.zeros_like)


@functools.cache
def recorded_logits(model: str) -> np.ndarray:
    return np.asarray(np.load(DATA / LOGIT_FILES[model]), np.float32)


def gpt2_logits(dtype: str = "float32") -> Operand:
    values = recorded_logits("GPT-2").astype(jnp.dtype(dtype))
    return Operand("GPT-2 logits", values.shape, dtype, None, (values,))


def served_logits(model: str, rows: int, dtype: str = "float32", *, mask: float = 0) -> Operand:
    """The model's recorded rows in turn, with noise. `mask` replaces all but about 10 of a row."""
    recorded = recorded_logits(model)
    shape = (rows, recorded.shape[1])

    def make(key: jax.Array, recorded: jax.Array) -> jax.Array:
        noise_key, mask_key = jax.random.split(key)
        values = recorded[np.arange(rows) % len(recorded)]
        values += LOGIT_NOISE * jax.random.normal(noise_key, shape)
        if mask:
            allowed = jax.random.randint(mask_key, (rows, 10), 0, shape[1])
            values = jnp.where((allowed[..., None] == jnp.arange(shape[1])).any(1), values, mask)
        return values.astype(dtype)

    masked = f", all but 10 at {_short(mask)}" if mask else ""
    return Operand(f"{model} logits{masked}", shape, dtype, make, (recorded,))


def sequence_logits(model: str, requests: int, positions: int, dtype: str) -> Operand:
    """As `served_logits`. A position has the same recorded row, whatever their number."""
    recorded = recorded_logits(model)
    shape = (requests, positions, recorded.shape[1])

    def make(key: jax.Array, recorded: jax.Array) -> jax.Array:
        rows = np.add.outer(np.arange(requests), np.arange(positions)) % len(recorded)
        noise = jax.random.normal(jax.random.fold_in(key, positions), shape)
        return (recorded[rows] + LOGIT_NOISE * noise).astype(dtype)

    return Operand(f"{model} logits", shape, dtype, make, (recorded,))


def likeliest_tokens(logits: Operand) -> Operand:
    """Of `served_logits` or `sequence_logits`, before their noise."""
    (recorded,) = logits.given
    rows = np.indices(logits.shape[:-1]).sum(axis=0) % len(recorded)
    tokens = recorded.argmax(axis=-1).astype(np.int32)[rows]
    return Operand(f"likeliest of {logits.description}", tokens.shape, "int32", None, (tokens,))


def _short(x: float) -> str:
    return f"{x:g}".replace("e+0", "e").replace("e+", "e")


def _from_normal(
    description: str, shape: Shape, dtype: str, transform: Callable[[jax.Array], jax.Array]
) -> Operand:
    def make(key: jax.Array) -> jax.Array:
        return transform(jax.random.normal(key, shape)).astype(dtype)

    return Operand(description, shape, dtype, make)
