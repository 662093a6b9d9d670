"""What pyproject.toml declares. A package that only another one brings along can vanish."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS_AND_EXTRAS = {
    "jaxfix": ["numpyro"],
    "examples": ["examples"],
    "benchmarks": ["test"],
    "tools": ["test", "examples", "peers"],
    "tests": ["test", "peers"],
}


def declared_modules(extras):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"]
    for extra in extras:
        requirements += project["optional-dependencies"][extra]
    return {re.match(r"[\w-]+", requirement)[0].replace("-", "_") for requirement in requirements}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(("folder", "extras"), FOLDERS_AND_EXTRAS.items())
def test_every_import_is_declared(folder, extras):
    # Only jaxfix/ is installed. Programs in the checkout also reach its folders and modules.
    own = {"jaxfix"}
    if folder != "jaxfix":
        neighbours = [*ROOT.glob("tools/*.py"), *ROOT.glob("examples/*.py")]
        own |= {*FOLDERS_AND_EXTRAS, *(path.stem for path in neighbours)}
    imported = {name for path in (ROOT / folder).rglob("*.py") for name in imported_modules(path)}
    assert "jaxfix" in imported
    assert imported - own - sys.stdlib_module_names - declared_modules(extras) == set()
