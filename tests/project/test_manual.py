"""The parts of the manual that the code can check."""

import re
from pathlib import Path

import pytest

import jaxfix
from jaxfix._backend import host
from tools import make_api_page

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tests/**/*.md")])


def test_the_api_page_is_current():
    """After changing a docstring, run `python -m tools.make_api_page`."""
    assert make_api_page.PAGE.read_text() == make_api_page.page()


def test_the_api_page_has_every_public_name():
    names = re.findall(r"^### (\w+)$", make_api_page.page(), re.MULTILINE)
    assert sorted(names) == sorted(jaxfix.__all__)


@pytest.mark.skipif(host.rigged, reason="the rigged build has other random words")
def test_the_readme_example_prints_what_its_comments_say(device, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", example)


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
