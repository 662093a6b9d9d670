"""The public names, and the examples in their docstrings."""

import doctest
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import jaxfix
from tests.calls import operands
from tests.helpers import key
from tests.records import all_records

FUNCTIONS = [name for name in jaxfix.__all__ if callable(getattr(jaxfix, name))]


def test_every_public_function_has_one_record():
    """Without one it would be in no shared test. See tests/records.py."""
    assert sorted(record.name for record in all_records()) == sorted(FUNCTIONS)


def test_a_record_calls_its_own_function(monkeypatch):
    for record in all_records():
        assert record.calls, record.name
        for variant, call in record.calls.items():
            with monkeypatch.context() as patch, pytest.raises(AttributeError, match=record.name):
                patch.delattr(jaxfix, record.name)
                jax.eval_shape(call, key(), *operands(3))
                pytest.fail(f"the variant {variant!r} does not call {record.name}")


def test_nothing_else_is_public():
    public = {name for name in vars(jaxfix) if not name.startswith("_")}
    assert public - {"numpyro"} == {*jaxfix.__all__, "stats"}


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
