"""Turns results into progress lines and Markdown."""

import re
from collections.abc import Iterable, Sequence

from benchmarks.results import OURS, TOLERANCE, Result, Run

MICROSECONDS_PER_UNIT = {"us": 1, "ms": 1000}
UNIT = {"cpu": "ms", "gpu": "us"}


def number(value: float | None) -> str:
    """Three significant digits, or the whole number if it has more."""
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def duration(us: float | None, device: str) -> str:
    """A time in the device's unit."""
    return number(None if us is None else us / MICROSECONDS_PER_UNIT[UNIT[device]])


def ratio(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}x" if value >= 10 else f"{value:.1f}x" if value >= 1.5 else f"{value:.2f}x"


def size(nbytes: int | None) -> str:
    if nbytes is None:
        return "-"
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= scale:
            return f"{number(nbytes / scale)} {unit}"
    return f"{nbytes} B"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def progress(result: Result, device: str, *, kernels: bool = False) -> str:
    clocks = {"wall": result.wall_us, "kernel": result.us if result.us != result.wall_us else {}}
    line = f"{result.id:<22} " + "; ".join(
        f"{clock}: {', '.join(f'{name} {duration(us, device)}' for name, us in times.items())}"
        for clock, times in clocks.items()
        if times
    )
    if result.loses:
        line += f"; **slower than {result.best_peer}**"
    if result.target:
        line += f"; target {_verdict(result)}"
    if result.exceeds_scratch_limit:
        line += f"; scratch {size(result.scratch_bytes[OURS])} is over {size(result.scratch_limit)}"
    lines = [line, *(f"    {name} failed: {error}" for name, error in result.errors.items())]
    if kernels:
        lines += [
            f"    {kernel['us']:9.2f} us  {kernel['launches']:g} x {short_name(kernel['name'])}"
            for kernel in result.kernels
        ]
    return "\n".join(lines)


def setting(run: Run) -> str:
    """Where and how the run was measured."""
    versions = ", ".join(f"{package} {version}" for package, version in run.versions.items())
    return "\n".join(
        [
            f"- Hardware: {run.hardware}. A copy moves {number(run.copy_bytes_per_us / 1e3)} GB/s.",
            f"- Versions: {versions}.",
            f"- Build: {'; '.join(line.strip() for line in run.build.splitlines())}",
            f"- Measured on {run.date}, in {UNIT[run.device]}. Targets use the {run.method}.",
        ]
    )


def speed_table(run: Run, *, by_wall: bool) -> str:
    """By the wall it ends with the lead, and otherwise with the floor and the target."""

    def row(result: Result) -> list[str]:
        times = result.wall_us if by_wall else result.us
        cells = [
            "failed"
            if name in result.errors and name not in times
            else duration(times.get(name), run.device)
            for name in libraries
        ]
        if by_wall:
            cells.append(ratio(result.lead) + (", **slower**" if result.loses else ""))
        else:
            cells += [duration(result.floor_us, run.device), _verdict(result)]
        return [result.id, result.description, *cells]

    libraries, last = run.libraries, ["Lead"] if by_wall else ["Floor", "Target"]
    return table(["Id", "Workload", *libraries, *last], map(row, run.results))


def scratch_table(results: Sequence[Result]) -> str:
    def row(result: Result) -> list[str]:
        limit = size(result.scratch_limit) + (", **over**" if result.exceeds_scratch_limit else "")
        used = result.scratch_bytes
        return [result.id, size(used.get(OURS)), limit, size(used.get("JAX"))]

    return table(["Id", OURS, "Limit", "JAX"], map(row, results))


def tally(run: Run) -> str:
    judged = [result for result in run.results if result.meets_target is not None]
    missed = [result.id for result in judged if not result.meets_target]
    over = [result.id for result in run.results if result.exceeds_scratch_limit]
    failed = [f"{result.id} ({name})" for result in run.results for name in result.errors]
    sentences = (
        [f"{len(judged) - len(missed)} of {len(judged)} speed targets met."] if judged else []
    )
    lost = [
        f"{r.id} ({ratio(1 / r.lead)} {r.best_peer})" for r in run.results if r.lead and r.loses
    ]
    for label, ids in (
        ("Missed", missed),
        (f"Over {TOLERANCE:.0%} slower than a peer by the wall", lost),
        ("Over the scratch limit", over),
        ("Failed", failed),
    ):
        if ids:
            sentences.append(f"{label}: {', '.join(ids)}.")
    return " ".join(sentences)


def markdown(run: Run) -> str:
    sections = [
        f"# Benchmarks on {run.hardware}",
        setting(run),
        tally(run),
        "## Wall time",
        speed_table(run, by_wall=True),
        "## Targets",
        speed_table(run, by_wall=False),
        "## Scratch memory",
        scratch_table(run.results),
    ]
    return "\n\n".join(sections) + "\n"


def _verdict(result: Result) -> str:
    outcome = {True: ", met", False: ", **missed**", None: ""}[result.meets_target]
    return f"{result.target}{outcome}" if result.target else "-"


def short_name(kernel: str) -> str:
    """Drop the namespaces and the parameter list from a demangled name."""
    name = re.sub(r"^void |\(anonymous namespace\)::|\w+::", "", kernel)
    return re.sub(r"(?<=[\w>])\(.*\)$", "", name)[:100]
