"""Every public function on meshes of four CPU devices: the same values, and no collective."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import NamedSharding, P
from jax.sharding import AxisType

import jaxfix
from tests.calls import (
    BY_ROW,
    CALLS,
    DROP_INS,
    ONLY_KEY,
    SCORES,
    assert_same_results,
    collectives,
    finite_total,
    operands,
    together,
)
from tests.helpers import key, keys, raises

AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
both_kinds = pytest.mark.parametrize("kind", [AUTO, EXPLICIT], ids=["automatic", "explicit"])

everything = jax.jit(together(CALLS))
by_row = jax.jit(together(BY_ROW))
mapped = jax.jit(jax.vmap(together(CALLS)))


def line(kind):
    return jax.make_mesh((4,), ("a",), (kind,), devices=jax.devices("cpu"))


def square(*kinds):
    return jax.make_mesh((2, 2), ("a", "b"), kinds, devices=jax.devices("cpu"))


def place(mesh, args, specs):
    return [jax.device_put(x, NamedSharding(mesh, s)) for x, s in zip(args, specs, strict=True)]


def assert_shards(function, mesh, args, specs, *, allowed=frozenset(), unsharded=None):
    expected = (unsharded or function)(*args)
    with jax.set_mesh(mesh):
        placed = place(mesh, args, specs)
        compiled = jax.jit(function).lower(*placed).compile()
        results = compiled(*placed)
    assert_same_results(results, expected)
    assert allowed is None or collectives(compiled) <= allowed
    return results


@both_kinds
def test_rows_under_one_key(kind):
    results = assert_shards(everything, line(kind), (key(), *operands(8)), (P(), P("a"), P("a")))
    for name, result in results.items():
        assert name in ONLY_KEY or not jax.tree.leaves(result)[0].is_fully_replicated, name


@both_kinds
def test_a_key_per_row(kind):
    assert_shards(by_row, line(kind), (keys(8), *operands(8)), [P("a")] * 3)


@both_kinds
def test_vmap(kind):
    assert_shards(mapped, line(kind), (keys(8), *operands(8)), [P("a")] * 3)


@both_kinds
def test_many_keys_under_vmap_share_their_operands(kind):
    function = jax.jit(jax.vmap(together(CALLS), (0, None, None)))
    assert_shards(function, line(kind), (keys(8), *operands(3)), (P("a"), P(), P()))


@both_kinds
@pytest.mark.parametrize(
    "rows", [(8, 1, 1), (1, 8, 1), (1, 1, 8), (2000, 1, 2000), (1, 2000, 1)], ids=str
)
def test_operands_of_one_row_are_broadcast(kind, rows):
    """XLA would pad such an operand with zeros on every shard but the first."""
    args = keys(rows[0]), operands(rows[1])[0], operands(rows[2])[1]
    assert_shards(by_row, line(kind), args, [P("a") if n > 1 else P() for n in rows])


@both_kinds
@pytest.mark.parametrize("specs", [(P(), P(), P("a")), (P(), P("a"), P())], ids=["y", "x"])
def test_replicated_operands_beside_a_sharded_one(kind, specs):
    """XLA would follow the first operand, and gather the sharded one."""
    assert_shards(by_row, line(kind), (keys(8), *operands(8)), specs)


@pytest.mark.parametrize("kinds", [(AUTO, AUTO), (EXPLICIT, EXPLICIT), (EXPLICIT, AUTO)], ids=str)
@pytest.mark.parametrize(
    ("shapes", "specs"),
    [
        ([(), (4, 6), (4, 6)], [P(), P("a", "b"), P("a", "b")]),
        ([(4, 1), (1, 6), (4, 1)], [P("a"), P(None, "b"), P("a")]),
        ([(3,), (8, 3), (1, 1)], [P(), P(("a", "b")), P()]),
    ],
    ids=["both", "crossed", "joined"],
)
def test_a_mesh_of_two_axes(kinds, shapes, specs):
    args = keys(shapes[0]), operands(*shapes[1])[0], operands(*shapes[2])[1]
    assert_shards(by_row, square(*kinds), args, specs)


@pytest.mark.parametrize("rows", [2, 3, 5, 7])
def test_uneven_shards(rows):
    """The kernels see padding there, which must neither raise nor leak."""
    mesh = line(AUTO)

    def run(single, batch, x, y):
        one = jaxfix.multinomial(batch, x[:1], 3, check=True), jaxfix.remainder(x, y[:1])
        return together(CALLS)(single, x, y), one

    def sharded(single, *args):
        return run(single, *jax.lax.with_sharding_constraint(args, P("a")))

    args = key(), keys(rows), *operands(rows)
    assert_shards(sharded, mesh, args, [P()] * 4, allowed=None, unsharded=jax.jit(run))


def test_shardings_of_operands_alone_with_no_mesh_set():
    args = key(), *operands(8)
    for kind in (AUTO, EXPLICIT):
        placed = place(line(kind), args, (P(), P("a"), P("a")))
        assert_same_results(everything(*placed), everything(*args))


@both_kinds
def test_eager_calls(kind):
    args = key(), *operands(8)
    with jax.set_mesh(mesh := line(kind)):
        results = together(CALLS)(*place(mesh, args, (P(), P("a"), P("a"))))
    assert_same_results(results, everything(*args))


@both_kinds
@pytest.mark.parametrize("function", [by_row, mapped], ids=["rows", "vmap"])
def test_shard_map(kind, function):
    manual = jax.shard_map(function, in_specs=P("a"), out_specs=P("a"))
    assert_shards(manual, line(kind), (keys(8), *operands(8)), [P("a")] * 3, unsharded=function)


@both_kinds
def test_shard_map_over_one_axis_of_two(kind):
    """With explicit axes, JAX 0.10 gathers the other one whatever the function."""
    manual = jax.shard_map(in_specs=P("a"), out_specs=P("a"), axis_names={"a"})
    args = keys((4, 6)), operands(4, 1)[0], operands(4, 6)[1]
    specs = P("a", "b"), P("a"), P("a", "b")
    with jax.set_mesh(mesh := square(kind, kind)):
        plain = jax.jit(manual(jnp.add)).lower(*place(mesh, args, specs)[1:]).compile()
    assert_shards(manual(by_row), mesh, args, specs, allowed=collectives(plain), unsharded=by_row)


def test_shard_map_with_replicated_operands():
    function = jax.jit(jax.vmap(together(CALLS), (0, None, None)))
    specs = P("a"), P(), P()
    manual = jax.shard_map(function, in_specs=specs, out_specs=P("a"))
    assert_shards(manual, line(EXPLICIT), (keys(8), *operands(3)), specs, unsharded=function)


@both_kinds
def test_more_axes_than_a_sharding_rule_has_letters(kind):
    function = jax.jit(BY_ROW["sample_logits"])
    assert_shards(function, line(kind), (keys((4, *[1, 2] * 4)), *operands(2)), (P("a"), P(), P()))


@pytest.mark.parametrize("name", [name for name in CALLS if name not in ONLY_KEY])
def test_shard_map_knows_that_a_result_varies(name):
    manual = jax.shard_map(CALLS[name], mesh=line(AUTO), in_specs=(P(), P("a"), P()), out_specs=P())
    with pytest.raises(ValueError, match="out_specs"):
        jax.eval_shape(manual, key(), operands(8)[0], operands(1)[1])


def test_gathers_along_an_explicitly_sharded_axis():
    gathers = {name: call for name, call in DROP_INS.items() if "categorical" not in name}
    args, specs = (key(), *operands(4)), (P(), P(None, "a"), P())
    assert_shards(jax.jit(together(gathers)), line(EXPLICIT), args, specs, allowed=None)


def test_operands_sharded_differently_are_refused():
    with jax.set_mesh(mesh := square(EXPLICIT, EXPLICIT)):
        x, y = place(mesh, operands(4), (P("a"), P("b")))
        with pytest.raises(Exception, match="shard"):
            jaxfix.remainder(x, y)


@both_kinds
@pytest.mark.parametrize("manual", [False, True])
def test_only_the_gradient_of_a_broadcast_operand_is_reduced(kind, manual):
    def rest(x, y):
        return jaxfix.remainder(x, y) + jaxfix.fmod(x, y)

    def gradient(x, y, function=rest):
        return jax.grad(lambda x, y: function(x, y).sum(), (0, 1))(x, y)

    split = jax.shard_map(rest, in_specs=(P("a"), P()), out_specs=P("a")) if manual else rest
    assert_shards(
        functools.partial(gradient, function=split),
        line(kind),
        (operands(8)[0], operands(1)[1]),
        (P("a"), P()),
        allowed={"all-reduce"},
        unsharded=jax.jit(gradient),
    )


@both_kinds
def test_other_gradients_need_no_collective(kind):
    def total(x, y):
        return jaxfix.digamma(jaxfix.permutation(key(), jaxfix.remainder(x, y), 1, True)).sum()

    assert_shards(jax.jit(jax.grad(total)), line(kind), operands(8), [P("a")] * 2)


@both_kinds
@pytest.mark.parametrize("manual", [False, True])
def test_gradients_of_scores_need_no_collective(kind, manual):
    def many(key, x, y):
        return jaxfix.token_logprobs(x, np.arange(40)[None] % 12)

    gradient = jax.grad(finite_total(SCORES | {"many": many}), (0, 1))
    split = jax.shard_map(gradient, in_specs=P("a"), out_specs=P("a")) if manual else gradient
    with jax.set_mesh(mesh := line(kind)):
        args = place(mesh, operands(8), [P("a")] * 2)
        compiled = jax.jit(split).lower(*args).compile()
        results = compiled(*args)
    assert not collectives(compiled)
    for own, other in zip(results, jax.jit(gradient)(*operands(8)), strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-5, atol=1e-4)


@both_kinds
def test_check_needs_only_a_reduction_and_names_the_row(kind):
    draw = jax.jit(lambda key, x: jaxfix.multinomial(key, x, 2, check=True))
    x, specs = operands(8)[0], (P(), P("a"))
    assert_shards(draw, line(kind), (key(), x), specs)
    x[5] = 0
    with jax.set_mesh(mesh := line(kind)):
        args = place(mesh, (key(), x), specs)
        unchecked = jax.jit(lambda key, x: jaxfix.multinomial(key, x, 2, check=False))
        assert " all-" not in unchecked.lower(*args).compile().as_text()
        with pytest.raises(ValueError, match="row 5 has no mass"):
            jaxfix.multinomial(*args, 2)
        with raises("row 5 has no mass"):
            jax.block_until_ready(draw(*args))


@pytest.mark.parametrize("wrap", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_check_under_shard_map(wrap):
    @wrap
    @jax.shard_map(mesh=line(AUTO), in_specs=P("a"), out_specs=P("a"))
    def draw(batch, x):
        return jaxfix.multinomial(batch, x, 2, check=True)

    x = operands(8)[0]
    assert_same_results(draw(keys(8), x), jaxfix.multinomial(keys(8), x, 2))
    x[5] = 0
    with raises(r"row 5 has no mass.* row 1 of shard 2"):
        jax.block_until_ready(draw(keys(8), x))


@both_kinds
def test_check_under_shard_map_over_one_axis_of_two(kind):
    @jax.jit
    @jax.shard_map(in_specs=P("a"), out_specs=P("a"), axis_names={"a"})
    def draw(batch, x):
        return jaxfix.multinomial(batch, x, 2, check=True)

    args = keys(8), operands(8)[0]
    expected = jaxfix.multinomial(*args, 2)
    with jax.set_mesh(mesh := square(kind, kind)):
        assert_same_results(draw(*place(mesh, args, [P("a")] * 2)), expected)
        args[1][5] = 0
        with raises("row 5 has no mass"):
            draw(*place(mesh, args, [P("a")] * 2)).block_until_ready()


@both_kinds
def test_an_operand_over_many_groups_of_axes(kind):
    args = operands(4, *(1, 2) * 6)[0], operands(1, *(2, 1) * 6)[1]
    assert_shards(jax.jit(jaxfix.remainder), line(kind), args, (P("a"), P()))


@pytest.mark.parametrize(
    ("call", "spec"),
    [
        (lambda lib, x, **kw: lib.categorical(key(), x, **kw), P("a")),
        (lambda lib, x, **kw: lib.categorical(key(), x, shape=(4, 8), **kw), P("a", None)),
        (lambda lib, x, **kw: lib.permutation(key(), 8, **kw), P("a")),
        (lambda lib, x, **kw: lib.permutation(key(), x, 1, True, **kw), P("a", None)),
    ],
)
def test_out_sharding(call, spec):
    x = operands(8)[0]
    expected = call(jaxfix, x)
    with jax.set_mesh(line(EXPLICIT)):
        result = call(jaxfix, jnp.asarray(x), out_sharding=spec)
    assert jax.typeof(result).sharding.spec == spec
    assert_same_results(result, expected)


def test_no_draws_from_sharded_rows_keep_their_sharding():
    with jax.set_mesh(mesh := line(EXPLICIT)):
        batch, x = place(mesh, (keys(8), np.ones((8, 3))), [P("a")] * 2)
        for result in (jaxfix.multinomial(key(), x, 0), jaxfix.randperm(batch, 0)):
            assert jax.typeof(result).sharding.spec == P("a", None)
