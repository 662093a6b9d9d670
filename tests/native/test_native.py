"""Builds every_kernel for this machine, for aarch64 and with the thread sanitizer, and runs it."""

import fcntl
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from jaxfix._backend import host
from tests.helpers import DATA

pytestmark = pytest.mark.native

ROOT = Path(__file__).parents[2]
BUILDS = {
    # As pip builds, so that a compiler cache has these kernels already.
    "own": [
        f"-DJAXFIX_CUDA={os.environ.get('JAXFIX_CUDA', 'AUTO')}",
        f"-DJAXFIX_WERROR={os.environ.get('JAXFIX_WERROR', 'OFF')}",
    ],
    "threads": ["-DJAXFIX_CUDA=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -g1 -fsanitize=thread"],
    "aarch64": [
        "-DJAXFIX_CUDA=OFF",
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
        "-DCMAKE_EXE_LINKER_FLAGS=-static",
    ],
}


def run(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # For cmake and ninja.
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[:6000]
    return done.stdout


@functools.cache
def program(build, instruction_set="portable"):
    # CMake cannot change a folder's Python, so each environment has its own.
    folder = ROOT / "build" / f"{Path(sys.prefix).name}-{build}"
    target = f"every_kernel_{instruction_set}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:  # Test processes share the folder.
        fcntl.flock(lock, fcntl.LOCK_EX)
        nanobind = run(sys.executable, "-m", "nanobind", "--cmake_dir").strip()
        python = [f"-DPython_EXECUTABLE={sys.executable}", f"-Dnanobind_DIR={nanobind}"]
        options = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", *python, *BUILDS[build]]
        run("cmake", "-S", ROOT, "-B", folder, *options)
        run("cmake", "--build", folder, "--target", target)
    return folder / target


@functools.cache
def checksums(*command, most):
    return run(*command, "--checksums", "--most", str(most)).splitlines()


def assert_same_bits_as_portable(*command, most):
    assert run(*command, "--pinned") == (DATA / "checksums.txt").read_text()
    own, portable = checksums(*command, most=most), checksums(program("own"), most=most)
    assert [line for line, other in zip(own, portable, strict=True) if line != other] == []


def test_every_instruction_set_gives_the_same_bits():
    for name in host.instruction_sets():
        assert_same_bits_as_portable(program("own", name), most=2**19)


def test_aarch64_gives_the_same_bits():
    assert_same_bits_as_portable("qemu-aarch64", program("aarch64"), most=2**15)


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
