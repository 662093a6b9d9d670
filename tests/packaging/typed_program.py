"""A user's program, for mypy alone. Each ignored error must be there, or mypy reports it."""

from typing import assert_type

import jax
import numpy as np
from jax import Array

import jaxfix


def right(key: Array, x: Array, wanted: bool) -> None:
    assert_type(jaxfix.sample_logits(key, x, top_k=5), Array)
    assert_type(jaxfix.sample_logits(key, x, return_logprob=False), Array)
    assert_type(jaxfix.sample_logits(key, x, return_logprob=True), tuple[Array, Array])
    assert_type(jaxfix.sample_logits(key, x, return_logprob=wanted), Array | tuple[Array, Array])
    assert_type(jaxfix.sample_logits(key, x, ties="first", method="gumbel"), Array)
    assert_type(jaxfix.filter_logits(x, top_p=0.9, ties="keep"), Array)
    assert_type(jaxfix.token_logprobs(x, 3, temperature=x), Array)
    assert_type(jaxfix.token_logprobs(x, x, among=x, return_entropy=True), tuple[Array, Array])
    assert_type(jaxfix.output_logprobs(x, x, x, softcap=30.0, mask=x), Array)
    assert_type(jaxfix.output_logprobs(x, x, x, return_entropy=True), tuple[Array, Array])
    assert_type(jaxfix.top_logprobs(x, 5), tuple[Array, Array])
    assert_type(jaxfix.verify_draft(key, x, None, x, top_k=5), tuple[Array, Array])
    assert_type(jaxfix.multinomial(np.zeros(2, np.uint32), np.ones(3), np.int64(2)), Array)
    assert_type(jaxfix.resample(key, x, method="residual"), Array)
    assert_type(jaxfix.multinomial_counts(key, 1e9, x, shape=(2,), dtype=np.int64), Array)
    table = jaxfix.WeightTable(x, log=True).set(np.arange(2), 0.0)
    assert_type(table, jaxfix.WeightTable)
    assert_type(
        (table.weights, table.sample(key, 2), table.probability(x)), tuple[Array, Array, Array]
    )
    assert_type(jaxfix.randperm(key, 5, k=2, dtype=np.int8), Array)
    assert_type(jaxfix.categorical(key, x, shape=(2,), out_sharding=jax.P("a")), Array)
    assert_type(jaxfix.choice(key, 5, (2,), p=x), Array)
    assert_type(jaxfix.permutation(key, x), Array)
    assert_type(jaxfix.remainder(x, 2), Array)
    assert_type(jaxfix.mod(x, 2), Array)
    assert_type(jaxfix.fmod(x, 2), Array)
    assert_type(jaxfix.floor_divide(x, 2), Array)
    assert_type(jaxfix.divmod(x, 2), tuple[Array, Array])
    assert_type(jaxfix.digamma(1j), Array)
    assert_type(jaxfix.trigamma(x), Array)
    assert_type(jaxfix.polygamma(2, x), Array)
    assert_type(jaxfix.gammaln_diff(x, 0.5), Array)
    assert_type(jaxfix.digamma_diff(x, h=2), Array)
    assert_type(jaxfix.EXPORT_CHECKS, tuple[jax.export.DisabledSafetyCheck, ...])


def wrong(key: Array, x: Array) -> None:
    jaxfix.resample(key, x, method="sistematic")  # type: ignore[call-overload]
    jaxfix.sample_logits(key, x, return_logprob=True).sum()  # type: ignore[attr-defined]
    jaxfix.sample_logits(key, x, method="gumble")  # type: ignore[call-overload]
    jaxfix.filter_logits(x, ties="last")  # type: ignore[arg-type]
    jaxfix.multinomial(0, x, 1)  # type: ignore[arg-type]
    jaxfix.WeightTable(x).weights = x  # type: ignore[misc]
    jaxfix.randperm(key, 2.5)  # type: ignore[arg-type]
    jaxfix.permutation(key, x, out_sharding="a")  # type: ignore[arg-type]
    jaxfix.digamma([1.0])  # type: ignore[arg-type]
