"""Installs the package in every way that users do, and builds its CPU kernels for aarch64."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests import native_programs
from tests.helpers import DATA

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]


def run(*command, cwd=ROOT, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment = {**inherited, "JAXFIX_CUDA": "OFF", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """That of a new environment, outside the checkout."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "build")
    return folder / "bin/python"


@pytest.fixture(scope="module")
def sdist(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(python, "-m", "build", "--sdist", "--outdir", folder)
    return next(folder.glob("*.tar.gz"))


# A build folder inside the sources lets a compiler cache see the same paths each time.
PIP_OPTIONS = ["--no-cache-dir", "--config-settings=build-dir=build/installed"]


def demo_after_installing(python, source):
    run(python, "-m", "pip", "uninstall", "--yes", "jaxfix")
    run(python, "-m", "pip", "install", *PIP_OPTIONS, source)
    return run(python, "-m", "jaxfix", cwd=python.parents[1])


def test_the_sdist_installs(python, sdist):
    assert "CUDA kernels: not built" in demo_after_installing(python, sdist)


def test_a_git_url_installs(python):
    assert "digamma" in demo_after_installing(python, f"git+{ROOT.as_uri()}")


def test_a_wheel_builds_with_nvcc_from_nvidias_packages(python, sdist, tmp_path):
    """From compute_75 PTX, which is also the code with no Hopper instructions."""
    options = {"JAXFIX_CUDA": "ON", "JAXFIX_FETCH_NVCC": "1", "CUDAARCHS": "75-virtual"}
    command = [python, "-m", "pip", "wheel", "-v", "--no-deps", *PIP_OPTIONS, "-w", tmp_path, sdist]
    log = run("sh", "-c", '"$@" 2>&1', "sh", *command, **options)
    assert "nvidia/cu13/bin/nvcc" in log
    (wheel,) = tmp_path.glob("*.whl")
    assert ("cp312-abi3" in wheel.name) == (sys.version_info >= (3, 12))
    assert "jaxfix/py.typed" in zipfile.ZipFile(wheel).namelist()
    assert "CUDA kernels: for 75-virtual" in demo_after_installing(python, wheel)


@pytest.fixture(scope="module")
def portable_wheel(tmp_path_factory):
    """That of `make wheel`, for one architecture: the build with nvcc 12.8."""
    folder = tmp_path_factory.mktemp("wheel")
    version = "3.12" if sys.version_info >= (3, 12) else "3.11"
    run("make", "wheel", WHEEL_ARCHITECTURES="90", WHEEL_PYTHON=version, WHEEL_FOLDER=str(folder))
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_the_wheel_asks_little_of_the_system(portable_wheel, tmp_path):
    assert "manylinux_2_28_x86_64" in portable_wheel.name
    zipfile.ZipFile(portable_wheel).extractall(tmp_path)
    modules = list(tmp_path.rglob("*.so*"))
    assert len(modules) == 5
    for module in modules:
        needs = run("readelf", "--dynamic", "--version-info", module)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28
        assert not re.search(r"libstdc\+\+|libcuda|RPATH|RUNPATH", needs)
    (cuda,) = tmp_path.glob("jaxfix/_cuda.*")
    # Were the runtime's symbols exported, they could mix with those of JAX's CUDA plugin.
    assert not re.search(r" (__)?cuda[A-Z]", run("nm", "--dynamic", cuda))


def test_the_wheel_runs_beside_an_old_libstdcxx(python, portable_wheel, tmp_path):
    assert "CUDA kernels: for 90" in demo_after_installing(python, portable_wheel)
    old = tmp_path / "old"
    channel = ["--override-channels", "--channel", "conda-forge"]
    run("micromamba", "create", "--yes", "--prefix", old, *channel, "libstdcxx-ng=11")
    program = "import jaxfix; print(jaxfix.remainder(-7, 5), open('/proc/self/maps').read())"
    output = run(python, "-c", program, cwd=tmp_path, LD_LIBRARY_PATH=str(old / "lib"))
    assert output.startswith("3 ") and "jaxfix/_cuda." in output
    assert set(re.findall(r"\S*libstdc\+\+\S*", output)) == {f"{old}/lib/libstdc++.so.6.0.29"}


@pytest.mark.parametrize(
    ("compiler", "emulator"), [("c++", []), ("aarch64-linux-gnu-g++", ["qemu-aarch64"])]
)
def test_the_portable_kernels_give_the_golden_checksums(compiler, emulator, tmp_path):
    program = native_programs.build("checksums", tmp_path, "-O2", "-static", compiler=compiler)
    assert run(*emulator, program) == (DATA / "checksums.txt").read_text()
