"""The parts of the manual that the code can check."""

import re

import pytest

import jaxfix
from tests.recipes.pages import DOCS, FENCED, PAGES, ROOT
from tools import make_api_page


def test_the_api_page_is_current():
    """After changing a docstring, run `python -m tools.make_api_page`."""
    assert make_api_page.PAGE.read_text() == make_api_page.page()


def test_the_api_page_has_every_public_name():
    names = re.findall(r"^### (\w+)$", make_api_page.page(), re.MULTILINE)
    assert sorted(names) == sorted(jaxfix.__all__)


def anchors(page):
    prose = FENCED.sub("", page.read_text())
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_page_that_the_code_names_exists():
    folders = ("benchmarks", "bindings", "core", "cpu", "cuda", "jaxfix", "tests", "tools")
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    text = "".join(p.read_text() for p in paths if p.suffix in (".py", ".h", ".cc", ".cu", ".cuh"))
    cited = set(re.findall(r"docs/([\w-]+\.md)#?([\w-]*)", text))
    assert cited
    for page, anchor in cited:
        assert (DOCS / page).exists(), page
        assert not anchor or anchor in anchors(DOCS / page), f"{page}#{anchor}"


def test_every_file_that_the_architecture_names_exists():
    paths = re.findall(r"`([\w/]+/\w+\.\w+)`", (DOCS / "architecture.md").read_text())
    assert paths and not [path for path in paths if not (ROOT / path).exists()]
