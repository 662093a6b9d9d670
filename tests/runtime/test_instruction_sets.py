"""The CPU paths that this process did not load draw the same too. tests/native/ compares more."""

import importlib.util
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
    if name == _backend.instruction_set or not importlib.util.find_spec(f"jaxfix._cpu_{name}"):
        pytest.skip("it is loaded already, or was not built")
    program = """if True:
        import jaxfix, pytest
        print(jaxfix._backend.describe())
        raise SystemExit(pytest.main(["-p", "no:cacheprovider", "tests/runtime/test_golden.py"]))"""
    done = run_python(name, "-c", program)
    assert done.returncode == 0 and f"CPU kernels: {name}." in done.stdout, done.stdout[-4000:]


def test_an_unknown_instruction_set_is_refused():
    assert "JAXFIX_CPU_ISA is 'mmx'" in run_python("mmx", "-c", "import jaxfix").stderr
