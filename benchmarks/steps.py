"""Time whole steps and eager calls by the wall: JAX's, and jaxfix's without and with its check."""

import json
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy import special

import jaxfix
from benchmarks import clocks, machine, options

CALLS, ROUNDS = 100, 15
LARGE = 2**14  # From so many elements, a CPU needs only a few steps to hide the loop's start.
CHECKS = {"check=False": False, "default": None}
GPT2 = Path(__file__).parents[1] / "tests" / "data" / "gpt2_logits.npy"

Function = Callable[..., Array]


class Row(NamedTuple):
    id: str
    description: str
    forms: dict[str, clocks.Call]
    repeats: int  # The steps or calls in each of those.
    h100_us: float  # For a step with check=False, and for a call with the default.


def _forms(ours: Function, theirs: Function, *, checks: bool = True) -> dict[str, Function]:
    if not checks:
        return {"JAX": theirs, "check=False": ours, "default": ours}
    return {"JAX": theirs} | {name: partial(ours, check=check) for name, check in CHECKS.items()}


def _scan(step: Function, x: Array, keys: Array) -> clocks.Call:
    """Each step's input depends on the last one's result, so that none can be hoisted."""

    def advance(x: Array, key: Array) -> tuple[Array, None]:
        result = step(key, x).astype(x.dtype)
        return x + 1e-9 * result.reshape(*x.shape[:-1], -1), None

    run = jax.jit(lambda x, keys: lax.scan(advance, x, keys)[0])
    return lambda: run(x, keys).block_until_ready()


def _in_a_row(function: Function, *operands: Any) -> clocks.Call:
    return lambda: [function(*operands) for _ in range(CALLS)][-1].block_until_ready()


def _normal(*shape: int) -> Array:
    return jax.random.normal(jax.random.key(1), shape)


def _systematic(key: Array, logits: Array) -> Array:
    n, ends = len(logits), jnp.cumsum(jnp.exp(logits - logits.max()))
    before = jnp.ceil(ends * (n / ends[-1]) - jax.random.uniform(key)).astype(int)
    return jnp.cumsum(jnp.zeros(n, int).at[before].add(1, mode="drop")).clip(max=n - 1)


def _top_k_top_p(key: Array, logits: Array) -> Array:
    top, tokens = lax.top_k(logits, 50)
    odds = jax.nn.softmax(top)
    place = jax.random.categorical(key, jnp.where(odds.cumsum(-1) - odds < 0.9, top, -jnp.inf))
    return jnp.take_along_axis(tokens, place[..., None], -1)[..., 0]


def _mean_log(digamma: Function, key: Array, a: Array) -> Array:
    return digamma(a) - digamma(a.sum(-1, keepdims=True))


def rows() -> Iterator[Row]:
    key = jax.random.key(0)

    def steps(
        id: str, name: str, forms: dict[str, Function], x: Array, us: float, *each: int
    ) -> Row:
        count = 10 if jax.default_backend() == "cpu" and x.size >= LARGE else 200
        keys = jax.random.split(key, (count, *each))
        return Row(id, name, {who: _scan(f, x, keys) for who, f in forms.items()}, count, us)

    def calls(id: str, name: str, forms: dict[str, Function], us: float, *operands: Any) -> Row:
        return Row(id, name, {who: _in_a_row(f, *operands) for who, f in forms.items()}, CALLS, us)

    categorical = _forms(jaxfix.categorical, jax.random.categorical)
    for batch, classes, us in [(64, 4, 8), (4096, 6, 8.3), (65536, 18, 13), (8, 50257, 11)]:
        name = f"Step: categorical, {batch} x {classes}"
        yield steps(f"S1-{batch}", name, categorical, _normal(batch, classes), us)
    by_row = {who: jax.vmap(f) for who, f in categorical.items()}
    yield steps(
        "S1-keys", "Step: the same, 4096 x 6, a key a row", by_row, _normal(4096, 6), 9, 4096
    )
    systematic = _forms(partial(jaxfix.resample, log=True), _systematic)
    for n, us in [(1024, 10), (65536, 15)]:
        yield steps(f"S2-{n}", f"Step: systematic resampling of {n}", systematic, _normal(n), us)
    filtered = _forms(partial(jaxfix.sample_logits, top_k=50, top_p=0.9), _top_k_top_p)
    yield steps(
        "S3", "Step: top-k and top-p, 1 GPT-2 row", filtered, jnp.array(np.load(GPT2)[:1]), 17
    )
    ours, theirs = (partial(_mean_log, f) for f in (jaxfix.digamma, special.digamma))
    forms, a = _forms(ours, theirs, checks=False), jnp.exp(_normal(64, 100))
    yield steps("S5", "Step: a Dirichlet's mean log, 64 x 100", forms, a, 9.2)

    x = _normal(8, 1000)
    yield calls("E1", "Eager categorical, 8 x 1000", categorical, 80, key, x)
    filtered["JAX"] = jax.jit(_top_k_top_p)
    yield calls("E2", "Eager top-k and top-p, 8 x 1000 (JAX's is jitted)", filtered, 100, key, x)
    forms = _forms(jaxfix.remainder, jnp.remainder, checks=False)
    yield calls("E3", "Eager remainder by a Python float, 8 x 1000", forms, 50, x, 0.3)
    jitted: dict[str, Function] = {who: jax.jit(f) for who, f in categorical.items()}
    yield calls("E4", "One jitted categorical, 8 x 1000", jitted, 55, key, x)


def measure(row: Row) -> dict[str, float]:
    """Medians. The forms take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [list(map(clocks.wall_seconds, row.forms.values())) for _ in range(1 + ROUNDS)][1:]
    medians = map(statistics.median, zip(*rounds, strict=True))
    return {who: round(s / row.repeats * 1e6, 2) for who, s in zip(row.forms, medians, strict=True)}


def main() -> None:
    chosen = options.parse("python -m benchmarks.steps", __doc__, ["jax"], "steps.json")
    results = []
    for row in rows():
        if chosen.only.search(row.id):
            us = measure(row)
            print(f"{row.id:9}", *(f"{who} {t:<8}" for who, t in us.items()), flush=True)
            results.append(
                {"id": row.id, "description": row.description, "us": us, "h100_us": row.h100_us}
            )
    run = {"hardware": machine.hardware(chosen.device), "jax": jax.__version__, "rows": results}
    chosen.out.parent.mkdir(parents=True, exist_ok=True)
    chosen.out.write_text(json.dumps(run, indent=1) + "\n")


if __name__ == "__main__":
    main()
