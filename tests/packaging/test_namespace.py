"""The public names, and the examples in their docstrings."""

import doctest
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import jaxfix

FUNCTIONS = [
    *("multinomial", "sample_logits", "resample", "randperm"),
    *("filter_logits", "token_logprobs", "top_logprobs", "verify_draft"),
    *("multinomial_counts", "WeightTable"),
    *("categorical", "choice", "permutation"),
    *("remainder", "mod", "fmod", "floor_divide", "divmod"),
    *("digamma", "trigamma", "polygamma", "gammaln_diff", "digamma_diff"),
]


def test_all_lists_exactly_the_public_names():
    assert sorted(jaxfix.__all__) == sorted([*FUNCTIONS, "EXPORT_CHECKS"])
    names = {name for name in vars(jaxfix) if not name.startswith("_")}
    assert names - {"stats", "numpyro"} == set(jaxfix.__all__)
    assert jaxfix.mod is jaxfix.remainder


def test_the_package_is_marked_as_typed():
    assert Path(jaxfix.__file__).with_name("py.typed").exists()


@pytest.mark.parametrize("name", [*FUNCTIONS, "stats"])
def test_docstring_examples(name, device):
    names = {"jax": jax, "jnp": jnp, "jaxfix": jaxfix}
    examples = doctest.DocTestParser().get_doctest(
        getattr(jaxfix, name).__doc__, names, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted and not failed
