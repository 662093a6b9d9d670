"""Time jaxfix beside every installed peer, and write a Markdown table and JSON."""

import time

from benchmarks import options, report, suite
from benchmarks.results import OURS
from benchmarks.runner import Runner


def main() -> int:
    start = time.perf_counter()
    chosen = options.parse("python -m benchmarks", __doc__, ["none", "jax", "all"])
    workloads = options.select(suite.workloads(chosen.device), chosen.only)
    runner = Runner(workloads, chosen.device, chosen.peers)
    run = runner.run
    print(report.setting(run), flush=True)

    table_path = chosen.out / f"{run.device}.md"
    for done, result in enumerate(runner.results(), start=1):
        line = report.progress(result, run.device, kernels=chosen.kernels)
        print(
            f"[{done:3}/{len(workloads)}, {time.perf_counter() - start:3.0f} s] {line}", flush=True
        )
        run.save(table_path.with_suffix(".json"))
        table_path.write_text(report.markdown(run))

    print(report.tally(run))
    print(f"Wrote {table_path} and its JSON in {time.perf_counter() - start:.0f} s.")
    return int(any(OURS in result.errors for result in run.results))


if __name__ == "__main__":
    raise SystemExit(main())
