"""Tokens and their log-probabilities equal the reference, for every shape of row and setting."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import key, keys
from tests.reference import sampling
from tests.reference.streams import Stream
from tests.sampling.rows import (
    BF16,
    F16,
    F32,
    F64,
    SETTINGS,
    logit_shapes,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]


def assert_filters_equal_reference(logits, settings):
    t, k, p, m = (np.array(column)[:, None] for column in zip(*settings, strict=True))
    tokens, logprobs = map(
        np.asarray,
        jaxfix.sample_logits(
            key(), logits, temperature=t, top_k=k, top_p=p, min_p=m, return_logprob=True
        ),
    )
    for position, (i, row) in enumerate(np.ndindex(tokens.shape)):
        token = sampling.sample_logits(Stream(key(), position), logits[row], *settings[i])
        expected = token, sampling.log_probability(token, logits[row], *settings[i])
        assert (tokens[i, row], logprobs[i, row]) == expected, (settings[i], row)


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        (1, F32),
        (8, F16),
        (30, F64),
        (600, BF16),
        (4096, F32),
        (4097, F16),
        (9000, F64),
        (20001, BF16),
        (50257, F32),
    ],
)
def test_filters(classes, dtype):
    """Every shape of row under every setting, at once. The log-probability pins the kept set."""
    assert_filters_equal_reference(logit_shapes(classes, dtype), SETTINGS)


@pytest.mark.parametrize(("classes", "dtype"), [(2**17, F32), (2**18, BF16), (2**21 + 7, F32)])
def test_filters_on_long_rows(classes, dtype):
    assert_filters_equal_reference(logit_shapes(classes, dtype)[:1], SETTINGS[1:4])


def assert_tokens_equal_reference(classes, dtype, **settings):
    """Each setting is a list, and the call is given no other: that decides a GPU's route."""
    logits = logit_shapes(classes, dtype)[: 2 if classes > 10**5 else None]
    columns = {name: np.array(values)[:, None] for name, values in settings.items()}
    tokens = np.asarray(jaxfix.sample_logits(key(), logits, **columns))
    for position, (i, row) in enumerate(np.ndindex(tokens.shape)):
        own = {name: column[i, 0] for name, column in columns.items()}
        assert tokens[i, row] == sampling.sample_logits(Stream(key(), position), logits[row], **own)


@pytest.mark.parametrize(
    ("classes", "dtype"), [(4097, F32), (9000, F64), (50257, BF16), (2**19 + 1, F32)]
)
def test_top_p_trials(classes, dtype):
    """With no top-k and no log-probability, a GPU finds the floor only if every trial fails."""
    assert_tokens_equal_reference(
        classes, dtype, top_p=[0.9, 0.3, 1, 0.99], min_p=[0, 0, 0.1, 0.02]
    )


@pytest.mark.parametrize(
    ("classes", "dtype"), [(4096, F16), (4097, F32), (9000, F64), (50257, BF16), (2**19 + 1, F32)]
)
def test_min_p_alone(classes, dtype):
    assert_tokens_equal_reference(
        classes, dtype, temperature=[1, 0.5, 0, 2], min_p=[0.05, 0, 0.5, 1]
    )


@pytest.mark.parametrize("classes", [5000, 50257])
def test_a_constant_top_k_under_jit(classes):
    logits = logit_shapes(classes, F32)
    tokens = np.asarray(
        jax.jit(lambda x: jaxfix.sample_logits(key(), x, top_k=50, top_p=0.9))(logits)
    )
    for row, own in enumerate(logits):
        assert tokens[row] == sampling.sample_logits(Stream(key(), row), own, 1, 50, 0.9)


@pytest.mark.parametrize(
    "settings",
    [
        {"top_p": 0.3},
        {"top_k": 50, "temperature": 0.7},
        {"min_p": 0.05},
        {"temperature": 0.0},
        {"temperature": 3.0},
    ],
    ids=str,
)
@pytest.mark.parametrize(("rows", "classes", "count"), [(10, 5000, 250), (1, 2**19 + 1, 3000)])
def test_many_keys_share_a_filtered_row(rows, classes, count, settings):
    """A key's token does not depend on the others, so any route must agree with the single draw."""
    logits, batch = logit_shapes(classes, F32)[:rows], keys(count)
    sample = jax.jit(lambda k, x: jaxfix.sample_logits(k, x, **settings, return_logprob=True))
    tokens, logprobs = map(np.asarray, sample(batch[:, None], logits))
    for i in np.linspace(0, count - 1, 20).astype(int):
        assert_array_equal((tokens[i], logprobs[i]), sample(batch[i], logits))
    for row, own in enumerate(logits):
        assert tokens[-1, row] == sampling.sample_logits(Stream(batch[-1], row), own, **settings)
