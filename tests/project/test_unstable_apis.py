"""JAX may change or remove these at any release, so one subpackage alone touches them."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "jaxfix"
UNSTABLE = r"jax\.(core|extend|interpreters)\b|from jax import .*\b(core|extend|interpreters)\b"
PRIVATE = r"jax\._src|(import|from) jaxlib"


def folders_that_use(pattern):
    return {path.parent for path in PACKAGE.rglob("*.py") if re.search(pattern, path.read_text())}


def test_one_subpackage_touches_unstable_apis():
    assert folders_that_use(UNSTABLE) == {PACKAGE / "_jax"}


def test_nothing_touches_private_apis():
    assert folders_that_use(PRIVATE) == set()
