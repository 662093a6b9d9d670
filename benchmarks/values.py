"""The sweep's workloads for kinds of values, each beside the same call on random ones."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, Target, Workload, bound

SLOWEST_RATIO = 3
BASELINE = "random"
ELEMENTS = {"cpu": 2**19, "gpu": 2**24}
PATTERN = 2**19  # Values repeat after so many.
Kinds = dict[str, np.ndarray]


class Batch(NamedTuple):
    """Rows are as long as the model's vocabulary."""

    rows: int
    model: str
    dtype: str
    logprob: bool = False


BATCHES = {
    "cpu": [Batch(8, "GPT-2", "float32"), Batch(8, "FLAN-T5", "bfloat16", logprob=True)],
    "gpu": [
        Batch(1, "GPT-2", "float32"),
        Batch(32, "FLAN-T5", "float32", logprob=True),
        Batch(32, "XLM-R", "float32"),
        Batch(256, "XLM-R", "bfloat16", logprob=True),
    ],
}
OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
SETTINGS: dict[str, dict[str, float]] = {
    "none": {},
    "k50": {"top_k": 50},
    "k50-p90": {"top_k": 50, "top_p": 0.9},
    "p95": {"top_p": 0.95},
    "p30": {"top_p": 0.3},
    "min5": {"min_p": 0.05},
}
TEMPERATURES = (0.1, 0.5, 1.5, 2)
TOP_KS = (1, 500, 5000)


def logits(batch: Batch) -> Kinds:
    """Eight rows of each kind, which a batch takes in turn."""
    real = operands.recorded_logits(batch.model)
    generator = np.random.default_rng(0)
    z = generator.standard_normal(real.shape, np.float32)
    order = generator.random(real.shape).argsort()
    rising = np.sort(3 * z)
    kinds = {
        BASELINE: 3 * z,
        "real": real,
        "flat": 0.01 * z,
        "tied": np.round(z),
        "equal": np.zeros_like(z),
        "rising": rising,
        "falling": rising[:, ::-1],
    }
    lowest = float(jnp.finfo(batch.dtype).min)
    for name, mask in (("inf", -np.inf), ("1e9", -1e9), ("lowest", lowest)):
        kinds[f"half-masked-{name}"] = np.where(order % 2, real, mask)
        kinds[f"ten-tokens-{name}"] = np.where(order < 10, real, mask)
    return {name: rows.astype(jnp.dtype(batch.dtype)) for name, rows in kinds.items()}


def numbers(dtype: str, low: float, high: float) -> Kinds:
    generator, limits = np.random.default_rng(0), jnp.finfo(dtype)
    u, some = generator.random(PATTERN), generator.random(PATTERN) < 0.02
    usual = low + (high - low) * u
    kinds = {
        BASELINE: usual,
        "some-nan": np.where(some, np.nan, usual),
        "some-inf": np.where(some, np.inf, usual),
        "some-zero": np.where(some, 0, usual),
        "nan": u * np.nan,
        "zero": u * 0,
        "subnormal": u * float(limits.smallest_normal),
        "tiny": u * 1e-30,
        "whole": np.ceil(usual),
        "negative": -np.abs(usual),
        "huge": u * min(float(limits.max), 1e38),
    }
    return {name: x.astype(jnp.dtype(dtype)) for name, x in kinds.items()}


def weights(classes: int) -> Kinds:
    generator = np.random.default_rng(0)
    u, v = generator.random((2, max(PATTERN, classes))).astype(np.float32)
    place = np.arange(len(u)) % classes
    return {
        BASELINE: u,
        "equal": np.ones_like(u),
        "dominant": np.where(place == classes // 3, np.float32(1e12), u),
        "mostly-zero": np.where((v < 0.01) | (place < min(classes // 2, 256)), u, 0),
        "subnormal": u * np.float32(1e-38),
        "any-size": np.exp(80 * (2 * u - 1)),
        "rising": np.sort(u.reshape(-1, classes)).ravel(),
        "nan": np.where(v < 0.02, np.nan, u),
    }


def _repeated(name: str, values: np.ndarray, shape: tuple[int, int]) -> Operand:
    """`name` must tell apart all values of one shape and dtype."""
    return Operand(name, shape, values.dtype.name, lambda _, x: jnp.resize(x, shape), (values,))


def _workload(name: str, baseline: str, job: Job) -> Workload:
    target = Target() if name == baseline else Target(multiple=(SLOWEST_RATIO, baseline))
    return Workload(name, job, target)


def _decode(logprob: bool, key: jax.Array, logits: jax.Array, *settings: jax.Array) -> Any:
    named: dict[str, Any] = dict(zip(OFF, settings, strict=True))
    return jaxfix.sample_logits(key, logits, **named, return_logprob=logprob, check=False)


def _decoding(batch: Batch) -> Iterator[Workload]:
    """Random logits under a changed temperature or top-k are compared with the unchanged ones."""
    kinds = {
        kind: _repeated(f"{kind} logits", rows, (batch.rows, rows.shape[1]))
        for kind, rows in logits(batch).items()
    }
    form = Form("jaxfix", "sample_logits", bound(_decode, batch.logprob))
    for setting, filters in SETTINGS.items():
        start = f"values/{batch.model}-{batch.dtype}-b{batch.rows}/{setting}"
        changes: dict[str, dict[str, float]] = {"": {}}
        changes |= {f"-t{t}": {"temperature": t} for t in TEMPERATURES}
        changes |= {f"-k{k}": {"top_k": k} for k in TOP_KS if "top_k" in filters}
        for label, change in changes.items():
            settings = [
                operands.in_turn((value,), batch.rows, "int32" if name == "top_k" else "float32")
                for name, value in (OFF | filters | change).items()
            ]
            for kind in (BASELINE, "real") if change else kinds:
                job = Job(str(kinds[kind]), (kinds[kind], *settings), (form,), operands.keys())
                baseline = f"{start}{'' if kind == BASELINE else label}/{BASELINE}"
                yield _workload(f"{start}{label}/{kind}", baseline, job)


def _draw(sample: Callable[..., Any], x: jax.Array) -> Any:
    return sample(jax.random.key(0), x, check=False)


def _use_a_table(key: jax.Array, x: jax.Array, check: bool) -> jax.Array:
    return jaxfix.WeightTable(x).sample(key, 4096, check=check)


def _other_ops(elements: int) -> Iterator[tuple[str, Callable[[jax.Array], Any], Kinds, int]]:
    """A name, a function of rows of values, the kinds of values, and a row's length."""
    for dtype in ("bfloat16", "float32", "float64"):
        wide, positive = numbers(dtype, -100, 100), numbers(dtype, 0, 20)
        yield f"mod-pi-{dtype}", lambda x: jaxfix.remainder(x, np.pi), wide, PATTERN
        yield f"divmod-by-{dtype}", partial(jaxfix.divmod, 1000.5), wide, PATTERN
        for order in range(3):
            yield f"polygamma{order}-{dtype}", partial(jaxfix.polygamma, order), positive, PATTERN
    draw = partial(jaxfix.multinomial, replacement=True)
    long = elements // 4
    samplers: list[tuple[str, Callable[..., Any], int]] = [
        ("one-draw", partial(draw, num_samples=1), 16),
        ("few-draws", partial(draw, num_samples=256), long),
        ("many-draws", partial(draw, num_samples=long), long),
        ("distinct", partial(jaxfix.multinomial, num_samples=64), 4096),
        ("distinct", partial(jaxfix.multinomial, num_samples=256), long),
        ("systematic", jaxfix.resample, 4096),
        *(
            (method, partial(jaxfix.resample, method=method), long)
            for method in ("systematic", "stratified", "residual", "multinomial")
        ),
        (
            "counts",
            lambda key, x, check: jaxfix.multinomial_counts(key, 10**6, x, check=check),
            4096,
        ),
        ("table", _use_a_table, long),
    ]
    for name, sample, classes in samplers:
        yield f"{name}-{classes}", partial(_draw, sample), weights(classes), classes


def workloads(device: str) -> Iterator[Workload]:
    """Each one's target is a multiple of its baseline's time."""
    for batch in BATCHES[device]:
        yield from _decoding(batch)
    for name, function, kinds, classes in _other_ops(ELEMENTS[device]):
        for kind, values in kinds.items():
            x = _repeated(f"{kind} for {name}", values, (ELEMENTS[device] // classes, classes))
            job = Job(str(x), (x,), (Form("jaxfix", name, function),))
            yield _workload(f"values/{name}/{kind}", f"values/{name}/{BASELINE}", job)
