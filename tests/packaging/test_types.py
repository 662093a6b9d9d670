"""What a type checker makes of a user's calls."""

import re
import subprocess
import sys
from pathlib import Path

import jaxfix

PROGRAM = Path(__file__).with_name("typed_program.py")


def test_the_program_uses_every_public_name():
    assert set(re.findall(r"jaxfix\.(\w+)", PROGRAM.read_text())) == set(jaxfix.__all__)


def test_mypy_knows_every_result_and_finds_every_mistake():
    options = ["--strict", "--allow-untyped-calls", "--follow-imports=silent"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, PROGRAM],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
