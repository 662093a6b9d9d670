"""The workloads for each device, with their targets."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

from benchmarks import operands
from benchmarks.jobs import densities, elementwise, resampling, scoring, shuffles, tables, training
from benchmarks.jobs.counts import counts
from benchmarks.jobs.decoding import TOP_K_TOP_P, TOP_P, sample_logits, serve
from benchmarks.jobs.settings import UNFILTERED, Filters
from benchmarks.jobs.weighted import multinomial, vmapped_softmax
from benchmarks.operands import half_zero_weights, integers, logits, uniform, weights
from benchmarks.workload import Job, Target, Workload

VOCABULARY = 131072
INTEGER_DIVISOR = 1_000_003
MIXED_REQUESTS = (
    Filters(0, 0.95),
    Filters(50, 0.9),
    Filters(20, 0.8),
    Filters(0, 1),
    Filters(1000, 0.95),
)
# Rows, classes and n, and the time on an H100.
COUNTS = {
    "long": ((1, 1000, 10**6), 40),
    "huge": ((1, 10**5, 10**9), 80),
    "wide": ((4096, 2000, 5000), 400),
    "narrow": ((2**20, 4, 100), 250),
}


def workloads(device: str) -> list[Workload]:
    if device == "gpu":
        targeted = [
            *_gpu_serving(),
            *_gpu_decoding_step(),
            *_gpu_training(),
            *_gpu_sampling(),
            *_gpu_shuffles(),
            *_gpu_remainders(),
            *_gpu_digamma(),
            *_gpu_densities(),
            *_gpu_other_ops(),
        ]
        targeted += _under_masks(targeted)
    else:
        targeted = [*_cpu_targeted(), *_cpu_decoding_step()]
    return [*targeted, *_resampling(), *_hard_logits(device), *_composites(device)]


def _gpu_serving() -> Iterator[Workload]:
    """Real logits under traced settings. FLAN-T5 shows if the speed carries to another family."""
    top_p = (Filters(top_p=0.95),)
    requests = {
        "V1": (TOP_K_TOP_P,),
        "V2": MIXED_REQUESTS,
        "V3": top_p,
        "V4": top_p,
        "V4-p30": (Filters(top_p=0.3),),
    }
    for name, variant, model, dtype, targets in [
        ("V1", "-gpt2", "GPT-2", "float32", (13, 16, 38)),
        ("V1", "", "XLM-R", "float32", (14, 22, 108)),
        ("V1", "-bf16", "XLM-R", "bfloat16", (14, 20, 68)),
        ("V2", "", "XLM-R", "float32", (22, 45, 175)),
        ("V2", "-bf16", "XLM-R", "bfloat16", (22, 42, 145)),
        ("V3", "", "XLM-R", "float32", (22, 45, 175)),
        ("V3", "-bf16", "XLM-R", "bfloat16", (22, 42, 145)),
        ("V4", "", "XLM-R", "float32", (12, 30, 150)),
        ("V4-p30", "", "XLM-R", "float32", (12, 30, 150)),
    ]:
        for rows, us in zip((1, 32, 256), targets, strict=True):
            job = serve(
                operands.served_logits(model, rows, dtype), requests[name], logprob=name == "V3"
            )
            yield Workload(f"{name}{variant}-b{rows}", job, Target(us))

    masked = operands.served_logits("XLM-R", 32, mask=-1e9)
    yield Workload("V10", serve(masked, requests["V1"]), Target(25))
    for name, rows in itertools.product(("V1", "V3"), (32, 256)):
        job = serve(operands.served_logits("FLAN-T5", rows), requests[name], logprob=name == "V3")
        yield Workload(f"{name}-t5-b{rows}", job)


def _gpu_decoding_step() -> Iterator[Workload]:
    def served(rows: int) -> operands.Operand:
        return operands.served_logits("XLM-R", rows, "bfloat16")

    for rows, filter_us, top_us in [(32, 35, 24), (256, 165, 90)]:
        job = scoring.filter_logits(served(rows), TOP_K_TOP_P)
        yield Workload(f"V5-b{rows}", job, Target(filter_us))
        yield Workload(f"V6-b{rows}", scoring.top_logprobs(served(rows), 20), Target(top_us))
    for requests, us in [(8, 45), (64, 160)]:
        verify = functools.partial(scoring.verify_draft, "XLM-R", requests, 4, "bfloat16")
        yield from _with_filters(f"V8-b{requests}", verify, us)
    for name, gradient, us in [("V9", False, 270), ("V9-grad", True, 600)]:
        score = functools.partial(scoring.token_logprobs, served(1024), gradient=gradient)
        yield from _with_filters(name, score, us)
    yield Workload("V11", serve(served(256), (UNFILTERED,), method="gumbel"), Target(225))
    for rows in (1, 32, 256):
        plain = f"V1-bf16-b{rows}"
        target = Target(multiple=(1.15, plain))
        yield Workload(f"{plain}-first", serve(served(rows), (TOP_K_TOP_P,), ties="first"), target)
        job = serve(served(rows), (TOP_K_TOP_P,), method="gumbel")
        yield Workload(f"{plain}-gumbel", job, target)


def _gpu_training() -> Iterator[Workload]:
    job = training.kept_set(operands.served_logits("XLM-R", 256, "bfloat16"), 512, 0.95)
    yield Workload("V14", job, Target(180))
    scored = operands.served_logits("XLM-R", 1024, "bfloat16")
    yield Workload("T1", training.with_entropy(scored, gradient=False), Target(300))
    yield Workload("T1-grad", training.with_entropy(scored, gradient=True), Target(720))
    layer = functools.partial(training.output_layer, (16384, 2048, 151936), "bfloat16")
    for name, job, us in [
        ("T2", layer(gradient=False), 17000),
        ("T2-grad", layer(), 64000),
        ("T2-entropy", layer(entropy=True), 66000),
        ("T2-p", layer(top_p=0.95), 70000),
        ("T2-among", layer(among=512), 70000),
        ("T3", training.output_layer((16384, 896, 151936), "bfloat16", entropy=True), 37000),
    ]:
        yield Workload(name, job, Target(us))


def _under_masks(unmasked: list[Workload]) -> list[Workload]:
    names = ("V1-bf16-b256", "V3-bf16-b256", "V5-b256", "V6-b256", "V8-b64", "V9", "V9-grad", "V11")
    return [
        Workload(f"V13-{w.id}-{kind}", training.masked(w.job, share), Target(multiple=(1.25, w.id)))
        for w in unmasked
        if w.id in names
        for kind, share in (("half", 0.5), ("few", 0.001))
    ]


def _with_filters(name: str, job: Callable[[Filters], Job], us: float) -> Iterator[Workload]:
    yield Workload(name, job(UNFILTERED), Target(us))
    for variant, filters in [("kp", TOP_K_TOP_P), ("p", Filters(top_p=0.95))]:
        yield Workload(f"{name}-{variant}", job(filters), Target(multiple=(1.7, name)))


def _cpu_decoding_step() -> Iterator[Workload]:
    for variant, dtype in [("", "float32"), ("-bf16", "bfloat16")]:
        served = operands.served_logits("XLM-R", 32, dtype)
        for name, job, lead in [
            ("CV5", scoring.filter_logits(served, TOP_K_TOP_P), 2),
            ("CV6", scoring.top_logprobs(served, 20), 2),
            ("CV8", scoring.verify_draft("XLM-R", 8, 4, dtype), 2),
            ("CV9", scoring.token_logprobs(served, gradient=False), 2),
            ("CV9-grad", scoring.token_logprobs(served, gradient=True), 1),
            ("CV11", serve(served, (UNFILTERED,), method="gumbel"), 2),
            ("CV1-first", serve(served, (TOP_K_TOP_P,), ties="first"), 2),
        ]:
            yield Workload(name + variant, job, Target(leads=(("JAX", lead),)))
    job = training.output_layer((2048, 256, 50257), "float32", peers=("chunked",))
    yield Workload("CT2", job, Target(leads=(("JAX", 1),)))


def _gpu_sampling() -> Iterator[Workload]:
    for name, operand, draws, replacement, target in [
        ("M1", half_zero_weights(1, 10**6), 10**6, True, Target(34, 8)),
        ("M2", weights(256, VOCABULARY), 1, True, Target(52, 1.1)),
        ("M3", weights(2**21, 16), 1, True, Target(64, 6)),
        ("M4", weights(32768, 1024), 16, True, Target(64, 5)),
        ("M5", weights(1, 2**24), 256, True, Target(31, 6)),
        ("M6", weights(1, 2**24), 256, False, Target(42, 7)),
        ("M7", weights(8192, 4096), 64, False, Target(115, 5)),
        ("M8", weights(1, 10**6), 10**5, False, Target(75, 1.2)),
        # Too many draws to search tiles for, and too few to be allowed a table of every class.
        ("M9", weights(2047, 16385), 256, True, Target()),
        ("M10", weights(4096, 8192), 1024, True, Target()),
        ("M11", weights(1, 10**7), 10**5, True, Target()),
        # A few experts for each token, neighbours for each node, and items for each user.
        ("M12", weights(2**18, 16), 4, False, Target()),
        ("M13", weights(32768, 512), 16, False, Target()),
        ("M14", weights(1024, 32768), 64, False, Target()),
    ]:
        yield Workload(name, multinomial(operand, draws, replacement=replacement), target)

    for name, dtype, filters, targets in [
        ("L1", "float32", UNFILTERED, [Target(4.5, 0.8), Target(10, 2.5), Target(52, 1)]),
        ("L1-bf16", "bfloat16", UNFILTERED, [Target(5.5, 0.8), Target(10, 2.5), Target(35, 5)]),
        ("L2", "float32", TOP_P, [Target(16, 1.5), Target(25, 1.75), Target(110, 2)]),
        ("L3", "float32", TOP_K_TOP_P, [Target(16, 2), Target(22, 2.5), Target(80, 3.5)]),
    ]:
        for rows, target in zip((1, 32, 256), targets, strict=True):
            job = sample_logits(logits(rows, VOCABULARY, dtype), filters)
            yield Workload(f"{name}-b{rows}", job, target)
    for rows in (1, 32, 256):
        job = sample_logits(operands.served_logits("XLM-R", rows), Filters(min_p=0.05))
        yield Workload(f"L4-b{rows}", job)


def _gpu_shuffles() -> Iterator[Workload]:
    yield Workload("P1-1e3", shuffles.randperm(10**3), Target(7, 1.6))
    yield Workload("P1-1e5", shuffles.randperm(10**5), Target(17, 3))
    yield Workload("P1-1e6", shuffles.randperm(10**6), Target(40, 2.5))
    yield Workload("P1-1e8", shuffles.randperm(10**8), Target(1450, 3))
    yield Workload("P2", shuffles.batched_randperm(10000, 1000), Target(65, 6))
    yield Workload("P3", shuffles.partial_randperm(10**8, 1000), Target(20, 500))
    yield Workload("P4-1e8", shuffles.shuffle_index(10**8, 10**8), Target(600))
    yield Workload("P4-4096", shuffles.shuffle_index(10**9, 4096), Target(3))


def _gpu_remainders() -> Iterator[Workload]:
    shape = (2**26,)
    one_copy, wide_copy = Target(187, copies=1), Target(375, copies=1)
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
    yield Workload("R2", job, Target(275, copies=1))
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
    yield Workload("D3", elementwise.polygamma(1, uniform(shape, 0, 20)), Target(220, 1.7))


def _gpu_densities() -> Iterator[Workload]:
    for name in ("digamma", "gammaln"):
        yield Workload(f"G1-{name}", densities.difference(name, 2**26), Target(700))
    for name, job in densities.densities(2**24).items():
        yield Workload(f"G2-{name}", job, Target(leads=(("JAX", 1 / 1.25),)))


def _gpu_other_ops() -> Iterator[Workload]:
    shape = (2**26,)
    small = uniform(shape, -100, 100)
    for name, job, us in [
        ("W1", tables.fixed_weights(10**7, 4096), 7),
        *((f"W2-{name}", counts(*sizes), us) for name, (sizes, us) in COUNTS.items()),
        ("W4", shuffles.permutation(uniform((10**7,), 0, 1)), 260),
        (
            "W5-b256",
            resampling.resample(operands.log_weights(256, 4096), "systematic", log=True),
            15,
        ),
        ("W5-b1", resampling.resample(operands.log_weights(1, 10**7), "systematic", log=True), 90),
        ("W7", elementwise.polygamma(2, uniform(shape, 0, 20)), 300),
        ("W8", elementwise.remainder_in_expression(small, uniform(shape, 1, 4)), 270),
        ("W8-i32", elementwise.remainder_in_integer_expression(integers(shape, "int32")), 182),
        ("W9", elementwise.remainder_by_scalar(operands.with_nans(small, 0.02), math.pi), 200),
    ]:
        yield Workload(name, job, Target(us))
    yield Workload("W1-strata", tables.strata(10**7, 4096), Target(multiple=(1.25, "W1")))
    yield Workload("W1-set-1e6", tables.replay(10**6, 256))
    yield Workload("W1-set-1e7", tables.replay(10**7, 256), Target(20))


def _cpu_targeted() -> Iterator[Workload]:
    shape = (2**20,)
    remainder = elementwise.remainder_by_scalar
    for name, job, lead in [
        ("C1", multinomial(half_zero_weights(1, 10**6), 10**6, replacement=True), 4),
        ("C2", multinomial(weights(32, VOCABULARY), 1, replacement=True), 5),
        ("C3", multinomial(weights(2**18, 16), 1, replacement=True), 4),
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
        ("CD4", elementwise.polygamma(1, uniform(shape, 0, 20)), 2),
    ]:
        yield Workload(name, job, Target(lead=lead))
    yield Workload("C10", multinomial(weights(2**16, 16), 4, replacement=False))
    job = shuffles.shuffle_index(10**6, 10**6)
    yield Workload("CP4", job, Target(multiple=(1, "C7")))
    yield Workload("CP4-1e9", shuffles.shuffle_index(10**9, 10**6), Target(leads=(("Grain", 10),)))
    job = tables.fixed_weights(10**6, 256)
    yield Workload("CW1", job, Target(leads=(("JAX", 1),)))
    yield Workload("CW1-strata", tables.strata(10**6, 256), Target(multiple=(1.25, "CW1")))
    yield Workload("CW1-set-1e6", tables.replay(10**6, 256))
    yield Workload("CW1-set-1e7", tables.replay(10**7, 256))
    for name, (sizes, _) in COUNTS.items():
        yield Workload(
            f"CW2-{name}", counts(*sizes), Target(leads=(("JAX", 10), ("NumPy/SciPy", 2)))
        )


def _resampling() -> Iterator[Workload]:
    particles = operands.particle_weights(10**6)
    job = resampling.resample(particles, "systematic")
    yield Workload("S-systematic", job, Target(leads=(("JAX", 4),)))
    for method in ("stratified", "residual", "multinomial"):
        yield Workload(f"S-{method}", resampling.resample(particles, method))


def _hard_logits(device: str) -> Iterator[Workload]:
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
        targeted = device == "cpu" and name in ("gpt2", "flat", "equal")
        if targeted or name.startswith("gpt2"):
            yield Workload(f"T-{name}", sample_logits(operand))
        target = Target(multiple=(4, f"T-{name}")) if targeted else Target()
        yield Workload(f"T-{name}-p", sample_logits(operand, TOP_P), target)
        yield Workload(f"T-{name}-kp", sample_logits(operand, TOP_K_TOP_P))


def _composites(device: str) -> Iterator[Workload]:
    size = 2**26 if device == "gpu" else 2**20
    for name, draws in [("1", 1), ("1e5", 10**5)]:
        yield Workload(f"X-vmap-{name}", vmapped_softmax(operands.gpt2_logits(), draws))
    for exponent in (9,) if device == "gpu" else (2, 9):  # On a GPU, W8 is the first.
        a, b = uniform((size,), -(10.0**exponent), 10.0**exponent), uniform((size,), 1, 4)
        yield Workload(f"X-fused-1e{exponent}", elementwise.remainder_in_expression(a, b))
    concentrations = uniform((size // 1024, 256), 0.1, 20)
    yield Workload("X-dirichlet", elementwise.dirichlet_kl_gradient(concentrations))
