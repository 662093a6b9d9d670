"""After any updates a table equals a fresh one, and in a loop they are made in place."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax import P, lax
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix import WeightTable
from tests.calls import assert_same_results, collectives, stack
from tests.helpers import FLOATS, key, keys, random_rows
from tests.transformations.test_sharding import AUTO, EXPLICIT, assert_shards, place, square

pytestmark = pytest.mark.usefixtures("device")

CLASSES, UPDATES = 2600, 4
CALLERS = "while", "call", "custom-call"

INDICES = st.sampled_from([-1, 0, 1, 511, 512, CLASSES - 1, CLASSES]) | st.integers(0, CLASSES)
VALUES = st.sampled_from([0.0, -0.0, 1.0, 6e4, 3e38, 1e308, 1e-45, np.inf, -np.inf, np.nan, -1.0])
STEPS = st.lists(st.tuples(INDICES, VALUES | st.floats(0)), min_size=UPDATES, max_size=UPDATES)


@pytest.mark.kernels
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@settings(max_examples=25)
@given(steps=st.lists(STEPS, max_size=6), empty=st.booleans())
@example(steps=[[(7, value)] * UPDATES for value in (1e308, 6e4, np.nan, 1.0, 0.0)], empty=True)
def test_any_sequence_of_updates_gives_a_fresh_table(dtype, log, steps, empty):
    """The last steps undo the others, so rows that went bad recover."""
    start = random_rows(0, (CLASSES,), dtype, log)
    if empty:
        start[:] = -np.inf if log else 0
    undoing = [[(i, float(start[i % CLASSES])) for i, _ in step] for step in steps]
    with jax.enable_x64(True), np.errstate(over="ignore"):
        weights, table = start.copy(), WeightTable(start, log=log)
        for step in steps + undoing:
            table = table.set(*map(np.array, zip(*step, strict=True)))
            for index, value in step:
                if 0 <= index < CLASSES:
                    weights[index] = value
            assert_same_results(table, WeightTable(weights, log=log))
        assert_same_results(table, WeightTable(start, log=log))


def test_a_weight_set_to_zero_is_never_drawn():
    """A sum tree that is updated by differences fails this."""
    table, heavy = WeightTable(jnp.zeros(10**4).at[-1].set(1e-30)), np.arange(0, 9000, 7)
    for value in (0.1, 1e30, 0.3, 0.0):
        table = table.set(heavy, value)
    assert_array_equal(table.sample(key(), 10**4), 9999)


def replay(table, key):
    """A step of prioritised replay."""
    drawn = table.sample(key, 64)
    odds = table.probability(drawn)
    return table.set(drawn, jnp.where(odds > 1 / table.weights.shape[-1], 0.5, 2.0)), drawn


def insert_and_draw(table, key):
    table = table.set(jaxfix.randperm(key, table.weights.shape[-1], k=64), 3.0)
    return table, table.sample(key, 64)


def only_draw(table, key):
    return table, table.sample(key, 64)


def in_scan(step):
    return lambda table, batch: lax.scan(step, table, batch)


def test_a_scan_equals_a_loop_and_leaves_its_operand_alone():
    weights = random_rows(0, (2, 3000))
    table = start = WeightTable(weights)
    final, draws = jax.jit(in_scan(replay))(start, keys(5))
    for step, drawn in zip(keys(5), draws, strict=True):
        assert_array_equal(drawn, jaxfix.multinomial(step, table.weights, 64, True))
        table = replay(table, step)[0]
    assert_same_results((final, start), (table, WeightTable(weights)))


@pytest.mark.parametrize("step", [replay, insert_and_draw, only_draw])
@pytest.mark.parametrize("shape", [(10**6,), (10**7,), (3, 10**6)], ids=str)
def test_no_step_of_a_scan_copies_or_reads_the_table(step, shape):
    """Only jaxfix's own calls may give an array of that size, and nothing else may take one."""
    table = jax.eval_shape(WeightTable, jax.ShapeDtypeStruct(shape, np.float32))
    compiled = jax.jit(in_scan(step), donate_argnums=0).lower(table, keys(9)).compile()
    sizes = "|".join(str(leaf.shape[-1]) for leaf in jax.tree.leaves(table)[:4])
    large = rf"^.*\b(?:f32|u32)\[(?:\d+,)*(?:{sizes})\].*? ([a-z-]+)\("
    found = set(re.findall(large, compiled.as_text(), re.MULTILINE))
    assert "parameter" in found
    assert found <= {"parameter", "tuple", "get-tuple-element", "bitcast", *CALLERS}
    assert not re.search(
        rf"^%?(fused|wrapped)\S* \(.*\b({sizes})\]", compiled.as_text(), re.MULTILINE
    )
    assert "jaxfix_table_build" not in compiled.as_text()
    assert compiled.memory_analysis().temp_size_in_bytes < 10**5


def test_a_donated_table_is_updated_where_it_lies():
    weights = jnp.asarray(random_rows(0, (3000,)))
    table = WeightTable(weights)
    addresses = [leaf.unsafe_buffer_pointer() for leaf in jax.tree.leaves(table)]
    updated = jax.jit(WeightTable.set, donate_argnums=0)(table, np.array([5]), 9.0)
    assert [leaf.unsafe_buffer_pointer() for leaf in jax.tree.leaves(updated)] == addresses
    assert table.weights.is_deleted()
    assert_same_results(updated, WeightTable(weights.at[5].set(9)))


def test_values_that_are_the_table_s_own_weights_are_read_before_it_changes():
    def reverse(table, _=None):
        return table.set(jnp.arange(3000)[::-1], table.weights), None

    weights = random_rows(0, (3000,))
    expected = WeightTable(weights[::-1])
    assert_same_results(jax.jit(reverse, donate_argnums=0)(WeightTable(weights))[0], expected)
    assert_same_results(lax.scan(reverse, WeightTable(weights), length=3)[0], expected)
    assert_same_results(jax.jit(lambda x: reverse(WeightTable(abs(x))))(weights)[0], expected)


def test_a_table_that_is_still_needed_is_not_changed():
    weights = random_rows(0, (3000,))
    results = jax.jit(lambda t: [t.set(np.array([5]), 9.0), t.set(np.array([6]), 0.0), t])
    expected = [jnp.asarray(weights).at[5].set(9), jnp.asarray(weights).at[6].set(0), weights]
    assert_same_results(results(WeightTable(weights)), [WeightTable(x) for x in expected])


@pytest.mark.parametrize(
    "axes", [(0, 0, 0), (0, None, None), (0, None, 0), (None, 0, None), (None, None, 0)]
)
def test_vmap_over_tables_and_updates(axes):
    weights, indices = random_rows(0, (3, 600)), np.arange(0, 600, 100).reshape(3, 2)
    batch = jax.vmap(WeightTable)(weights), indices, np.float32(indices + 1)

    def row(x, i):
        return jax.tree.map(lambda leaf: leaf[i], x)

    args = [x if axis == 0 else row(x, 0) for x, axis in zip(batch, axes, strict=True)]
    expected = stack(
        WeightTable.set(
            *(row(x, 0 if axis is None else i) for x, axis in zip(batch, axes, strict=True))
        )
        for i in range(3)
    )
    assert_same_results(jax.vmap(WeightTable.set, axes)(*args), expected)
    if axes != (None, None, 0):  # Values alone add no rows.
        assert_same_results(WeightTable.set(*args), expected)


@pytest.mark.parametrize("kind", [AUTO, EXPLICIT], ids=["automatic", "explicit"])
@pytest.mark.parametrize("spec", [P("a"), P("a", "b"), P(None, "b")], ids=str)
def test_a_scan_on_a_mesh(kind, spec):
    def run(weights, batch):
        return in_scan(replay)(WeightTable(weights), batch)

    allowed = set() if spec == P("a") else None
    args = random_rows(0, (4, 3000)), keys(3)
    assert_shards(jax.jit(run), square(kind, kind), args, (spec, P()), allowed=allowed)


@pytest.mark.parametrize(
    ("kind", "rows", "spec", "in_place"),
    [
        (AUTO, (), P(), True),
        (EXPLICIT, (), P(), True),
        (EXPLICIT, (4,), P("a"), True),
        (AUTO, (4,), P("a"), False),
    ],
    ids=str,
)
def test_where_a_mesh_allows_a_set_in_place(kind, rows, spec, in_place):
    """If XLA comes to keep the aliases of a call that it partitions, the manual must follow."""
    weights, mesh = random_rows(0, (*rows, 3000)), square(kind, kind)
    for indices in (np.array([5, 2999]), np.zeros(0, int)):
        expected = WeightTable(weights).set(indices, 9.0)
        (table,) = place(mesh, [WeightTable(weights)], [spec])
        with jax.set_mesh(mesh):
            update = jax.jit(WeightTable.set, donate_argnums=0)
            compiled = update.lower(table, indices, 9.0).compile()
            assert_same_results(compiled(table, indices, 9.0), expected)
        calls_a_kernel = indices.size > 0 or kind == AUTO
        assert ("output_to_operand_aliasing" in compiled.as_text()) == (in_place and calls_a_kernel)
        assert not collectives(compiled)
