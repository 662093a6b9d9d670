"""Time the plain JAX program that a platform with no kernels gets, beside JAX's own op."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from benchmarks import options, report, suite
from benchmarks.results import OURS, Run
from benchmarks.runner import Runner
from benchmarks.workload import Workload, bound

# XLA's CPU compiler aborts on any export for ROCm.
STAND_INS = {"cpu": "tpu", "gpu": "rocm"}

# One or two for each function.
USUAL = {
    "cpu": "C[124567] CV[5689] CW2-long S-systematic CR[13] CD[14]",
    "gpu": "M[126] L[13]-b32 V[56]-b32 V8-b8 V9 W2-long S-systematic P1-1e6 R1-1e9 R3-i32 D[13]",
}


def export(function: Callable[..., Any], platform: str, *arguments: Any) -> jax.export.Exported:
    """For a platform that we lack, in a form that a device which we have will run."""
    checks = [jax.export.DisabledSafetyCheck.platform()]
    exporter = jax.export.export(jax.jit(function), platforms=[platform], disabled_checks=checks)
    return exporter(*arguments)


def _call_export(function: Callable[..., Any], platform: str, *arrays: jax.Array) -> Any:
    return export(function, platform, *arrays).call(*arrays)


def exported(workload: Workload, platform: str) -> Workload:
    forms = tuple(
        replace(form, function=bound(_call_export, form.function, platform))
        if form.module == OURS
        else form
        for form in workload.job.forms
    )
    return Workload(workload.id, replace(workload.job, forms=forms, scratch_limit=None))


def table(run: Run) -> str:
    unit = report.UNIT[run.device]
    rows = [
        [
            result.id,
            result.description,
            *(report.duration(result.us.get(name), run.device) for name in (OURS, "JAX")),
            result.forms.get("JAX", "-"),
        ]
        for result in run.results
    ]
    return report.table(["Id", "Job", f"Plain ({unit})", f"JAX ({unit})", "JAX's form"], rows)


def main() -> int:
    chosen = options.parse("python -m benchmarks.plain", __doc__, ["jax"])
    device, platform = chosen.device, STAND_INS[chosen.device]
    usual = re.compile(f"^({'|'.join(USUAL[device].split())})$")
    workloads = options.select(
        suite.workloads(device), chosen.only if chosen.only.pattern else usual
    )
    runner = Runner([exported(workload, platform) for workload in workloads], device, "jax")
    path = chosen.out / f"plain-{device}.md"
    for result in runner.results():
        print(report.progress(result, device, kernels=chosen.kernels), flush=True)
        runner.run.save(path.with_suffix(".json"))
        parts = f"# The export for {platform}", report.setting(runner.run), table(runner.run)
        path.write_text("\n\n".join(parts) + "\n")
    print(f"Wrote {path} and its JSON.")
    return int(any(OURS in result.errors for result in runner.run.results))


if __name__ == "__main__":
    raise SystemExit(main())
