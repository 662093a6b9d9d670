"""Meshes that span processes, or GPUs that the machine does not have."""

import os
import socket
import subprocess
import sys
from pathlib import Path


def run_together(*commands, **environment):
    """Runs programs of tests/processes.py side by side."""
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.processes", *command],
            cwd=Path(__file__).parents[2],
            env=inherited | environment,
        )
        for command in commands
    ]
    try:
        for process in processes:
            assert process.wait(timeout=240) == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_two_processes_on_loopback():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    run_together(["distributed", address, "0"], ["distributed", address, "1"], JAX_PLATFORMS="cpu")


def test_a_sharded_class_axis_on_eight_devices():
    run_together(["eight_devices"], JAX_PLATFORMS="cpu")


def test_four_gpus_compile_with_no_needless_collective(gpu):
    # Autotuning would wait for the three processes that do not exist.
    flags = "--xla_gpu_shard_autotuning=false --xla_gpu_autotune_level=0"
    run_together(["four_gpus"], XLA_FLAGS=flags)
