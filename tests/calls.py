"""A call of every public function and kernel, all on the same operands, for tests to transform."""

import re

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from tests.helpers import assert_same_bits


def positions(x):
    return jnp.stack([x, x * x], axis=-2)


def first_classes(x, y):
    """Tokens for the rows of x and y."""
    return np.arange(2, dtype=np.int32).reshape(*[1] * (max(x.ndim, y.ndim) - 1), 2)


def through_a_table(key, x, y, indices):
    table = jaxfix.WeightTable(x).set(indices, y)
    draws = table.sample(key, 5)
    return draws, table.probability(draws)


# Each takes a key, positive x of shape [..., 12], and y from 0 to 1 of shape [..., 1].
# With a key per row, these treat each row alone.
ROW_SAMPLERS = {
    "multinomial": lambda key, x, y: jaxfix.multinomial(key, x, 5, True),
    "multinomial distinct": lambda key, x, y: jaxfix.multinomial(key, x, 5),
    "multinomial_counts": lambda key, x, y: jaxfix.multinomial_counts(
        key, jnp.ceil(y[..., 0] * 1024), x
    ),
    "WeightTable": lambda key, x, y: through_a_table(key, x, y, jnp.int32(y * 16)),
    "sample_logits": lambda key, x, y: jaxfix.sample_logits(
        key, x, temperature=2.0, top_k=9, top_p=y[..., 0], min_p=0.01, return_logprob=True
    ),
    "sample_logits plain": lambda key, x, y: jaxfix.sample_logits(key, x),
    "sample_logits first": lambda key, x, y: jaxfix.sample_logits(key, x, top_k=3, ties="first"),
    "sample_logits gumbel": lambda key, x, y: jaxfix.sample_logits(
        key, x, top_p=y[..., 0], method="gumbel", return_logprob=True
    ),
    "verify_draft": lambda key, x, y: jaxfix.verify_draft(
        key, jnp.int32(y * 3), positions(x)[..., 1:, :], positions(x), top_p=y[..., 0]
    ),
    "resample": lambda key, x, y: jaxfix.resample(key, x),
    "resample residual": lambda key, x, y: jaxfix.resample(key, x, 7, method="residual", log=True),
    "randperm": lambda key, x, y: jaxfix.randperm(key, 9),
    "randperm partial": lambda key, x, y: jaxfix.randperm(key, 1000, k=3),
}
# These take one key.
DROP_INS = {
    "categorical": lambda key, x, y: jaxfix.categorical(key, x),
    "categorical distinct": lambda key, x, y: jaxfix.categorical(
        key, x, shape=(3, *x.shape[:-1]), replace=False
    ),
    "choice": lambda key, x, y: jaxfix.choice(key, x, (5,), axis=-1),
    "choice distinct": lambda key, x, y: jaxfix.choice(key, x, (5,), False, axis=-1),
    "choice weighted": lambda key, x, y: jaxfix.choice(key, x, (5,), p=np.arange(12), axis=-1),
    "permutation": lambda key, x, y: jaxfix.permutation(key, x, -1),
    "permutation independent": lambda key, x, y: jaxfix.permutation(key, x, -1, True),
}
ELEMENTWISE = {
    "remainder": lambda key, x, y: jaxfix.remainder(x, y),
    "mod": lambda key, x, y: jaxfix.mod(x, 0.3),
    "fmod": lambda key, x, y: jaxfix.fmod(-7, x),
    "floor_divide": lambda key, x, y: jaxfix.floor_divide(x, y),
    "divmod": lambda key, x, y: jaxfix.divmod(x, y),
    "divmod fused": lambda key, x, y: jaxfix.divmod(x, y, fuse=True),
    "mod fused": lambda key, x, y: jaxfix.mod(
        (x * x).astype(np.int8), (-y - y - y).astype(np.int8), fuse=True
    ),
    "digamma": lambda key, x, y: jaxfix.digamma(x),
    "trigamma": lambda key, x, y: jaxfix.trigamma(x),
    "polygamma": lambda key, x, y: jaxfix.polygamma(3, x),
    "polygamma orders": lambda key, x, y: jaxfix.polygamma(jnp.int32(y * 4), x),
}
SCORES = {
    "filter_logits": lambda key, x, y: jaxfix.filter_logits(x, top_p=y[..., 0], ties="first"),
    "token_logprobs": lambda key, x, y: jaxfix.token_logprobs(
        x, first_classes(x, y), temperature=y[..., 0], top_k=9
    ),
    "top_logprobs": lambda key, x, y: jaxfix.top_logprobs(x, 2, temperature=y[..., 0]),
}
SAMPLERS = ROW_SAMPLERS | DROP_INS
BY_ROW = ROW_SAMPLERS | ELEMENTWISE | SCORES
CALLS = SAMPLERS | ELEMENTWISE | SCORES
# These read the last axis of x as a row of classes.
CLASS_READERS = SCORES | {
    name: call for name, call in SAMPLERS.items() if not re.match("randperm|choice|permu", name)
}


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
    pattern = r" (all-gather|all-reduce|all-to-all|collective-[a-z]+|reduce-scatter)[-a-z]*\("
    return set(re.findall(pattern, compiled.as_text()))
