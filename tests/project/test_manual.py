"""The parts of the manual that the code can check."""

import re
from pathlib import Path

import pytest

import jaxfix
from jaxfix._backend import host
from tools import make_api_page

README = Path(__file__).parents[2] / "README.md"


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
