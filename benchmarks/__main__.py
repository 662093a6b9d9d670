"""Time jaxfix beside every installed peer, and write a Markdown table and JSON."""

import time

from benchmarks import options, report, suite
from benchmarks.results import OURS
from benchmarks.runner import Runner

SAVE_SECONDS = 2  # What a run that is cut may lose. Saving every result would slow it.


def main() -> int:
    start = time.perf_counter()
    chosen = options.parse("python -m benchmarks", __doc__, ["none", "jax", "all"])
    workloads = options.select(suite.workloads(chosen.device), chosen.only)
    runner = Runner(workloads, chosen.device, chosen.peers)
    run = runner.run
    table_path = chosen.out / f"{run.device}.md"

    def save() -> float:
        run.save(table_path.with_suffix(".json"))
        table_path.write_text(report.markdown(run))
        return time.perf_counter()

    saved = save()
    for result in runner.results():
        line = report.progress(result, run.device, kernels=chosen.kernels)
        print(f"[{time.perf_counter() - start:3.0f} s] {line}", flush=True)
        if time.perf_counter() - saved > SAVE_SECONDS:
            saved = save()
    save()

    print(report.setting(run), report.tally(run), sep="\n")
    print(f"Wrote {table_path} and its JSON in {time.perf_counter() - start:.0f} s.")
    return int(any(OURS in result.errors for result in run.results))


if __name__ == "__main__":
    raise SystemExit(main())
