"""Time sample_logits on each kind of values, and flag those far slower than random logits."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import clocks, machine, operands, options, report
from benchmarks.clocks import Timing
from benchmarks.runner import jax_call, require_valid_draws, summary

SLOWEST_RATIO = 3
BASELINE = "random"


class Shape(NamedTuple):
    """All that a program is compiled for. Rows are as long as the model's vocabulary."""

    rows: int
    model: str
    dtype: str
    logprob: bool = False

    @property
    def id(self) -> str:
        return f"{self.model}-{self.dtype}-b{self.rows}{'-logprob' if self.logprob else ''}"


SHAPES = {
    "cpu": [Shape(8, "GPT-2", "float32"), Shape(8, "FLAN-T5", "bfloat16", logprob=True)],
    "gpu": [
        Shape(1, "GPT-2", "float32"),
        Shape(32, "FLAN-T5", "float32", logprob=True),
        Shape(32, "XLM-R", "float32"),
        Shape(256, "XLM-R", "bfloat16", logprob=True),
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


@dataclass(frozen=True)
class Case:
    """A kind of values under a setting, which `changes` may alter."""

    values: str
    setting: str
    changes: dict[str, float] = field(default_factory=dict, compare=False)
    label: str = ""

    @property
    def name(self) -> str:
        return self.values + self.label

    @property
    def baseline(self) -> "Case":
        """Random logits with the same settings. For those themselves, the unaltered setting."""
        if self.values == BASELINE:
            return Case(BASELINE, self.setting)
        return replace(self, values=BASELINE)


def kinds_of_values(shape: Shape) -> dict[str, np.ndarray]:
    """Eight rows of each kind, which a batch takes in turn."""
    real = operands.recorded_logits(shape.model)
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
    lowest = float(jnp.finfo(shape.dtype).min)
    for name, mask in (("inf", -np.inf), ("1e9", -1e9), ("lowest", lowest)):
        kinds[f"half-masked-{name}"] = np.where(order % 2, real, mask)
        kinds[f"ten-tokens-{name}"] = np.where(order < 10, real, mask)
    return {name: rows.astype(jnp.dtype(shape.dtype)) for name, rows in kinds.items()}


def cases(kinds: list[str]) -> Iterator[Case]:
    for setting, filters in SETTINGS.items():
        yield from (Case(kind, setting) for kind in kinds)
        for kind in (BASELINE, "real"):
            for temperature in TEMPERATURES:
                yield Case(kind, setting, {"temperature": temperature}, f"-t{temperature:g}")
            for k in TOP_KS if "top_k" in filters else ():
                yield Case(kind, setting, {"top_k": k}, f"-k{k}")


def measure(
    shape: Shape, kinds: dict[str, np.ndarray], chosen: list[Case], clock: clocks.Clock
) -> dict[Case, Timing]:
    @jax.jit
    def sample(key: jax.Array, logits: jax.Array, settings: dict[str, Any]) -> Any:
        return jaxfix.sample_logits(key, logits, **settings, return_logprob=shape.logprob)

    key, turns = jax.random.key(0), np.arange(shape.rows) % len(kinds[BASELINE])
    logits = {name: jnp.asarray(kinds[name])[turns] for name in {case.values for case in chosen}}

    def arguments(case: Case) -> list[Any]:
        values = OFF | SETTINGS[case.setting] | case.changes
        settings = {
            name: np.full(shape.rows, value, np.int32 if name == "top_k" else np.float32)
            for name, value in values.items()
        }
        return [key, logits[case.values], jax.device_put(settings)]

    program = sample.lower(*arguments(chosen[0])).compile()
    calls = [jax_call(program, arguments(case), x64=False) for case in chosen]
    for call in calls:
        require_valid_draws(call())
    return dict(zip(chosen, clock.measure(calls), strict=True))


def with_baselines(chosen: list[Case]) -> list[Case]:
    chains = ((case.baseline.baseline, case.baseline, case) for case in chosen)
    return list(dict.fromkeys(case for chain in chains for case in chain))


def ratios(timings: dict[Case, Timing]) -> dict[Case, float]:
    return {case: timing.us / timings[case.baseline].us for case, timing in timings.items()}


def table(timings: dict[Case, Timing], device: str) -> str:
    cells = {}
    for case, ratio in ratios(timings).items():
        shown = f"**{report.ratio(ratio)}**" if ratio > SLOWEST_RATIO else report.ratio(ratio)
        cells[case.name, case.setting] = f"{report.duration(timings[case].us, device)} ({shown})"
    names, settings = (list(dict.fromkeys(part)) for part in zip(*cells, strict=True))
    rows = [[name, *(cells.get((name, s), "-") for s in settings)] for name in names]
    return report.table(["Values", *settings], rows)


def main() -> int:
    start = time.perf_counter()
    chosen = options.parse("python -m benchmarks.values", __doc__, ["none"])
    device = chosen.device
    clock = clocks.for_device(device, wall_budget_seconds=0.02)
    path = chosen.out / f"values-{device}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    sections: list[str] = []

    def publish(*parts: str) -> None:
        sections.extend(parts)
        path.write_text("\n\n".join(sections).strip() + "\n")
        print(*parts, sep="\n", flush=True)

    publish(
        f"# Values on {machine.hardware(device)}",
        f"Times are in {report.UNIT[device]}: {clock.method}. Ids are shape/values/setting.",
        "A ratio is to random logits with the same settings. `-t` changes the temperature and "
        "`-k` the top-k; for random logits, that ratio is to the column's own setting.",
    )
    flagged, timed, failed = [], 0, False
    for shape in SHAPES[device]:
        kinds = kinds_of_values(shape)
        ids = {case: f"{shape.id}/{case.name}/{case.setting}" for case in cases(list(kinds))}
        matched = [case for case, name in ids.items() if chosen.only.search(name)]
        if not matched:
            continue
        try:
            timings = measure(shape, kinds, with_baselines(matched), clock)
        except Exception as error:
            publish(f"## {shape.id}", f"Failed: {summary(error)}")
            failed = True
            continue
        timed += len(timings)
        publish(f"## {shape.id}", table(timings, device))
        for case, ratio in ratios(timings).items():
            if ratio > SLOWEST_RATIO:
                kernels = timings[case].kernels if chosen.kernels else ()
                split = "".join(f"; {report.short_name(k.name)} {k.us:.1f}" for k in kernels)
                flagged.append((ratio, f"- {ids[case]}: {report.ratio(ratio)}{split}"))
    if not timed and not failed:
        raise SystemExit(f"--only {chosen.only.pattern!r} matches no shape/values/setting")

    publish(
        "## Slow cases",
        "\n".join(line for _, line in sorted(flagged, reverse=True)),
        f"{len(flagged)} of {timed} cases have a ratio over {SLOWEST_RATIO}.",
    )
    print(f"Wrote {path} in {time.perf_counter() - start:.0f} s.")
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
