"""Builds with CMake, for this machine and for others, and compares the builds' checksums."""

import fcntl
import functools
import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.helpers import DATA

ROOT = Path(__file__).parents[2]
BASELINE = "portable" if platform.machine() == "x86_64" else "neon"


def for_arm(system, compiler, *options):
    machine = [f"-DCMAKE_SYSTEM_NAME={system}", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
    headers = f"-DPython_INCLUDE_DIR={sysconfig.get_path('include')}"  # This machine's stand in.
    return ["-DJAXFIX_CUDA=OFF", f"-DCMAKE_CXX_COMPILER={compiler}", *machine, headers, *options]


ZIG = Path(__file__).with_name("zig-c++")
BUILDS = {
    # As pip builds, so that a compiler cache has these kernels already.
    "own": [
        f"-DJAXFIX_CUDA={os.environ.get('JAXFIX_CUDA', 'AUTO')}",
        f"-DJAXFIX_WERROR={os.environ.get('JAXFIX_WERROR', 'OFF')}",
    ],
    "threads": ["-DJAXFIX_CUDA=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -g1 -fsanitize=thread"],
    "gcc-linux": for_arm("Linux", "aarch64-linux-gnu-g++"),
    # The oldest systems that the wheels serve.
    "zig-linux": for_arm("Linux", ZIG, "-DCMAKE_CXX_FLAGS=--target=aarch64-linux-gnu.2.28"),
    "zig-macos": for_arm(
        "Darwin",
        ZIG,
        "-DCMAKE_CXX_FLAGS=--target=aarch64-macos.11.0",
        "-DCMAKE_AR=llvm-ar",
        "-DCMAKE_INSTALL_NAME_TOOL=unused",  # Nothing is installed.
    ),
}


def run(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # For cmake and ninja.
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[:6000]
    return done.stdout


@functools.cache
def built(build, target):
    """The build's folder, with the target made."""
    # CMake cannot change a folder's Python, so each environment has its own.
    folder = ROOT / "build" / f"{Path(sys.prefix).name}-{build}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:  # Test processes share the folder.
        fcntl.flock(lock, fcntl.LOCK_EX)
        nanobind = run(sys.executable, "-m", "nanobind", "--cmake_dir").strip()
        python = [f"-DPython_EXECUTABLE={sys.executable}", f"-Dnanobind_DIR={nanobind}"]
        options = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", *python, *BUILDS[build]]
        run("cmake", "-S", ROOT, "-B", folder, *options)
        run("cmake", "--build", folder, "--target", target)
    return folder


def program(build, instruction_set=BASELINE):
    target = f"every_kernel_{instruction_set}"
    return built(build, target) / target


@functools.cache
def checksums(*command, most):
    return run(*command, "--checksums", "--most", str(most)).splitlines()


def assert_same_bits_as_baseline(*command, most):
    assert run(*command, "--pinned") == (DATA / "checksums.txt").read_text()
    own, baseline = checksums(*command, most=most), checksums(program("own"), most=most)
    assert [line for line, other in zip(own, baseline, strict=True) if line != other] == []
