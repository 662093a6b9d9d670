"""Sweep shapes and kinds of values, and flag the cliffs that the suite's workloads could hide."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks import operands, options, report, values
from benchmarks.jobs import decoding, shuffles, weighted
from benchmarks.results import OURS, Result
from benchmarks.runner import Runner
from benchmarks.workload import Job, Workload

# Mostly odd, and just past powers of two, where tiles and vector loads fit worst.
ROWS = (1, 7, 65, 257, 2047, 8191, 1_000_003)
# A step shows only between neighbours, so sizes where routes change have one each side.
CLASSES = (3, 33, 1000, 4095, 4097, 16383, 16385, 50257, 1_000_003, 2**24 + 1)
DRAWS = (1, 17, 255, 1000, 7001, 100_003)
VOCABULARIES = (1000, 50257, 1_000_003)
FILTERS = {
    "logits": decoding.UNFILTERED,
    "topk": decoding.Filters(top_k=50),
    "topp": decoding.TOP_P,
    "minp": decoding.Filters(min_p=0.05),
}
MOST_ELEMENTS = {"cpu": 2**21, "gpu": 2**26}
LAUNCH_US = {"cpu": 20, "gpu": 5}
GROWTH_TOLERANCE = 1.5


@dataclass(frozen=True)
class Point:
    family: str
    rows: int
    classes: int
    draws: int
    job: Job

    @property
    def id(self) -> str:
        return f"{self.family}-{self.rows}x{self.classes}x{self.draws}"

    def growth_from(self, other: "Point") -> float | None:
        """How many times more work this is, if it is `other` with no size made smaller."""
        ratios = (self.rows / other.rows, self.classes / other.classes, self.draws / other.draws)
        if self.family != other.family or min(ratios) < 1 or self is other:
            return None
        return ratios[0] * max(ratios[1:])


def points(device: str) -> Iterator[Point]:
    most = MOST_ELEMENTS[device]
    shapes = [(rows, n) for n, rows in itertools.product(CLASSES, ROWS) if rows * n <= most]

    for (rows, n), draws in itertools.product(shapes, DRAWS):
        if rows * draws <= most // 2:
            job = weighted.multinomial(operands.weights(rows, n), draws, replacement=True)
            yield Point("replace", rows, n, draws, job)
    for rows, n in shapes:
        for draws in [*(draws for draws in DRAWS[1:] if draws < n), n]:
            job = weighted.multinomial(operands.positive_weights(rows, n), draws, replacement=False)
            yield Point("distinct", rows, n, draws, job)
    for (family, filters), (rows, n) in itertools.product(FILTERS.items(), shapes):
        if n in VOCABULARIES:
            yield Point(
                family, rows, n, 1, decoding.sample_logits(operands.logits(rows, n), filters)
            )
    for rows, n in shapes:
        yield Point("randperm", rows, n, n, shuffles.batched_randperm(rows, n))
    for n, k in itertools.product(CLASSES[4:], (*DRAWS[1:], 1_000_000)):
        if k < n <= most:
            yield Point("partial", 1, n, k, shuffles.partial_randperm(n, k))


def cliffs(measured: list[tuple[Point, Result]], launch_us: float) -> Iterator[str]:
    """Describe each point that is slower than JAX, or out of line with its family."""
    times = [(point, result.us[OURS]) for point, result in measured if OURS in result.us]
    for point, result in measured:
        if OURS not in result.us:
            continue
        us = result.us[OURS]
        start = f"{point.id} takes {report.number(us)} us"
        if us > result.us.get("JAX", float("inf")) + launch_us:
            yield f"{start}, and JAX {report.number(result.us['JAX'])}"

        # Linear growth bounds the time from a smaller point, and a larger point bounds it as is.
        bounds = []
        for other, other_us in times:
            if growth := point.growth_from(other):
                bounds.append(
                    (other_us * growth, other_us, f"{growth:.3g} times smaller", other.id)
                )
            elif other.growth_from(point):
                bounds.append((other_us, other_us, "larger", other.id))
        if bounds:
            bound, other_us, relation, other_id = min(bounds)
            if us > GROWTH_TOLERANCE * bound + launch_us:
                yield f"{start}, and the {relation} {other_id} takes {report.number(other_us)}"


def slow_values(results: list[Result]) -> Iterator[str]:
    for result in results:
        if result.target_us and result.us and not result.meets_target:
            ratio = values.SLOWEST_RATIO * result.us[OURS] / result.target_us
            yield f"{result.id} takes {report.ratio(ratio)} the time of its baseline"


def main() -> int:
    start = time.perf_counter()
    chosen = options.parse("python -m benchmarks.sweep", __doc__, ["none", "jax"])
    point_by_id = {point.id: point for point in points(chosen.device)}
    workloads = [Workload(point.id, point.job) for point in point_by_id.values()]
    workloads = options.select([*workloads, *values.workloads(chosen.device)], chosen.only)
    runner = Runner(workloads, chosen.device, chosen.peers, wall=False)
    run = runner.run

    table_path = chosen.out / f"sweep-{run.device}.md"
    for done, result in enumerate(runner.results(), start=1):
        line = report.progress(result, run.device, kernels=chosen.kernels)
        print(f"[{done:3}/{len(workloads)}] {line}", flush=True)
        if done % 16 == 0 or done == len(workloads):
            run.save(table_path.with_suffix(".json"))

    measured = [
        (point_by_id[result.id], result) for result in run.results if result.id in point_by_id
    ]
    found = [*cliffs(measured, LAUNCH_US[run.device]), *slow_values(run.results)]
    flagged = [f"- {cliff}." for cliff in found]
    findings = "\n".join([*(flagged or ["No cliffs."]), report.tally(run)]).strip()
    sections = [
        f"# Sweep on {run.hardware}",
        report.setting(run),
        findings,
        report.speed_table(run, by_wall=False),
    ]
    table_path.write_text("\n\n".join(sections) + "\n")
    print(findings)
    print(f"Wrote {table_path} and its JSON in {time.perf_counter() - start:.0f} s.")
    return int(any(OURS in result.errors for result in run.results))


if __name__ == "__main__":
    raise SystemExit(main())
