"""A call of every public function and kernel, all on the same operands, for tests to transform."""

import re

import jax
import jax.numpy as jnp
import numpy as np

from tests.helpers import assert_same_bits
from tests.records import Kind, all_records

# Each view is a dict of the calls of those records that pass its test.
_VIEWS = {
    "CALLS": lambda record: True,
    "ROW_SAMPLERS": lambda record: record.kind == Kind.ROW_SAMPLER,
    "DROP_INS": lambda record: record.kind == Kind.DROP_IN,
    "ELEMENTWISE": lambda record: record.kind == Kind.ELEMENTWISE,
    "SCORES": lambda record: record.kind == Kind.SCORE,
    "SAMPLERS": lambda record: record.kind in (Kind.ROW_SAMPLER, Kind.DROP_IN),
    "BY_ROW": lambda record: record.kind != Kind.DROP_IN,
    "CLASS_READERS": lambda record: record.reads_classes,
    "CLASS_KEEPERS": lambda record: record.keeps_classes,
    "ONLY_KEY": lambda record: record.only_key,
}


def __getattr__(view):
    """Views are made on demand, so that a file with records can import the functions below."""
    if view not in _VIEWS:
        raise AttributeError(view)
    records = (r for r in all_records() if r.kind != Kind.FORMULA and _VIEWS[view](r))
    return {name: call for record in records for name, call in record.named(record.calls).items()}


def together(calls):
    """One function for all of `calls`, so that they compile once."""
    return lambda key, x, y: {name: call(key, x, y) for name, call in calls.items()}


def finite_total(calls):
    """A loss of x and y."""

    def total(x, y):
        leaves = jax.tree.leaves(together(calls)(None, x, y))
        return sum(jnp.where(jnp.isfinite(leaf), leaf, 0).sum() for leaf in leaves)

    return total


def operands(*rows, seed=0):
    rng = np.random.default_rng(seed)
    return np.float32(rng.uniform(0.5, 4, (*rows, 12))), np.float32(rng.uniform(0.3, 1, (*rows, 1)))


def stack(results):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


def assert_same_results(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, own), other in zip(
        jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
    ):
        try:
            assert_same_bits(own, other)
        except AssertionError as error:
            error.add_note(f"in result {jax.tree_util.keystr(path)}")
            raise


def collectives(compiled):
    """All but the check's own, which reduce one uint64 each."""
    text = re.sub(r"= ([(), ]|/\*\S+\*/|u64\[\d*\](\{0\})?)+ all-reduce", "", compiled.as_text())
    pattern = r" (all-gather|all-reduce|all-to-all|collective-[a-z]+|reduce-scatter)[-a-z]*\("
    return set(re.findall(pattern, text))
