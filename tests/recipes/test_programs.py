"""Every program in the manual, run as a reader would who pastes a page's blocks in order."""

import re

import jax
import pytest

import jaxfix
from jaxfix._backend import host
from tests import records
from tests.recipes.pages import PAGES, ROOT, blocks, programs

# The names that a page says it assumes. Every other page imports what it needs.
ASSUMED = {"api.md": {"jax": jax, "jaxfix": jaxfix}, "building.md": vars(records)}
MARKS = {
    # TensorFlow Probability, which Distrax imports, uses names that JAX has deprecated.
    "libraries.md": [pytest.mark.peers, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
}


def program(page):
    return "\n".join(programs(page.read_text()))


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.skipif(host.rigged, reason="the rigged build has other random words")
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=MARKS.get(page.name, ())) for page in PAGES if program(page)],
    ids=name_of,
)
def test_a_page_prints_what_its_comments_say(page, device, capsys):
    exec(program(page), {**ASSUMED.get(page.name, {}), "__name__": "recipe"})
    said = re.findall(r"^ *print\(.*  # (.*)", program(page), re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == said


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_block_escapes(page):
    """By a fence that the pattern misses, or by a language that nothing runs."""
    text = page.read_text()
    assert 2 * len(blocks(text)) == len(re.findall(r"```+|~~~+", text))
    for language, content in blocks(text):
        assert language in ("python", "py", "pycon", "sh", "text")
        assert language in ("python", "py") or not re.search(r"^(import|def) ", content, re.M)
        # tests/packaging/test_namespace.py runs the docstrings that these come from.
        assert language != "pycon" or page.name == "api.md"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_function_is_called_by_its_page_or_named_by_a_test(page):
    sources = (path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    tests = "".join(source for source in sources if f'"{page.name}"' in source)
    for name in re.findall(r"^(?:def|class) (?!test_)(\w+)", program(page), re.MULTILINE):
        assert len(re.findall(rf"\b{name}\b", program(page))) > 1 or f'"{name}"' in tests, name
