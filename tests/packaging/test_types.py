"""What a type checker makes of a user's calls."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxfix

pytestmark = pytest.mark.packaging

PROGRAM = Path(__file__).with_name("typed_program.py")


def test_mypy_knows_every_result_and_finds_every_mistake(tmp_path):
    """A decorator can erase a signature, so mypy also shows that of every public name."""
    every_name = tmp_path / "every_name.py"
    lines = [f"reveal_type(jaxfix.{name})" for name in jaxfix.__all__]
    every_name.write_text("\n".join(["import jaxfix", *lines]))
    options = ["--strict", "--allow-untyped-calls", "--follow-imports=silent"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, PROGRAM, every_name],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    types = re.findall(r'Revealed type is "(.*)"', done.stdout)
    for name, revealed in zip(jaxfix.__all__, types, strict=True):
        assert not re.search(r"^Any$|-> Any\b|\*\w*:? ?Any|JitWrapped", revealed), name
