"""The benchmark harness: a wrong verdict or a lost failure would be published as a fact."""

import pytest

from benchmarks import clocks, operands, suite, sweep
from benchmarks.jobs import shuffles
from benchmarks.results import Result, Run
from benchmarks.runner import Runner
from benchmarks.workload import Form, Job, Target, Workload


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_ids_are_unique(kind):
    """Programs and results are looked up by id."""
    for named in (suite.workloads(kind), list(sweep.points(kind))):
        assert len({item.id for item in named}) == len(named)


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


def test_kernel_time_is_per_call():
    timing = clocks._per_call([("a", 1.0), ("b", 2.0), ("b", 2.0)] * 5, calls=5)
    assert timing == clocks.Timing(5.0, (clocks.Kernel("a", 1, 1.0), clocks.Kernel("b", 2, 4.0)))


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
