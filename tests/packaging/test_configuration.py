"""What CMake and make decide, with mock GPUs and compilers. No module is built."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]
ARCHITECTURES = {
    "11.8": [50, 61, 70, 75, 80, 90],
    "12.4": [50, 61, 70, 75, 80, 90],
    "12.8": [50, 61, 70, 75, 80, 90, 100, 120],
    "13.0": [75, 80, 90, 100, 103, 120],
}


class Machine:
    """A folder of mock programs, at the head of PATH."""

    def __init__(self, folder):
        self.folder = folder
        self.path = f"{folder}:{os.environ['PATH']}"
        self.program("nvidia-smi", "exit 9")

    def program(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def gpus(self, *capabilities, driver="580.65.06"):
        self.program(
            "nvidia-smi",
            f"""for capability in {" ".join(capabilities)}; do
                  case $1 in
                    -L) echo "GPU 0: Mock" ;;
                    --query-gpu=compute_cap) echo $capability ;;
                    --query-gpu=driver_version,compute_cap) echo {driver}, $capability ;;
                  esac
                done""",
        )

    def nvcc(self, version):
        known = " ".join(map(str, ARCHITECTURES[version]))
        self.program(
            "nvcc",
            f"""case $1 in
                  --version) echo "Cuda compilation tools, release {version}, V{version}.1" ;;
                  --list-gpu-arch) printf 'compute_%s\\n' {known} ;;
                esac""",
        )

    def run(self, *command, **variables):
        """Returns the exit status, and the output on one line."""
        done = subprocess.run(
            command,
            cwd=ROOT,
            env={"PATH": self.path, **variables},
            capture_output=True,
            text=True,
        )
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    def configure(self, cuda, *options, **variables):
        nanobind = subprocess.check_output([sys.executable, "-m", "nanobind", "--cmake_dir"])
        return self.run(
            *(sys.executable, "-m", "cmake", "--fresh", "-B", self.folder / "build", *options),
            *(f"-DJAXFIX_CUDA={cuda}", f"-DPython_EXECUTABLE={sys.executable}"),
            *(f"-Dnanobind_DIR={nanobind.decode().strip()}", "-DCMAKE_BUILD_TYPE=Release"),
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
            **variables,
        )

    def compile_commands(self):
        return (self.folder / "build/compile_commands.json").read_text()

    def make_install(self, **variables):
        """What make would run, followed by the variables that it would export."""
        show = "--eval=show: install; +@env | grep -e ^CUDACXX -e ^JAXFIX_FETCH || true"
        command = ["make", "--dry-run", "--always-make", f"VENV={self.folder}/venv", show, "show"]
        status, output = self.run(*command, **variables)
        assert status == 0, output
        return output


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("variable", "flag"),
    [
        ("CXXFLAGS", "-ffast-math"),
        ("CXXFLAGS", "-Ofast"),
        ("CXXFLAGS", "-funsafe-math-optimizations"),
        ("CXXFLAGS", "-ffinite-math-only"),
        ("CXXFLAGS", "-fno-signed-zeros"),
        ("CXX", "-freciprocal-math"),
        ("LDFLAGS", "-ffast-math"),
        ("CUDAFLAGS", "--use_fast_math"),
        ("CUDAFLAGS", "-ftz=true"),
        ("NVCC_PREPEND_FLAGS", "--prec-div false"),
        ("NVCC_APPEND_FLAGS", "--fmad=true"),
    ],
)
def test_a_flag_that_changes_results_is_refused(machine, variable, flag):
    machine.nvcc("12.8")
    before = "c++" if variable == "CXX" else "-O2"
    status, output = machine.configure("AUTO", **{variable: f"{before} {flag}"})
    assert status != 0 and f"{flag} would change jaxfix's results. Remove it" in output


def test_other_flags_are_accepted(machine):
    flags = "-O3 -fno-fast-math -fno-finite-math-only -fsigned-zeros -fno-math-errno"
    status, output = machine.configure("OFF", CXXFLAGS=flags)
    assert status == 0 and "CMake Warning" not in output


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (None, "No working C++ compiler was found"),
        ("exit 1", "No working C++ compiler was found"),
        ('exec c++ -U__GNUC__ -D__GNUC__=8 "$@"', "mock++ is GNU 8."),
    ],
)
def test_an_unfit_compiler_is_refused_with_what_to_get(machine, script, problem):
    if script:
        machine.program("mock++", script)
    status, output = machine.configure("OFF", CXX="mock++")
    assert status != 0 and problem in output
    assert "needs GCC 9 or Clang 13" in output and "apt install g++" in output


@pytest.mark.parametrize(
    ("nvcc", "gpu", "reason"),
    [
        ("11.8", "8.0", "is nvcc 11.8, which is too old. Put nvcc 12.8 or later on PATH"),
        ("12.4", "9.0", "is nvcc 12.4, which is too old"),
        ("12.8", "6.1", "compute capability 6.1, and jaxfix needs 7.0 or later"),
        ("13.0", "7.0", "compute capability 7.0, which nvcc 13.0 has dropped. Use nvcc 12.8"),
        ("12.8", "10.3", "compute capability 10.3, which needs a later nvcc than 12.8"),
    ],
)
def test_a_compiler_and_gpu_that_cannot_serve(machine, nvcc, gpu, reason):
    machine.nvcc(nvcc)
    machine.gpus(gpu)
    status, output = machine.configure("AUTO")
    assert status == 0 and "Building jaxfix for the CPU only" in output and reason in output
    assert "cpu/ops/" in machine.compile_commands() and ".cu" not in machine.compile_commands()
    status, output = machine.configure("ON")
    assert status != 0 and "JAXFIX_CUDA is ON" in output and reason in output


def test_an_old_gpu_beside_a_new_one_is_left_out(machine):
    machine.gpus("6.1", "8.6", "8.6")
    status, output = machine.configure("ON")
    assert status == 0 and "will not run on every GPU" in output and "6.1" in output
    assert "sm_86" in machine.compile_commands() and "sm_61" not in machine.compile_commands()


@pytest.mark.parametrize(
    ("driver", "gpu", "nvcc", "extra", "fetched"),
    [
        ("580.65.06", "9.0", "13.0", "cuda13", None),
        ("580.65.06", "9.0", "12.8", "cuda13", None),
        ("580.65.06", "9.0", "12.4", "cuda13", "NVIDIA"),
        ("550.54.15", "7.5", "12.8", "cuda12", None),
        ("550.54.15", "7.5", "12.4", "cuda12", "conda-forge"),
        ("575.57.08", "9.0", "13.0", "cuda12", "conda-forge"),
        ("580.65.06", "7.0", "13.0", "cuda12", "conda-forge"),
    ],
)
def test_make_picks_the_cuda_that_the_gpu_can_run(machine, driver, gpu, nvcc, extra, fetched):
    machine.gpus(gpu, driver=driver)
    machine.nvcc(nvcc)
    machine.program("micromamba", "exit 1")
    output = machine.make_install()
    assert f".[test,{extra}]" in output and "JAXFIX_CUDA=AUTO" in output
    assert ("JAXFIX_FETCH_NVCC=1" in output) == (fetched == "NVIDIA")
    assert ("micromamba create" in output) == (fetched == "conda-forge")
    assert (f"CUDACXX={ROOT}/build/" in output) == (fetched == "conda-forge")


def test_make_fetches_no_compiler_that_is_not_wanted(machine):
    machine.gpus("7.5", driver="550.54.15")
    machine.nvcc("13.0")
    machine.program("micromamba", "exit 1")
    assert "micromamba" not in machine.make_install(JAXFIX_CUDA="OFF")
    assert "micromamba" not in machine.make_install(CUDACXX="/opt/cuda-12.8/bin/nvcc")


def test_make_with_an_old_driver_and_no_way_to_nvcc_12(machine):
    machine.gpus("7.5", driver="550.54.15")
    machine.nvcc("13.0")
    for name in ("awk", "cat", "env", "find", "grep", "make", "sed"):
        (machine.folder / name).symlink_to(shutil.which(name))
    machine.path = str(machine.folder)
    output = machine.make_install()
    assert "needs nvcc 12.8 or 12.9" in output and "JAXFIX_CUDA=OFF" in output


def test_a_driver_that_is_too_old_names_the_cure(machine):
    """The real runtime, on a mock driver that only knows its version."""
    (machine.folder / "driver.c").write_text(
        "int cuDriverGetVersion(int* version) { *version = 11040; return 0; }"
    )
    (machine.folder / "main.cc").write_text("""
        #include <cstdio>
        #include "cuda/platform/context.h"
        int main() try {
          jaxfix::cuda::current_device();
        } catch (const std::runtime_error& error) {
          std::puts(error.what());
        }""")
    driver, program = machine.folder / "libcuda.so.1", machine.folder / "program"
    for command in (
        ("cc", "-shared", "-fPIC", machine.folder / "driver.c", "-o", driver),
        ("nvcc", "-I.", "cuda/platform/context.cu", machine.folder / "main.cc", "-o", program),
    ):
        status, output = machine.run(*command)
        assert status == 0, output
    _, output = machine.run(program, LD_LIBRARY_PATH=str(machine.folder))
    assert "supports CUDA 11.4, which is too old" in output
    assert "Update the driver" in output and "nvcc 12.8" in output
