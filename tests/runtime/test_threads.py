"""The CPU kernels have no data race that the thread sanitizer can find."""

import subprocess

import pytest

from tests import native_programs

pytestmark = pytest.mark.threads


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("threads")
    return native_programs.build("threads", folder, "-O1", "-g1", "-fsanitize=thread")


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def test_no_route_has_a_race(program):
    done = run(program)
    assert done.returncode == 0, done.stdout + done.stderr[:6000]


def test_a_race_is_noticed(program):
    done = run(program, "--race")
    assert done.returncode != 0
    assert "ThreadSanitizer: data race" in done.stderr
