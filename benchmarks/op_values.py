"""Time the other ops on each kind of values, and flag those far slower than random ones."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import clocks, machine, options, report
from benchmarks.runner import jax_call
from benchmarks.values import BASELINE, SLOWEST_RATIO

ELEMENTS = {"cpu": 2**19, "gpu": 2**24}
PATTERN = 2**19  # Values repeat after so many.
Kinds = dict[str, np.ndarray]


class Op(NamedTuple):
    """`function` takes a key and rows of `classes` values."""

    name: str
    function: Callable[[jax.Array, jax.Array], Any]
    kinds: Kinds
    classes: int = PATTERN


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


def keyless(function: Callable[[jax.Array], Any]) -> Callable[[jax.Array, jax.Array], Any]:
    return lambda key, x: function(x)


def use_a_table(key: jax.Array, x: jax.Array) -> jax.Array:
    return jaxfix.WeightTable(x).sample(key, 4096)


def ops(elements: int) -> Iterator[Op]:
    for dtype in ("bfloat16", "float32", "float64"):
        wide, positive = numbers(dtype, -100, 100), numbers(dtype, 0, 20)
        yield Op(f"mod-pi-{dtype}", keyless(lambda x: jaxfix.remainder(x, np.pi)), wide)
        yield Op(f"divmod-by-{dtype}", keyless(partial(jaxfix.divmod, 1000.5)), wide)
        for order in range(3):
            function = keyless(partial(jaxfix.polygamma, order))
            yield Op(f"polygamma{order}-{dtype}", function, positive)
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
        ("counts", lambda key, x: jaxfix.multinomial_counts(key, 10**6, x), 4096),
        ("table", use_a_table, long),
    ]
    for name, sample, classes in samplers:
        yield Op(f"{name}-{classes}", sample, weights(classes), classes)


def measure(op: Op, elements: int, clock: clocks.Clock) -> dict[str, float]:
    x64 = op.kinds[BASELINE].dtype == np.float64
    with jax.enable_x64(x64):
        key = jax.random.key(0)
        tiled = (jnp.tile(x, elements // len(x)) for x in op.kinds.values())
        arrays = [x.reshape(-1, op.classes) for x in tiled]
        program = jax.jit(op.function).lower(key, arrays[0]).compile()
    calls = [jax_call(program, [key, x], x64) for x in arrays]
    for call in calls:
        call()
    return {kind: timing.us for kind, timing in zip(op.kinds, clock.measure(calls), strict=True)}


def row(name: str, times: dict[str, float], device: str) -> list[str]:
    ratios = {kind: us / times[BASELINE] for kind, us in times.items()}
    worst = max(ratios, key=ratios.__getitem__)
    shown = {kind: f"{kind} {report.ratio(ratio)}" for kind, ratio in ratios.items()}
    over = [shown[kind] for kind, ratio in ratios.items() if ratio > SLOWEST_RATIO]
    return [name, report.duration(times[BASELINE], device), shown[worst], ", ".join(over) or "-"]


def main() -> int:
    start = time.perf_counter()
    chosen = options.parse("python -m benchmarks.op_values", __doc__, ["none"])
    device, elements = chosen.device, ELEMENTS[chosen.device]
    clock = clocks.for_device(device, wall_budget_seconds=0.02)
    matched = [op for op in ops(elements) if chosen.only.search(op.name)]
    if not matched:
        raise SystemExit(f"--only {chosen.only.pattern!r} matches no op")
    rows = [row(op.name, measure(op, elements, clock), device) for op in matched]
    header = ["Op", "Random values", "Slowest kind", f"Kinds over {SLOWEST_RATIO}x"]
    page = (
        f"# Values of the other ops on {machine.hardware(device)}\n\n"
        f"Times are in {report.UNIT[device]}, for {elements} values: {clock.method}.\n\n"
        f"{report.table(header, rows)}\n"
    )
    path = chosen.out / f"op-values-{device}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page)
    print(f"{page}Wrote {path} in {time.perf_counter() - start:.0f} s.")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
