"""Installs the package in every way that users do."""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]


def run(*command, cwd=ROOT, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment = {**inherited, "JAXFIX_CUDA": "OFF", "JAXFIX_CPU": "OWN", **variables}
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


# pip unpacks into a temporary folder. With these, a compiler cache sees the paths of a checkout.
PIP_OPTIONS = ["--config-settings=build-dir=build/installed"]
CACHED = {"CCACHE_BASEDIR": tempfile.gettempdir()}


def install(python, source):
    """Runs the README's first example outside the checkout, and returns what was built."""
    run(python, "-m", "pip", "uninstall", "--yes", "jaxfix")
    run(python, "-m", "pip", "install", "--no-cache-dir", *PIP_OPTIONS, source, **CACHED)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    program = f"{example}\nprint(jaxfix._backend.describe())"
    *printed, built = run(python, "-c", program, cwd=python.parents[1]).splitlines()
    assert printed == re.findall(r"  # (.*)", example)
    return built


def test_the_sdist_installs(python, sdist):
    assert "CUDA kernels: not built" in install(python, sdist)
    assert list(python.parents[1].glob("lib/*/site-packages/jaxfix/py.typed"))


def test_a_git_url_installs(python):
    assert "CUDA kernels: not built" in install(python, f"git+{ROOT.as_uri()}")


def test_nvcc_from_nvidias_packages_compiles_and_links(python, sdist, tmp_path):
    """CMake links a program of its own. One of our files stands for the rest."""
    target = "CMakeFiles/cuda_kernels.dir/cuda/platform/context.cu.o"
    options = [
        f"--config-settings={x}" for x in (f"build.targets={target}", "install.components=none")
    ]
    command = [python, "-m", "pip", "wheel", "-v", "--no-deps", "--no-cache-dir", *options]
    variables = {"JAXFIX_CUDA": "ON", "JAXFIX_FETCH_NVCC": "1"}
    log = run("sh", "-c", '"$@" 2>&1', "sh", *command, "-w", tmp_path, sdist, **variables)
    assert "nvidia/cu13/bin/nvcc" in log and f"Building CUDA object {target}" in log


@pytest.fixture(scope="module")
def portable_wheel(tmp_path_factory):
    """That of `make wheel`, with nvcc 12.8, for the code with no Ampere or Hopper instructions."""
    folder = tmp_path_factory.mktemp("wheel")
    version = "3.12" if sys.version_info >= (3, 12) else "3.11"
    variables = {"WHEEL_ARCHITECTURES": "75-virtual", "JAXFIX_WERROR": "OFF"}
    run("make", "wheel", WHEEL_PYTHON=version, WHEEL_FOLDER=str(folder), **variables)
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_the_wheel_asks_little_of_the_system(portable_wheel, tmp_path):
    assert "manylinux_2_28_x86_64" in portable_wheel.name
    assert ("cp312-abi3" in portable_wheel.name) == (sys.version_info >= (3, 12))
    zipfile.ZipFile(portable_wheel).extractall(tmp_path)
    modules = list(tmp_path.rglob("*.so*"))
    assert len(modules) == 3
    for module in modules:
        needs = run("readelf", "--dynamic", "--version-info", module)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28
        assert not re.search(r"libstdc\+\+|libcuda|RPATH|RUNPATH", needs)
    (cuda,) = tmp_path.glob("jaxfix/_cuda.*")
    # Were the runtime's symbols exported, they could mix with those of JAX's CUDA plugin.
    assert not re.search(r" (__)?cuda[A-Z]", run("nm", "--dynamic", cuda))


def test_the_wheel_runs_beside_an_old_libstdcxx(python, portable_wheel, tmp_path):
    assert "CUDA kernels: for 75-virtual" in install(python, portable_wheel)
    old = tmp_path / "old"
    channel = ["--override-channels", "--channel", "conda-forge"]
    run("micromamba", "create", "--yes", "--prefix", old, *channel, "libstdcxx-ng=11")
    program = "import jaxfix; print(jaxfix.remainder(-7, 5), open('/proc/self/maps').read())"
    output = run(python, "-c", program, cwd=tmp_path, LD_LIBRARY_PATH=str(old / "lib"))
    assert output.startswith("3 ") and "jaxfix/_cuda." in output
    assert set(re.findall(r"\S*libstdc\+\+\S*", output)) == {f"{old}/lib/libstdc++.so.6.0.29"}
