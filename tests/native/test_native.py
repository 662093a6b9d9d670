"""Builds every_kernel for this machine, also with the thread sanitizer, and runs it."""

import functools
import re

import pytest

from jaxfix._backend import host
from tests.native.builds import assert_same_bits_as_baseline, program, run

pytestmark = pytest.mark.native


def test_every_instruction_set_gives_the_same_bits():
    for name in host.instruction_sets():
        assert_same_bits_as_baseline(program("own", name), most=2**19)


def test_float32_arithmetic_gives_the_bits_of_float64():
    run(program("own"), "--float32")


@pytest.fixture
def dry_run():
    if not host.cuda_architectures:
        pytest.skip("needs a build with CUDA")
    return functools.partial(run, program("own"), "--dry")


def test_every_plan_fits_and_every_kernel_has_a_case(dry_run):
    assert dry_run().endswith(" 0 failed\n")


def test_the_shards_of_a_short_run_share_it_out(dry_run):
    def runs(*options):
        return re.findall(r"^\w.* on .*", dry_run("--once", "--verbose", *options), re.MULTILINE)

    shards = [runs("table", "--shard", f"{i}/2") for i in range(2)]
    assert all(shards) and sorted(shards[0] + shards[1]) == sorted(runs("table"))


@pytest.mark.parametrize("op", ["digamma", "remainder divmod"])
def test_only_a_gpu_with_little_float64_computes_in_float32(dry_run, op):
    printed = dry_run("--verbose", f"{op} float32 count=", "--most", "5000")
    assert set(re.findall(r" on (\w+):.* arithmetic\.float32", printed)) == {"L4", "T4"}


def test_no_route_has_a_race():
    run(program("threads"), "--threads", "--most", str(2**20 + 1))


def test_a_race_is_noticed():
    with pytest.raises(AssertionError, match="ThreadSanitizer: data race"):
        run(program("threads"), "--race")
