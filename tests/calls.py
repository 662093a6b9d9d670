"""A call of every public function and kernel, all on the same operands, for tests to transform."""

import re

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from tests.helpers import assert_same_bits

# Each takes a key, positive x of shape [..., 12], and y from 0 to 1 of shape [..., 1].
# With a key per row, these treat each row alone.
ROW_SAMPLERS = {
    "multinomial": lambda key, x, y: jaxfix.multinomial(key, x, 5, True),
    "multinomial distinct": lambda key, x, y: jaxfix.multinomial(key, x, 5),
    "sample_logits": lambda key, x, y: jaxfix.sample_logits(
        key, x, temperature=2.0, top_k=9, top_p=y[..., 0], min_p=0.01, return_logprob=True
    ),
    "sample_logits plain": lambda key, x, y: jaxfix.sample_logits(key, x),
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
    "digamma": lambda key, x, y: jaxfix.digamma(x),
    "trigamma": lambda key, x, y: jaxfix.trigamma(x),
    "polygamma": lambda key, x, y: jaxfix.polygamma(3, x),
    "polygamma orders": lambda key, x, y: jaxfix.polygamma(jnp.int32(y * 4), x),
}
SAMPLERS = ROW_SAMPLERS | DROP_INS
BY_ROW = ROW_SAMPLERS | ELEMENTWISE
CALLS = SAMPLERS | ELEMENTWISE
# These read the last axis of x as a row of classes.
CLASS_READERS = {
    name: call for name, call in SAMPLERS.items() if not re.match("randperm|choice|permu", name)
}


def together(calls):
    """One function for all of `calls`, so that they compile once."""
    return lambda key, x, y: {name: call(key, x, y) for name, call in calls.items()}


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
