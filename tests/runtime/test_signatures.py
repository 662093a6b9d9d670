"""Exported programs call the FFI targets by name, so no target's signature may ever change.

tests/data/signatures.txt has a line for each call below, as lowered for CUDA. An array is written
as its element type and the size of its last axis. The last results are the workspaces.
"""

import re

import jax
import numpy as np
import pytest

import jaxfix
from jaxfix._backend import TARGETS, host
from jaxfix._common.keys import seed_operands
from jaxfix._sampling.resample import _RESAMPLE
from tests.helpers import DATA, key

PINNED = (DATA / "signatures.txt").read_text().splitlines()


def residual_by_the_general_target(key, x):
    """Only stored programs make this call."""
    options = {"draws": 22, "dtype": np.dtype(np.int32), "log": False, "method": 3}
    return _RESAMPLE(**seed_operands("resample", key, x.shape[:-1]), weights=x, **options)


def every_target(key, x, k, p):
    """Rows are long enough that every workspace has a size."""
    table, indices = jaxfix.WeightTable(x), np.arange(2000)
    return [
        jaxfix.multinomial_counts(key, k, x),
        table.sample(key, 20),
        table.set(indices, p[0]),
        table.probability(indices),
        jaxfix.multinomial(key, x, 3000, True),
        jaxfix.multinomial(key, x, 20),
        jaxfix.categorical(key, x),
        jaxfix.categorical(key, x, shape=(20, len(x)), replace=False),
        jaxfix.sample_logits(key, x),
        jaxfix.sample_logits(key, x, top_k=k),
        jaxfix.sample_logits(key, x, top_p=p),
        jaxfix.sample_logits(key, x, min_p=p),
        jaxfix.sample_logits(key, x, top_k=50, top_p=p, min_p=p, return_logprob=True),
        jaxfix.sample_logits(key, x, top_k=k, top_p=p, ties="first"),
        jaxfix.sample_logits(key, x, top_k=k, method="gumbel"),
        jaxfix.filter_logits(x, top_p=p),
        jaxfix.token_logprobs(x, k, min_p=p),
        jaxfix.top_logprobs(x, 20),
        jaxfix.verify_draft(key, k[1:], x[1:], x, top_k=50),
        jaxfix.verify_draft(key, k[1:], None, x),
        jaxfix.resample(key, x, 20, log=True),
        jaxfix.resample(key, x, 21, method="stratified"),
        jaxfix.resample(key, x, 22, method="residual"),
        residual_by_the_general_target(key, x),
        jaxfix.resample(key, x, 23, method="multinomial"),
        jaxfix.randperm(key, 5000),
        jaxfix.permutation(key, x[0]),
        jaxfix.randperm(key, 10**9, k=5000),
        jaxfix.choice(key, 5000, (20,)),
        jaxfix.remainder(x, p[0]),
        jax.jvp(lambda y: jaxfix.fmod(x, y), [p[0]], [p[0]]),
        jaxfix.floor_divide(x, p[0]),
        jaxfix.divmod(x, p[0]),
        jaxfix.digamma(x),
        jaxfix.trigamma(x),
        jaxfix.polygamma(3, x),
    ]


def arrays(types):
    return ", ".join(f"{dtype}[{size}]" for size, dtype in re.findall(r"(\d+)x([a-z]\w+)>", types))


def lowered_signatures():
    operands = key(), np.ones((3, 5000), np.float32), np.ones(3, np.int32), np.ones(3, np.float32)
    export = jax.export.export(
        jax.jit(every_target), platforms=["cuda"], disabled_checks=jaxfix.EXPORT_CHECKS
    )
    calls = re.findall(
        r"custom_call @(jaxfix_\w+)(.*) : (.*) -> (.*)", export(*operands).mlir_module()
    )
    for target, options, taken, given in calls:
        attributes = "".join(re.findall(r"backend_config = \{(.*?)\}", options))
        yield f"{target}({arrays(taken)}) {{{attributes}}} -> {arrays(given)}"


@pytest.mark.skipif(host.rigged, reason="the rigged build has other workspaces")
def test_calls_are_lowered_as_pinned():
    assert sorted(set(lowered_signatures())) == sorted(PINNED)


def test_every_target_is_pinned():
    """After adding a target, call it in `every_target` and add its line to the file."""
    assert {line.partition("(")[0] for line in PINNED} == set(TARGETS)
