"""A table's leaves are a stored format."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix import WeightTable
from jaxfix._backend import host
from tests.calls import assert_same_results
from tests.helpers import DATA, FLOATS, key, random_rows
from tests.recipes.pages import run_section

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture(scope="module")
def recipe():
    """The `save` and `load` of the manual."""
    names = run_section("tables.md", "Saving a table")
    return names["save"], names["load"]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_manual_s_way_to_save_works(dtype, log, recipe, tmp_path, x64):
    (save, load), table = recipe, WeightTable(random_rows(0, (2, 600), dtype, log), log=log)
    save(tmp_path / "table.npz", table)
    assert_same_results(load(tmp_path / "table.npz"), table)
    assert_same_results(pickle.loads(pickle.dumps(table)), table)


@pytest.mark.skipif(host.rigged, reason="the rigged build has other random words")
@pytest.mark.parametrize("name", ["bfloat16_logits", "float32_weights", "float64_weights"])
def test_a_table_saved_by_an_earlier_version(name, recipe, x64):
    """Its first row is good, and the others are bad or empty."""
    path = DATA / "tables" / f"{name}.npz"
    table = recipe[1](path)
    with np.load(path) as stored:
        assert_array_equal(table.sample(key(), 100, check=False), stored["draws"])
    assert_same_results(table, WeightTable(table.weights, log=table.log))
    updated = table.set(np.array([700]), 2.0)
    assert_same_results(updated, WeightTable(updated.weights, log=table.log))
    assert updated.sample(key(), 5).min() >= 0


@pytest.mark.parametrize("classes", [1, 512, 513, 10**6, 2**31 - 1])
def test_the_sums_take_at_most_a_byte_a_class_and_512_a_row(classes, x64):
    _, *sums = jax.tree.leaves(jax.eval_shape(WeightTable, jax.ShapeDtypeStruct((classes,), float)))
    assert {leaf.dtype for leaf in sums} == {np.dtype(np.uint32)}
    assert 4 * sum(leaf.size for leaf in sums) <= classes + 512


@pytest.mark.parametrize("log", [False, True])
def test_an_exported_program_takes_and_gives_a_table(log):
    def step(table, key):
        drawn = table.sample(key, 5)
        return table.set(drawn, 0.5), table.probability(drawn)

    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 600"), np.float32)
    exported = jax.export.export(
        jax.jit(step), platforms=["cpu", "cuda"], disabled_checks=jaxfix.EXPORT_CHECKS
    )(jax.eval_shape(lambda x: WeightTable(x, log=log), rows), key())
    table = WeightTable(random_rows(0, (3, 600), log=log), log=log)
    assert_same_results(
        jax.export.deserialize(exported.serialize()).call(table, key()), step(table, key())
    )


@pytest.mark.parametrize(
    ("leaf", "spoil", "error", "message"),
    [
        (0, lambda x: x[:, :500], ValueError, r"shape \(2, 64\) for leaf run_ends"),
        (0, lambda x: x[0, 0, ...], ValueError, "axis of classes"),
        (0, lambda x: x.astype(np.int32), TypeError, "floats for leaf weights, got int32"),
        (0, lambda x: x.astype(jnp.bfloat16).view("V2"), TypeError, r"view\(jnp.bfloat16\)"),
        (0, lambda x: x.astype(np.float64), ValueError, "only with jax_enable_x64"),
        (1, lambda x: x[:1], ValueError, "leaf run_ends"),
        (2, lambda x: x.astype(np.uint64), TypeError, "leaf tiles.* got uint64"),
        (3, lambda x: x.astype(np.float32), TypeError, "leaf tile_ends.* got float32"),
        (4, lambda x: None, TypeError, "array for leaf scale"),
    ],
)
def test_leaves_of_the_wrong_shape_or_dtype_raise(leaf, spoil, error, message):
    leaves, tree = jax.tree.flatten(WeightTable(np.ones((2, 600))))
    leaves[leaf] = spoil(np.asarray(leaves[leaf]))
    table, indices = jax.tree.unflatten(tree, leaves), np.arange(2)
    for method, args in {
        "sample": (key(), 1),
        "set": (indices, 1),
        "probability": (indices,),
    }.items():
        with pytest.raises(error, match=f"WeightTable.{method} .*{message}"):
            getattr(table, method)(*args)
