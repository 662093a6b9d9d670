"""The tables' own tests, on a platform with no kernels, and tables that the kernels saved."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from jaxfix import WeightTable
from jaxfix._backend import Method
from jaxfix._plain import table as plain_table
from jaxfix._table.kernels import LEAVES
from tests.helpers import key, random_rows
from tests.plain.exports import borrow
from tests.reference import table as reference
from tests.table import (
    test_table_arguments,
    test_table_kernels,
    test_table_updates,
)

pytestmark = pytest.mark.usefixtures("device")

STALE_SUMS = 12


def assert_equals_reference(table):
    """For logits, but for the rounding of `exp`, and for subnormals, which count as 0."""
    weights, *sums = map(np.asarray, jax.tree.leaves(table))
    for row, values in enumerate(weights):
        if table.log and values.dtype != np.float16:  # Those widen to normal numbers.
            values = np.where(
                abs(values) < jnp.finfo(values.dtype).tiny, np.zeros_like(values), values
            )
        for own, expected in zip(sums, reference.sums(values, table.log), strict=True):
            if table.log and own is not sums[-1]:
                assert_allclose(own[row].view("<u8"), expected.view("<u8"), 2.0**-17, 2**11)
            else:
                assert_array_equal(own[row], expected, f"row {row}", strict=True)


@pytest.fixture(autouse=True)
def other_rounding(monkeypatch):
    monkeypatch.setattr(test_table_kernels, "assert_equals_reference", assert_equals_reference)
    flushed = lambda *pair, rtol, atol=0: assert_allclose(*pair, rtol, 2.0**-125)  # noqa: E731
    monkeypatch.setattr(test_table_kernels, "assert_allclose", flushed)


borrow(globals(), test_table_kernels, quick=[])
borrow(globals(), test_table_arguments, quick=[], without=["bad_arguments"])
borrow(
    globals(),
    test_table_updates,
    quick=[],
    without=[
        "no_step_of_a_scan_copies_or_reads_the_table",
        "a_scan_on_a_mesh",
        "where_a_mesh_allows_a_set_in_place",
    ],
)


@functools.partial(jax.jit, static_argnames=("log", "method"))
def sample(leaves, log, method=Method.INDEPENDENT.value):
    seed = jax.random.key_data(key()), np.uint32([])
    named = dict(zip(LEAVES, leaves, strict=True))
    return plain_table.sample(
        *seed, **named, draws=300, reports=300, dtype=np.int32, log=log, method=method
    )


@pytest.mark.parametrize("log", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_sums_that_disagree_with_the_weights_are_a_fault(log):
    weights = random_rows(0, (1500,), log=log)
    _, *sums = jax.tree.leaves(WeightTable(weights, log=log))
    for leaves in [
        (2 * weights, *sums),
        (np.roll(weights, 1), *sums),
        (np.full_like(weights, -np.inf if log else 0), *sums),
        (weights, *reference.sums(abs(weights).clip(max=9), not log)),
        (weights, *(0 * leaf for leaf in sums)),
    ]:
        draws, fault = sample(leaves, log)
        assert fault.any()
        assert_array_equal(fault, np.where(draws == -1, STALE_SUMS, 0))

    draws, fault = sample((weights, *sums), log)
    assert not fault.any() and (weights[draws] > (-np.inf if log else 0)).all()
    from_kernels, fault = sample((weights, *reference.sums(weights, log)), log)
    assert fault.max() == (STALE_SUMS if log else 0)
    assert log or (from_kernels == draws).all()


@pytest.mark.exhaustive
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("method", [Method.STRATIFIED, Method.SYSTEMATIC], ids=str)
def test_strata_are_those_of_resample(method, log):
    weights = random_rows(0, (5000,), log=log)
    draws, _ = sample(jax.tree.leaves(WeightTable(weights, log=log)), log, method.value)
    expected = jaxfix.resample(key(), weights, 300, method=method.name.lower(), log=log)
    assert_array_equal(draws, expected)
