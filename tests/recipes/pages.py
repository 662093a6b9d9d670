"""Reads the manual, and runs its code."""

import re
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md"), *ROOT.glob("tests/**/*.md")])
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(text):
    """The language and the content of each fenced block."""
    return [(language, textwrap.dedent(content)) for language, content in FENCED.findall(text)]


def programs(text):
    return [content for language, content in blocks(text) if language in ("python", "py")]


def code(page, heading=None):
    """That of one section. With no heading, that of the page's opening."""
    text = (DOCS / page).read_text()
    if heading:
        _, text = text.split(f"\n## {heading}\n")
    return "\n".join(programs(text.partition("\n## ")[0]))


def run_section(page, heading=None):
    """Returns the names that it defines."""
    names = {"__name__": "recipe", "jax": jax, "jnp": jnp, "np": np, "jaxfix": jaxfix}
    exec(code(page, heading), names)
    return names
