"""Time the plain JAX program that a platform with no kernels gets, beside JAX's own op."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from benchmarks import operands, options, report, suite
from benchmarks.jobs import decoding, scoring
from benchmarks.results import OURS, Run
from benchmarks.runner import Runner
from benchmarks.workload import Workload, bound

# XLA's CPU compiler aborts on any export for ROCm.
STAND_INS = {"cpu": "tpu", "gpu": "rocm"}

# One or two for each function.
USUAL = {
    "cpu": "C[124567] CV[5689] CW2-long S-systematic CR[13] CD[14]",
    "gpu": "M[126] L[123]-b32 L-mixed V5-constant V[56]-b32 V8-b8 V9 W2-long "
    "S-systematic P1-1e6 R1-1e9 R3-i32 D[13]",
}


def _settings_workloads() -> list[Workload]:
    """Here it matters whether settings are constants, and whether the rows' differ."""
    served, logits = operands.served_logits("XLM-R", 32, "bfloat16"), operands.logits(32, 2**17)
    return [
        Workload("V5-constant", scoring.filter_logits(served, decoding.TOP_K_TOP_P, constant=True)),
        Workload("L-mixed", decoding.serve(logits, suite.MIXED_REQUESTS)),
    ]


def export(function: Callable[..., Any], platform: str, *arguments: Any) -> jax.export.Exported:
    """For a platform that we lack, in a form that a device which we have will run."""
    checks = [jax.export.DisabledSafetyCheck.platform()]
    exporter = jax.export.export(jax.jit(function), platforms=[platform], disabled_checks=checks)
    return exporter(*arguments)


def _call_export(function: Callable[..., Any], platform: str, *arrays: jax.Array) -> Any:
    return export(function, platform, *arrays).call(*arrays)


def exported(workload: Workload, device: str) -> Workload:
    """Our form as its export, beside JAX's first form alone, which is its own op if it has one."""
    forms = workload.job.forms_on(device)
    ours, theirs = (next(form for form in forms if form.module == name) for name in (OURS, "jax"))
    ours = replace(ours, function=bound(_call_export, ours.function, STAND_INS[device]))
    return Workload(workload.id, replace(workload.job, forms=(ours, theirs), scratch_limit=None))


def table(run: Run) -> str:
    unit = report.UNIT[run.device]
    rows = [
        [
            result.id,
            result.description,
            *(report.duration(result.wall_us.get(name), run.device) for name in (OURS, "JAX")),
            *(report.duration(result.us.get(name), run.device) for name in (OURS, "JAX")),
            result.wall_forms.get("JAX", "-"),
        ]
        for result in run.results
    ]
    times = [f"{who}, {clock} ({unit})" for clock in ("wall", "kernel") for who in ("Plain", "JAX")]
    return report.table(["Id", "Job", *times, "JAX's form"], rows)


def main() -> int:
    chosen = options.parse("python -m benchmarks.plain", __doc__, ["jax"], "plain.json")
    device = chosen.device
    usual = re.compile(f"^({'|'.join(USUAL[device].split())})$")
    workloads = options.select(
        [*_settings_workloads(), *suite.workloads(device)],
        chosen.only if chosen.only.pattern else usual,
    )
    runner = Runner([exported(workload, device) for workload in workloads], device, "jax")
    for result in runner.results():
        print(report.progress(result, device, kernels=chosen.kernels), flush=True)
        runner.run.save(chosen.out)
    print(f"\nThe export for {STAND_INS[device]}:\n\n{table(runner.run)}\n\nWrote {chosen.out}.")
    return int(any(OURS in result.errors for result in runner.run.results))


if __name__ == "__main__":
    raise SystemExit(main())
