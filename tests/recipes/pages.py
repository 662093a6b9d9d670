"""Reads a section of the manual, and runs its code."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix

DOCS = Path(__file__).parents[2] / "docs"


def section(page, heading):
    _, text = (DOCS / page).read_text().split(f"\n## {heading}\n")
    return text.partition("\n## ")[0]


def code(page, heading):
    return "\n".join(re.findall(r"```python\n(.*?)```", section(page, heading), re.DOTALL))


def run_section(page, heading, **given):
    """Returns the names that it defines. `given` holds those that it leaves to the reader."""
    names = {"__name__": "recipe", "jax": jax, "jnp": jnp, "np": np, "jaxfix": jaxfix, **given}
    exec(code(page, heading), names)
    return names
