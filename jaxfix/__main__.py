"""`python -m jaxfix`: each op's answer and time beside JAX's own, computed on the spot."""

import math
import time
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

import jaxfix
from jaxfix import _backend

_TIMING_SECONDS = 0.1
_VALUES = 2**20
_SERIES_TERMS = 10**4


def _compare(
    title: str,
    ours: Callable[..., jax.Array],
    theirs: Callable[..., jax.Array],
    operands: tuple[Any, ...],
    answer: Callable[[np.ndarray], str],
    right: str,
) -> None:
    print(f"\n{title}\n  {'right':<7}{'':>11}   {right}")
    operands = jax.device_put(operands)
    for name, function in (("jaxfix", ours), ("JAX", theirs)):
        result, seconds = _best_time(jax.jit(function), operands)
        print(f"  {name:<7}{seconds * 1e3:8.2f} ms   {answer(result)}", flush=True)


def _best_time(
    function: Callable[..., jax.Array], operands: tuple[Any, ...]
) -> tuple[np.ndarray, float]:
    result = np.asarray(function(*operands).block_until_ready())
    samples: list[float] = []
    while sum(samples) < _TIMING_SECONDS:
        start = time.perf_counter()
        function(*operands).block_until_ready()
        samples.append(time.perf_counter() - start)
    return result, min(samples)


def _listed(values: np.ndarray) -> str:
    return ", ".join(str(value) for value in values.astype(np.float32))


def _starting_with(first: list[float], rest: np.ndarray) -> np.ndarray:
    return np.concatenate([first, rest[len(first) :]]).astype(np.float32)


def _digamma_and_slope(x: float) -> tuple[float, float]:
    """In 28 digits, by the recurrence up to y + 1/2, and the expansion there in powers of 1 / y."""
    reciprocals = [1 / (Decimal(x) + k) for k in range(_SERIES_TERMS)]
    y = Decimal(x) + _SERIES_TERMS - Decimal("0.5")
    digamma = y.ln() + 1 / (24 * y**2) - sum(reciprocals)
    slope = 1 / y - 1 / (12 * y**3) + sum(reciprocal**2 for reciprocal in reciprocals)
    return float(digamma), float(slope)


def _show_multinomial(key: jax.Array, generator: np.random.Generator) -> None:
    n = 10**6
    weights = np.maximum(generator.standard_normal(n, np.float32), 0) * 3e-5
    _compare(
        "multinomial: 1e6 draws from 1e6 weights, half of them zero",
        lambda key, weights: jaxfix.multinomial(key, weights, n, replacement=True),
        lambda key, weights: jax.random.choice(key, n, (n,), p=weights),
        (key, weights),
        lambda draws: f"{np.sum(weights[draws] == 0)} draws have weight zero",
        right="0 draws have weight zero",
    )


def _show_sample_logits(key: jax.Array) -> None:
    rows, classes = 4000, 1000
    _compare(
        f"sample_logits: a token from each of {rows} rows of {classes} equal bfloat16 logits",
        jaxfix.sample_logits,
        jax.random.categorical,
        (key, np.zeros((rows, classes), jnp.bfloat16)),
        lambda tokens: f"{np.mean(tokens < classes // 2):.0%} are in the first half",
        right="about 50% are in the first half",
    )


def _show_resample(key: jax.Array, generator: np.random.Generator) -> None:
    n = 10**6
    log_weights = generator.standard_normal(n, np.float32)
    log_weights[generator.random(n) < 0.5] = -np.inf

    def count_points(key: jax.Array, log_weights: jax.Array) -> jax.Array:
        """JAX's fastest form: each particle counts the evenly spaced points before its end."""
        ends = jnp.cumsum(jnp.exp(log_weights - log_weights.max()))
        points_before = jnp.ceil(ends * (n / ends[-1]) - jax.random.uniform(key)).astype(int)
        return jnp.cumsum(jnp.zeros(n, int).at[points_before].add(1, mode="drop")).clip(max=n - 1)

    _compare(
        "resample: systematic resampling of 1e6 particles, half of them dead",
        lambda key, log_weights: jaxfix.resample(key, log_weights, log=True),
        count_points,
        (key, log_weights),
        lambda ancestors: f"{np.isinf(log_weights[ancestors]).sum()} dead particles come back",
        right="0 dead particles come back",
    )


def _show_randperm(key: jax.Array) -> None:
    n = 10**5
    _compare(
        "randperm: a shuffle of 1e5 indices",
        lambda key: jaxfix.randperm(key, n),
        lambda key: jax.random.permutation(key, n),
        (key,),
        lambda order: f"{len(np.unique(order))} distinct, starting {order[:3].tolist()}",
        right=f"{n} distinct",
    )


def _show_remainder(generator: np.random.Generator) -> None:
    hashes = generator.integers(2**32, size=_VALUES, dtype=np.uint32)
    hashes[0] = 3 * 10**9
    buckets = hashes.astype(np.int64) % 7

    def judged(result: np.ndarray) -> str:
        return f"{result[0]}, and {np.mean(result != buckets):.0%} of all are wrong"

    _compare(
        "remainder: 2^20 uint32 hashes mod an int32 7, starting with 3e9",
        jaxfix.remainder,
        jnp.remainder,
        (hashes, np.int32(7)),
        judged,
        right=judged(buckets),
    )
    x = _starting_with([-2 * math.pi, -1e-40], generator.uniform(-1e9, 1e9, _VALUES))
    _compare(
        "remainder: 2^20 floats mod pi, starting with -2 pi and -1e-40",
        lambda x: jaxfix.remainder(x, math.pi),
        lambda x: jnp.remainder(x, math.pi),
        (x,),
        lambda result: _listed(result[:2]),
        right=_listed(np.remainder(x[:2], math.pi)),
    )


def _show_digamma(generator: np.random.Generator) -> None:
    x = _starting_with([1.4616321, 1e-38, 10], generator.uniform(0, 20, _VALUES))
    _compare(
        "digamma: 2^20 values, starting with 1.4616321 (next to a root), 1e-38 and 10",
        jaxfix.digamma,
        special.digamma,
        (x,),
        lambda result: _listed(result[:3]),
        right=_listed(np.array([_digamma_and_slope(value)[0] for value in x[:3].tolist()])),
    )
    x = _starting_with([-9.5, -20.25], x)
    _compare(
        "The gradient of digamma: 2^20 values, starting with -9.5 and -20.25",
        jax.vmap(jax.grad(jaxfix.digamma)),
        jax.vmap(jax.grad(special.digamma)),
        (x,),
        lambda result: _listed(result[:2]),
        right=_listed(np.array([_digamma_and_slope(value)[1] for value in x[:2].tolist()])),
    )


def main() -> None:
    device = jax.devices()[0]
    print(f"jaxfix on JAX {jax.__version__}. {_backend.describe()}")
    print(f"Running on {device} ({device.device_kind}). Times are the best wall time, jitted.")
    key, generator = jax.random.key(0), np.random.default_rng(0)
    _show_multinomial(key, generator)
    _show_sample_logits(key)
    _show_resample(key, generator)
    _show_randperm(key)
    _show_remainder(generator)
    _show_digamma(generator)


if __name__ == "__main__":
    main()
