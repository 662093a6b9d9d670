"""The workloads for each device, with their targets."""

import math
from collections.abc import Iterator

from benchmarks import operands
from benchmarks.jobs import elementwise, resampling, shuffles
from benchmarks.jobs.decoding import TOP_K_TOP_P, TOP_P, UNFILTERED, sample_logits
from benchmarks.jobs.weighted import multinomial, vmapped_softmax
from benchmarks.operands import half_zero_weights, integers, logits, uniform, weights
from benchmarks.workload import Target, Workload

VOCABULARY = 131072
INTEGER_DIVISOR = 1_000_003
MEMORY_SPEED = 1.05  # In copies: what "as fast as memory" allows.


def workloads(device: str) -> list[Workload]:
    if device == "gpu":
        targeted = [*_gpu_sampling(), *_gpu_shuffles(), *_gpu_remainders(), *_gpu_digamma()]
    else:
        targeted = list(_cpu_targeted())
    return [*targeted, *_resampling(), *_hard_logits(), *_composites(device)]


def _gpu_sampling() -> Iterator[Workload]:
    for name, operand, draws, replacement, target in [
        ("M1", half_zero_weights(1, 10**6), 10**6, True, Target(50, 8)),
        ("M2", weights(256, VOCABULARY), 1, True, Target(52, 1.1)),
        ("M3", weights(2**21, 16), 1, True, Target(100, 6)),
        ("M4", weights(32768, 1024), 16, True, Target(90, 5)),
        ("M5", weights(1, 2**24), 256, True, Target(40, 6)),
        ("M6", weights(1, 2**24), 256, False, Target(80, 7)),
        ("M7", weights(8192, 4096), 64, False, Target(200, 5)),
        ("M8", weights(1, 10**6), 10**5, False, Target(75, 1.2)),
    ]:
        yield Workload(name, multinomial(operand, draws, replacement=replacement), target)

    for name, dtype, filters, targets in [
        ("L1", "float32", UNFILTERED, [Target(5.5, 0.8), Target(10, 2.5), Target(52, 1)]),
        ("L1-bf16", "bfloat16", UNFILTERED, [Target(5.5, 0.8), Target(10, 2.5), Target(35, 5)]),
        ("L2", "float32", TOP_P, [Target(16, 1.5), Target(25, 1.75), Target(110, 2)]),
        ("L3", "float32", TOP_K_TOP_P, [Target(16, 2), Target(22, 2.5), Target(80, 3.5)]),
    ]:
        for rows, target in zip((1, 32, 256), targets, strict=True):
            job = sample_logits(logits(rows, VOCABULARY, dtype), filters)
            yield Workload(f"{name}-b{rows}", job, target, in_scan=True)


def _gpu_shuffles() -> Iterator[Workload]:
    yield Workload("P1-1e3", shuffles.randperm(10**3), Target(7, 1.6))
    yield Workload("P1-1e5", shuffles.randperm(10**5), Target(17, 3))
    yield Workload("P1-1e6", shuffles.randperm(10**6), Target(40, 2.5))
    yield Workload("P1-1e8", shuffles.randperm(10**8), Target(1900, 3))
    yield Workload("P2", shuffles.batched_randperm(10000, 1000), Target(65, 6))
    yield Workload("P3", shuffles.partial_randperm(10**8, 1000), Target(20, 500))


def _gpu_remainders() -> Iterator[Workload]:
    shape = (2**26,)
    one_copy, wide_copy = Target(187, copies=MEMORY_SPEED), Target(375, copies=MEMORY_SPEED)
    for name, dtype, targets in [
        ("R1", "float32", {2: one_copy, 9: one_copy, 30: one_copy}),
        ("R1-f64", "float64", {2: wide_copy, 9: wide_copy, 30: wide_copy, 300: Target(700, 30)}),
        ("R1-bf16", "bfloat16", {2: Target(115, 1), 9: Target(130, 1.5), 30: Target(150, 1.8)}),
    ]:
        for exponent, target in targets.items():
            dividend = uniform(shape, -(10.0**exponent), 10.0**exponent, dtype)
            job = elementwise.remainder_by_scalar(dividend, math.pi)
            yield Workload(f"{name}-1e{exponent}", job, target)

    job = elementwise.remainder_by_array(uniform(shape, -1e9, 1e9), uniform(shape, 1, 4))
    yield Workload("R2", job, Target(275, copies=MEMORY_SPEED))
    for name, dtype, target in [("R3-i32", "int32", one_copy), ("R3-i64", "int64", wide_copy)]:
        job = elementwise.remainder_by_scalar(integers(shape, dtype), INTEGER_DIVISOR)
        yield Workload(name, job, target)


def _gpu_digamma() -> Iterator[Workload]:
    shape = (2**26,)
    for name, low, dtype, target in [
        ("D1", 0, "float32", Target(240, 2.2)),
        ("D1-f64", 0, "float64", Target(620, 1.3)),
        ("D1-bf16", 0, "bfloat16", Target(115, 4.7)),
        ("D2", -20, "float32", Target(330, 1.9)),
        ("D2-f64", -20, "float64", Target(1000, 1.1)),
        ("D2-bf16", -20, "bfloat16", Target(115, 5)),
    ]:
        yield Workload(name, elementwise.digamma(uniform(shape, low, 20, dtype)), target)
    yield Workload("D3", elementwise.trigamma(uniform(shape, 0, 20)), Target(220, 1.7))


def _cpu_targeted() -> Iterator[Workload]:
    shape = (2**20,)
    remainder = elementwise.remainder_by_scalar
    for name, job, lead in [
        ("C1", multinomial(half_zero_weights(1, 10**6), 10**6, replacement=True), 4),
        ("C2", multinomial(weights(32, VOCABULARY), 1, replacement=True), 5),
        ("C3", multinomial(weights(2**18, 16), 1, replacement=True), 3),
        ("C4", multinomial(weights(1, 2**22), 256, replacement=False), 5),
        ("C5", sample_logits(logits(32, VOCABULARY)), 5),
        ("C6", sample_logits(logits(32, VOCABULARY), TOP_K_TOP_P), 2),
        ("C7", shuffles.randperm(10**6), 2.5),
        ("C8", shuffles.randperm(10**7), 2.5),
        ("C9", shuffles.batched_randperm(4000, 1000), 5),
        ("CR1", remainder(uniform(shape, -1e9, 1e9), math.pi), 3),
        ("CR2", remainder(uniform(shape, -1e9, 1e9, "float64"), math.pi), 3),
        ("CR3", remainder(integers(shape, "int32"), INTEGER_DIVISOR), 1),
        ("CD1", elementwise.digamma(uniform(shape, 0, 20)), 3),
        ("CD2", elementwise.digamma(uniform(shape, -20, 20)), 2),
        ("CD3", elementwise.digamma(uniform(shape, 0, 20, "float64")), 2),
        ("CD4", elementwise.trigamma(uniform(shape, 0, 20)), 2),
    ]:
        yield Workload(name, job, Target(lead=lead), in_scan=name in ("C5", "C6"))


def _resampling() -> Iterator[Workload]:
    particles = 10**6
    job = resampling.resample(particles, "systematic")
    yield Workload("S-systematic", job, Target(lead=4, lead_over="JAX"), in_scan=True)
    yield Workload(
        "S-unrolled", resampling.resample(particles, "systematic", search="scan_unrolled")
    )
    for method in ("stratified", "residual", "multinomial"):
        yield Workload(f"S-{method}", resampling.resample(particles, method))


def _hard_logits() -> Iterator[Workload]:
    """Real rows, and rows that give a filter no clear threshold, beside random rows of one size."""
    real = operands.gpt2_logits()
    rows, classes = real.shape
    for name, operand in [
        ("random", logits(rows, classes)),
        ("gpt2", real),
        ("gpt2-bf16", operands.gpt2_logits("bfloat16")),
        ("flat", operands.flat_logits(rows, classes)),
        ("tied", operands.tied_logits(rows, classes)),
        ("equal", operands.equal_logits(rows, classes)),
    ]:
        if name.startswith("gpt2"):
            yield Workload(f"T-{name}", sample_logits(operand))
        yield Workload(f"T-{name}-p", sample_logits(operand, TOP_P))
        yield Workload(f"T-{name}-kp", sample_logits(operand, TOP_K_TOP_P))


def _composites(device: str) -> Iterator[Workload]:
    size = 2**26 if device == "gpu" else 2**20
    for name, draws in [("1", 1), ("1e5", 10**5)]:
        yield Workload(f"X-vmap-{name}", vmapped_softmax(operands.gpt2_logits(), draws))
    for exponent in (2, 9):
        a, b = uniform((size,), -(10.0**exponent), 10.0**exponent), uniform((size,), 1, 4)
        yield Workload(f"X-fused-1e{exponent}", elementwise.remainder_in_expression(a, b))
    concentrations = uniform((size // 1024, 256), 0.1, 20)
    yield Workload("X-dirichlet", elementwise.dirichlet_kl_gradient(concentrations))
