"""Runs each example as a user would, at a small size. An example checks its own result."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.examples

EXAMPLES = Path(__file__).parents[2] / "examples"
PROGRAMS = sorted(path.name for path in EXAMPLES.glob("*.py") if "__main__" in path.read_text())
SMALL_SIZE = {
    "bootstrap.py": ["--resamples", "5000"],
    "count_models.py": ["--samples", "200"],
    "generate_text.py": ["--tokens", "4"],
    "grpo.py": ["--classes", "4000", "--rollouts", "14"],
    "particle_filter.py": ["--particles", "10000"],
    "permutation_test.py": ["--batches", "5"],
    "prioritised_replay.py": ["--calls", "4"],
    "speculative_decoding.py": ["--tokens", "6"],
    "topic_model.py": ["--documents", "200", "--topics", "6", "--rounds", "30"],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_example_passes_its_own_check(name, tmp_path):
    command = [sys.executable, EXAMPLES / name, *SMALL_SIZE[name]]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Checked:" in run.stdout
    assert "plain JAX:" in run.stdout
