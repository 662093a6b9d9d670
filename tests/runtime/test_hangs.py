"""Failures raise. Each program has a process and a time limit, so that a hang fails one test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def run(program, platform="cpu"):
    done = subprocess.run(
        [sys.executable, "-m", "tests.hangs", program],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"JAX_PLATFORMS": "cpu" if platform == "cpu" else "cuda,cpu"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stderr


def test_running_out_of_memory_raises(device):
    run("out_of_memory", device.platform)


def test_ctrl_c_ends_a_wait():
    run("interrupted")


@pytest.mark.parametrize(
    "program", ["check_before_a_collective", "check_on_meshes_that_xla_partitions"]
)
def test_check_leaves_no_device_waiting(program):
    run(program)


def test_a_device_that_raises_alone_logs_its_fault():
    assert run("check_in_a_branch_of_some_devices").count("row 5 has no mass") >= 4


def test_a_checked_program_is_cached_and_reports_nothing_at_exit(device):
    errors = run("check_from_the_compilation_cache", device.platform)
    assert "Traceback" not in errors and "nanobind" not in errors
