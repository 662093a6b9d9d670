"""The CPU paths that this process did not load give right values too."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxfix import _backend


def run_python(instruction_set, *arguments):
    environment = {**os.environ, "JAXFIX_CPU_ISA": instruction_set, "JAX_PLATFORMS": "cpu"}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("name", ["portable", "avx2", "avx512"])
def test_kernels_under(name):
    if name not in _backend.host.instruction_sets():
        pytest.skip(f"this processor has no {name}")
    report = run_python(name, "-c", "import jaxfix; print(jaxfix._backend.describe())")
    assert f"CPU kernels: {name}." in report.stdout
    if name != _backend.instruction_set:
        done = run_python(name, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "kernels")
        assert done.returncode == 0, done.stdout[-4000:]


def test_an_unknown_instruction_set_is_refused():
    assert "JAXFIX_CPU_ISA is 'mmx'" in run_python("mmx", "-c", "import jaxfix").stderr
