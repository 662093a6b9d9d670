"""The benchmark harness: a wrong verdict or a lost failure would be published as a fact."""

import functools
import importlib
import re
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfix
from benchmarks import (
    clocks,
    headlines,
    operands,
    options,
    plain,
    report,
    routes,
    suite,
    sweep,
    values,
)
from benchmarks.jobs import decoding, resampling, scoring, shuffles, tables, training, weighted
from benchmarks.programs import Programs
from benchmarks.results import Result, Run, published_runs
from benchmarks.runner import Runner
from benchmarks.workload import Form, Job, Target, Workload
from jaxfix import _backend
from tests.helpers import assert_distributed
from tools import make_benchmark_page


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_ids_are_unique(kind):
    """Programs and results are looked up by id."""
    for named in (suite.workloads(kind), [*sweep.points(kind), *values.workloads(kind)]):
        assert len({item.id for item in named}) == len(named)


@pytest.mark.examples
def test_a_failing_form_is_reported_and_the_run_goes_on(tmp_path):
    forms = (Form("jaxfix", "broken", lambda x: x @ x[1:]), Form("jax", "double", lambda x: 2 * x))
    broken = Job("broken", (operands.uniform((8,), 0, 1),), forms)
    workloads = [
        Workload("broken", broken, Target(lead=1e-9)),
        Workload("easy", shuffles.randperm(100), Target(lead=1e-9)),
        Workload("hard", shuffles.randperm(100), Target(lead=1e9)),
    ]
    runner = Runner(workloads, "cpu", "jax")
    results = list(runner.results())
    assert [list(result.errors) for result in results] == [["jaxfix"], [], []]
    assert [result.meets_target for result in results] == [False, True, False]
    runner.run.save(tmp_path / "run.json")
    assert Run.load(tmp_path / "run.json") == runner.run


def test_kernel_time_is_per_call_and_counts_overlaps_once():
    spans = [("a", 0, 4), ("b", 1, 2), ("b", 3, 6), ("a", 8, 9)]
    events = [clocks.Event(name, t + a, t + b) for t in (0, 20) for name, a, b in spans]
    timing = clocks._per_call(events, calls=2)
    assert timing == clocks.Timing(7.0, (clocks.Kernel("a", 2, 5.0), clocks.Kernel("b", 2, 4.0)))


def test_the_wall_clock_spreads_one_wait_over_a_row_and_gives_close_rivals_most_turns(monkeypatch):
    now, turns = [0.0], Counter()

    def call(us, count=1):
        now[0] += (count * us + 80) / 1e6
        turns[us] += count > 1

    monkeypatch.setattr(clocks.time, "perf_counter", lambda: now[0])
    owners = {20: "jaxfix", 22: "JAX", 90: "JAX", 200: "PyTorch"}
    calls = [functools.partial(call, us) for us in owners]
    timings = clocks.WallClock("gpu").measure(calls, list(owners.values()))
    assert [timing.us for timing in timings] == pytest.approx(list(owners), rel=0.03)
    assert turns == {20: 25, 22: 25, 90: 3, 200: 7}


@pytest.mark.examples
def test_a_gpu_is_timed_by_the_wall_before_its_profiler_attaches(monkeypatch):
    class Profiler:
        method, workloads_at_once = "kernels", 8

        def __init__(self):
            assert all(result.wall_us and not result.us for result in runner.run.results)
            assert len(runner.run.results) == 2

        def measure(self, calls, owners):
            return [clocks.Timing(1e-3) for _ in calls]

    monkeypatch.setattr(clocks, "KernelClock", Profiler)
    monkeypatch.setattr("benchmarks.runner.COPY_ELEMENTS", {"gpu": 8})
    runner = Runner([Workload(str(n), shuffles.randperm(n)) for n in (6, 7)], "gpu", "jax")
    assert [result.id for result in runner.results()] == ["6", "7", "6", "7"]
    for result in runner.run.results:
        assert result.us == {"jaxfix": 1e-3, "JAX": 1e-3} and min(result.wall_us.values()) > 1e-3


@pytest.mark.parametrize(("us", "flagged"), [(104.9, False), (105.1, True)])
def test_a_loss_is_judged_by_the_wall(us, flagged):
    wall = {"jaxfix": us, "JAX": 200, "PyTorch": 100}
    result = Result("W", "", {"jaxfix": 1, "JAX": 2}, wall_us=wall)
    tally = report.tally(Run("gpu", "", "", "", {}, results=[result]))
    assert ("W (1.05x PyTorch)" in tally) is flagged


@pytest.mark.examples
def test_a_failed_measurement_spares_the_rest_of_its_group(monkeypatch):
    class Clock:
        method, workloads_at_once = "a clock that fails on seven elements", 8

        def measure(self, calls, owners):
            if any(call().size == 7 for call in calls):
                raise RuntimeError("lost events")
            return [clocks.Timing(1.0) for _ in calls]

    monkeypatch.setattr(clocks, "for_device", lambda _: Clock())
    workloads = [Workload(str(n), shuffles.randperm(n)) for n in (6, 7, 8)]
    results = list(Runner(workloads, "cpu", "none").results())
    assert [(bool(r.us), bool(r.errors)) for r in results] == [(1, 0), (0, 1), (1, 0)]


@pytest.mark.parametrize(("us", "met"), [(104.9, True), (105.1, False)])
def test_within_five_percent_is_met(us, met):
    assert Result("", "", {"jaxfix": us}, target="100 us", target_us=100).meets_target is met


def test_a_selection_brings_what_its_targets_need():
    selected = options.select(suite.workloads("cpu"), re.compile("^T-flat-p$"))
    assert [workload.id for workload in selected] == ["T-flat", "T-flat-p"]


def test_a_rerun_of_jaxfix_alone_keeps_the_peers_of_the_same_job():
    def run(*results, hardware="here"):
        return Run("cpu", hardware, "", "", {}, "wall", 1.0, list(results))

    both = {"jaxfix": 9.0, "JAX": 6.0}
    stored = run(*(Result(name, "job", both, target="2x", target_us=3.0) for name in "abc"))
    alone = {"jaxfix": 2.0}
    stored.update(run(Result("b", "job", alone, target="2x"), Result("c", "other job", alone)))
    assert [result.us for result in stored.results] == [both, both | alone, alone]
    assert [result.meets_target for result in stored.results] == [False, True, None]
    with pytest.raises(ValueError, match="cannot mix"):
        stored.update(run(hardware="there"))


def test_the_page_and_the_readme_are_current():
    docs = make_benchmark_page.DOCS
    page = make_benchmark_page.page(docs)
    assert page == (docs / "benchmarks.md").read_text()
    assert make_benchmark_page.readme(docs) == (docs.parent / "README.md").read_text()
    assert len(page.split()) <= 2000
    for run in published_runs(docs):
        assert len(headlines.headlines(run)) == len(headlines.LABELS[run.device])
        assert all(headlines.kind_of(workload.id) for workload in suite.workloads(run.device))


def test_the_page_counts_every_loss_and_shows_the_worst_in_words():
    times = {"C7": (12, 10), "C8": (30, 10), "C9": (10, 10), "CR1": (20, 10), "CD1": (5, 10)}
    results = [
        Result(name, f"job {index}", wall_us={"jaxfix": ours * 1e3, "JAX": theirs * 1e3})
        for index, (name, (ours, theirs)) in enumerate(times.items())
    ]
    run = Run("cpu", "", "", "", {"jax": "0.12.2"}, results=results)
    count, table, ties = make_benchmark_page.losses(run)
    assert "loses 3 of 5" in count and ties.endswith("1 for shuffles.")
    rows = ["|Shuffles (2)|job 1|30|10 (JAX)|", "|Remainders (1)|job 3|20|10 (JAX)|"]
    assert table.splitlines()[2:] == rows


def test_a_slow_kind_of_values_is_flagged():
    times = {"zero": 5.0, "nan": 8.0}
    results = [
        Result(kind, "", {"jaxfix": us}, target="3x", target_us=6.0) for kind, us in times.items()
    ]
    assert list(sweep.slow_values(results)) == ["nan takes 4.0x the time of its baseline"]


@pytest.mark.parametrize("requests", [[(3, 0.8), (2, 1.0)], [(0, 0.6), (3, 0.8)]])
@pytest.mark.examples
def test_each_decoding_form_draws_from_the_kept_set(requests):
    """A peer that did less than the job would make its time meaningless."""
    shares = np.array([0.05, 0.4, 0.1, 0.3, 0.15], np.float32)
    logits = jnp.tile(np.log(shares), (200, 1))
    job = decoding.serve(
        operands.logits(*logits.shape), [decoding.Filters(*r) for r in requests], logprob=True
    )
    settings = [operand.given[0] for operand in job.operands[1:]]
    for form in (form for form in job.forms if form.is_jitted):
        tokens, logprobs = jax.jit(form.function)(jax.random.key(0), logits, *settings)
        assert set(tokens.tolist()) == {1, 3}, form.name
        np.testing.assert_allclose(np.exp(logprobs), shares[np.asarray(tokens)] / 0.7, rtol=1e-5)


@pytest.mark.examples
def test_the_forms_of_each_training_job_agree():
    logits = operands.served_logits("FLAN-T5", 2)
    for job in (
        training.kept_set(logits, 20, 0.9),
        training.with_entropy(logits, gradient=True),
        training.output_layer((8, 4, 50), "float32", entropy=True),
    ):
        arrays = [
            x.make(jax.random.key(0), *x.given) if x.make else x.given[0] for x in job.operands
        ]
        with jax.default_matmul_precision("highest"):
            ours, *others = (jax.jit(form.function)(*arrays) for form in job.forms_on("cpu"))
        for other in others:
            jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, other)


@pytest.mark.parametrize("filters", [decoding.UNFILTERED, decoding.TOP_K_TOP_P], ids=str)
@pytest.mark.examples
def test_the_forms_of_each_scoring_job_agree(filters):
    logits = operands.served_logits("FLAN-T5", 2)
    jobs = [
        scoring.filter_logits(logits, filters)
        if filters.top_k
        else scoring.top_logprobs(logits, 5),
        scoring.token_logprobs(logits, filters, gradient=True),
    ]
    x = operands.recorded_logits("FLAN-T5")[:2] + np.linspace(0, 0.01, 32128, dtype=np.float32)
    for job in jobs:
        arrays = [operand.given[0] for operand in job.operands[1:]]
        ours, *others = (jax.jit(form.function)(x, *arrays) for form in job.forms_on("cpu"))
        for other in others:
            jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, other)


@pytest.mark.parametrize("filters", [decoding.UNFILTERED, decoding.Filters(2)], ids=str)
@pytest.mark.examples
def test_each_form_of_verifying_emits_the_target(filters):
    job = scoring.verify_draft("FLAN-T5", 4000, 1, "float32", filters)
    draft, target = (np.tile(np.log([1.0, 2, 3])[::n], (4000, m, 1)) for n, m in [(1, 1), (-1, 2)])
    drafts = jaxfix.sample_logits(jax.random.key(1), draft, top_k=filters.top_k)
    settings = [operand.given[0] for operand in job.operands[3:]]
    for form in job.forms_on("cpu"):
        tokens, _ = jax.jit(form.function)(jax.random.key(0), drafts, draft, target, *settings)
        assert_distributed(tokens[:, 0], [3, 2, 0 if filters.top_k else 1])


@pytest.mark.examples
def test_each_systematic_form_keeps_counts_within_one_of_their_mean():
    weights = np.random.default_rng(0).random((1, 50), np.float32)
    job = resampling.resample(operands.weights(1, 50), "systematic")
    for form in (form for form in job.forms if form.is_jitted):
        ancestors = jax.jit(form.function)(jax.random.key(0), weights)
        counts = np.bincount(ancestors[0], minlength=50)
        assert np.abs(counts - 50 * weights[0] / weights.sum()).max() < 1, form.name


@pytest.mark.examples
def test_each_replay_form_draws_from_the_weights_that_it_has_set():
    job = tables.replay(2000, 8)
    state = [operand.make(None) for operand in job.prepared]
    at, new = np.arange(8) * 251, np.full(8, 1e12, np.float32)
    for form in job.forms:
        drawn, _, weights, *_ = jax.jit(form.function)(jax.random.key(0), at, new, *state)
        assert set(drawn.tolist()) <= set(at) and (weights[at] == new).all(), form.name


@pytest.mark.examples
def test_a_job_that_updates_its_state_can_be_called_again():
    (result,) = Runner([Workload("", tables.replay(2000, 8))], "cpu", "none").results()
    assert not result.errors and result.wall_us


@pytest.mark.examples
def test_values_are_compared_with_random_ones_under_the_same_settings():
    pattern = re.compile("GPT-2.*/p95-t2/real|counts.*/nan")
    chosen = options.select(list(values.workloads("cpu")), pattern)
    names = [workload.id.split("/", 2)[2] for workload in chosen]
    assert names == ["p95/random", "p95-t2/random", "p95-t2/real", "random", "nan"]
    plain, hot, real, usual, nan = Runner(chosen, "cpu", "none").results()
    for result, baseline in [(hot, plain), (real, hot), (nan, usual)]:
        assert result.us and result.target_us == pytest.approx(3 * baseline.us["jaxfix"])


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="programs go to the default device")
@pytest.mark.examples
def test_the_plain_program_is_timed_with_no_kernel():
    workload = plain.exported(Workload("P", shuffles.randperm(100)), "cpu")
    lowered = jax.jit(routes.our_form(workload).function).lower(jax.random.key(0))
    assert "custom_call @jaxfix" not in lowered.as_text()
    runner = Runner([workload], "cpu", "jax")
    list(runner.results())
    assert re.search(r"\| P \| .* \| [\d.]+ \| [\d.]+ \|", plain.table(runner.run))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="benchmarks run on the default device")
@pytest.mark.examples
def test_a_route_is_timed_against_the_one_that_replaces_it():
    kernels = importlib.import_module(f"jaxfix._cpu_{_backend.instruction_set}")

    class Clock:
        def measure(self, calls, owners):
            return [clocks.Timing(self.us(call)) for call in calls]

        def us(self, call):
            call()
            return 2.0 if "cpu.draw.tiles" in kernels.routes_taken() else 6.0

    workloads = [
        Workload("draw", weighted.multinomial(operands.weights(1, 5000), 1, replacement=True)),
        Workload("merge", resampling.resample(operands.weights(1, 50), "residual")),
    ]
    programs = Programs()
    programs.compile_calls((workload.job, routes.our_form(workload)) for workload in workloads)
    survey = routes.Survey(kernels, programs, Clock())
    trials = list(survey.trials(workloads))
    lines = routes.summary(survey.offered, trials).splitlines()
    assert "| cpu.draw.tiles | 3.00 | draw | cpu.draw.table | - |" in lines
    assert "| cpu.resample.merge | - | - | - | merge |" in lines
    assert "| cpu.resample.count | - | **none takes it** | - | - |" in lines


@pytest.mark.parametrize(
    ("small_us", "large_us", "jax_us", "flagged"),
    [
        (100, 1000, 1004, []),
        (100, 1000, 900, ["f-1x1000x1"]),  # Slower than JAX.
        (100, 2000, 9000, ["f-1x1000x1"]),  # Worse than linear.
        (900, 100, 9000, ["f-1x100x1"]),  # Slower than a larger input.
    ],
)
def test_the_sweep_flags_cliffs(small_us, large_us, jax_us, flagged):
    measured = [
        (sweep.Point("f", 1, classes, 1, None), Result("", "", {"jaxfix": us, "JAX": jax_us}))
        for classes, us in ((100, small_us), (1000, large_us))
    ]
    assert [cliff.split()[0] for cliff in sweep.cliffs(measured, launch_us=5)] == flagged
