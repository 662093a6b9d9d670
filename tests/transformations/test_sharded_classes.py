"""A class axis that is split over a mesh: the same bits as on one device, and the collectives."""

import contextlib
import math
import re

import jax
import numpy as np
import pytest
from jax import P

import jaxfix
from tests.calls import (
    CLASS_KEEPERS,
    CLASS_READERS,
    SCORES,
    assert_same_results,
    collectives,
    finite_total,
    operands,
    together,
)
from tests.helpers import key, keys, random_rows
from tests.transformations.test_sharding import (
    AUTO,
    EXPLICIT,
    assert_shards,
    everything,
    place,
    square,
)

_WEIGHED = CLASS_READERS["resample weights"]
readers = jax.jit(together({name: f for name, f in CLASS_READERS.items() if f is not _WEIGHED}))


def grid(data, tensor, kinds=(EXPLICIT, EXPLICIT)):
    devices = jax.devices("cpu")[: data * tensor]
    return jax.make_mesh((data, tensor), ("data", "tensor"), kinds, devices=devices)


def decode(key, logits):
    return jaxfix.sample_logits(key, logits, top_p=0.9, return_logprob=True)


def compile_and_check(function, mesh, args, specs):
    expected = jax.jit(function)(*args)
    with jax.set_mesh(mesh):
        placed = place(mesh, args, specs)
        compiled = jax.jit(function).lower(*placed).compile()
        assert_same_results(compiled(*placed), expected)
    return compiled


def largest_gather(compiled):
    """In elements on one device."""
    lines = re.findall(r"= (.*) all-gather[-a-z]*\(", compiled.as_text())
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(lines))
    return max((math.prod(map(int, shape.split(","))) for shape in shapes), default=0)


def assert_exchanged(compiled, classes):
    assert collectives(compiled) == {"all-to-all", "all-gather"}
    assert largest_gather(compiled) < classes


def check_a_large_vocabulary(mesh):
    """tests/processes.py also runs this, on eight devices."""
    logits = random_rows(0, (64, 32768), log=True)
    compiled = compile_and_check(decode, mesh, (key(), logits), (P(), P("data", "tensor")))
    assert_exchanged(compiled, 32768)
    # The pieces that a device sends, and those that it receives.
    assert compiled.memory_analysis().temp_size_in_bytes < 2.1 * logits.nbytes / mesh.size


def check_every_function(mesh, rows, expected):
    """tests/processes.py also runs this, on eight devices."""
    args, specs = (key(), *operands(rows)), (P(), P("data", "tensor"), P("data"))
    compiled = compile_and_check(readers, mesh, args, specs)
    assert collectives(compiled) == expected
    # This one also fetches each ancestor's weight, by an all-reduce.
    compile_and_check(_WEIGHED, mesh, args, specs)
    with jax.set_mesh(mesh):
        types = readers.trace(*place(mesh, args, specs)).out_info
    for name, results in types.items():
        for result in jax.tree.leaves(results):
            axes = ["data", "tensor"] if name in CLASS_KEEPERS else ["data"]
            assert jax.tree.leaves(tuple(result.sharding.spec)) == axes, name


def test_a_large_vocabulary():
    check_a_large_vocabulary(grid(2, 2))


@pytest.mark.parametrize(
    ("shape", "rows", "expected"),
    [((2, 2), 8, {"all-to-all", "all-gather"}), ((2, 2), 6, {"all-gather"}), ((4, 1), 8, set())],
    ids=["rows divide", "rows do not divide", "a mesh axis of size 1"],
)
def test_every_function(shape, rows, expected):
    check_every_function(grid(*shape), rows, expected)


@pytest.mark.parametrize(
    ("key_shape", "rows", "specs"),
    [
        ((8,), (8,), (P("data"), P("data", "tensor"))),
        ((8,), (8,), (P("data"), P(None, "tensor"))),
        ((), (8,), (P(), P(None, ("data", "tensor")))),
        ((), (2, 6), (P(), P("data", None, "tensor"))),
        ((), (3, 2), (P(), P(None, None, "tensor"))),
        ((4, 1), (1, 2), (P("data"), P(None, None, "tensor"))),
    ],
    ids=str,
)
def test_any_batch_axis_that_divides_takes_the_rows(key_shape, rows, specs):
    args = keys(key_shape), random_rows(1, (*rows, 256), log=True)
    assert_exchanged(compile_and_check(decode, grid(2, 2), args, specs), 256)


def test_filtered_logits_stay_split_as_they_came():
    args, specs = (random_rows(8, (8, 256), log=True),), (P("data", "tensor"),)
    compiled = compile_and_check(
        lambda x: jaxfix.filter_logits(x, top_k=9), grid(2, 2), args, specs
    )
    assert collectives(compiled) == {"all-to-all"}
    assert compiled.output_shardings.spec == specs[0]


def test_integer_logits_are_filtered():
    args = np.random.default_rng(8).integers(99, size=(8, 12), dtype=np.int32), np.arange(8)
    for specs in (P("data", "tensor"), P()), (P(), P("data")):
        compile_and_check(lambda x, k: jaxfix.filter_logits(x, top_k=k), grid(2, 2), args, specs)


def test_filtered_logits_whose_settings_take_the_axis_of_the_classes():
    args = random_rows(8, (256,), log=True), np.arange(8, dtype=np.int32)
    specs = P("tensor"), P("tensor")
    compile_and_check(lambda x, k: jaxfix.filter_logits(x, top_k=k), grid(2, 2), args, specs)


@pytest.mark.parametrize("name", [*SCORES, "many tokens"])
def test_a_gradient_is_split_as_the_logits_are(name):
    def many(key, x, y):
        return jaxfix.token_logprobs(x, np.arange(40)[None] * 6)

    gradient = jax.jit(jax.grad(finite_total({name: SCORES.get(name, many)})))
    args, specs = (
        (random_rows(9, (8, 256), log=True), operands(8)[1]),
        (P("data", "tensor"), P("data")),
    )
    with jax.set_mesh(mesh := grid(2, 2)):
        compiled = gradient.lower(*(placed := place(mesh, args, specs))).compile()
        result = compiled(*placed)
    assert result.sharding.spec == specs[0]
    assert largest_gather(compiled) < 256
    np.testing.assert_allclose(result, gradient(*args), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("logit_spec", "token_spec", "heat_spec"),
    [
        (P(None, "tensor"), P("data"), P()),
        (P(), P(), P("data")),
        (P("data"), P(None, "tensor"), P()),
    ],
    ids=str,
)
def test_gradients_of_operands_that_are_split_differently(logit_spec, token_spec, heat_spec):
    def total(x, heat, tokens):
        filtered = jaxfix.filter_logits(x, temperature=heat, top_k=12)
        return jaxfix.token_logprobs(filtered, tokens, temperature=heat).sum()

    x, y = operands(8)
    args, mesh = (x, y[:, 0], np.int32(x[:, :2])), grid(2, 2)
    gradient = jax.jit(jax.grad(total, (0, 1)))
    placed = place(mesh, args, (logit_spec, heat_spec, token_spec))
    expected = gradient(*args)
    for context in (jax.set_mesh, contextlib.nullcontext):
        with context(mesh):
            for own, other, operand in zip(gradient(*placed), expected, placed, strict=False):
                assert own.sharding.is_equivalent_to(operand.sharding, own.ndim)
                np.testing.assert_allclose(own, other, rtol=1e-5, atol=1e-5)


def test_a_draft_and_a_target_that_are_split_differently():
    drafts, target = np.zeros((8, 1), np.int32), random_rows(10, (8, 2, 256), log=True)
    specs = P(), P("data"), P("data"), P("data", None, "tensor")
    args = key(), drafts, target[:, 1:], target
    assert_exchanged(compile_and_check(jaxfix.verify_draft, grid(2, 2), args, specs), 256)


def test_a_mapped_axis_takes_the_rows():
    args, specs = (keys(8), random_rows(2, (8, 256), log=True)), (P("data"), P("data", "tensor"))
    assert_exchanged(compile_and_check(jax.vmap(decode), grid(2, 2), args, specs), 256)


@pytest.mark.parametrize("spec", [P(), P("data"), P("tensor")], ids=str)
def test_a_row_that_keys_share_is_gathered_once(spec):
    args = keys(8), random_rows(3, (256,), log=True)
    compiled = compile_and_check(decode, grid(2, 2), args, (spec, P("tensor")))
    assert (collectives(compiled), largest_gather(compiled)) == ({"all-gather"}, 256)


def test_integer_logits_and_classes_on_another_axis():
    def draw(key, x):
        return jaxfix.categorical(key, x, axis=0), jaxfix.choice(key, x, (3,), p=x.sum(1))

    x = np.random.default_rng(4).integers(0, 5, (12, 8), np.int32)
    compile_and_check(draw, grid(2, 2), (key(), x), (P(), P("tensor", "data")))


def test_eager_calls_with_and_without_a_mesh_set():
    args = key(), random_rows(5, (8, 256), log=True)
    placed = place(mesh := grid(2, 2), args, (P(), P("data", "tensor")))
    expected = decode(*args)
    assert_same_results(decode(*placed), expected)
    with jax.set_mesh(mesh):
        assert_same_results(results := decode(*placed), expected)
    assert {jax.typeof(x).sharding.spec for x in results} == {P("data")}


def test_a_bad_row_is_named():
    x = operands(8)[0]
    x[5, 11] = np.nan
    with jax.set_mesh(mesh := grid(2, 2)), pytest.raises(ValueError, match="row 5 has a NaN"):
        jaxfix.multinomial(*place(mesh, (key(), x), (P(), P("data", "tensor"))), 2)


def test_no_rows_and_no_draws():
    def draw(key, x):
        return jaxfix.multinomial(key, x, 0), jaxfix.multinomial(key, x[:0], 2)

    compile_and_check(draw, grid(2, 2), (key(), operands(8)[0]), (P(), P(None, "tensor")))


@pytest.mark.parametrize("spec", [P("data"), P("data", "tensor")], ids=str)
def test_an_empty_batch_that_is_split(spec):
    empty = [x[:0] for x in operands(8)]
    compile_and_check(together(CLASS_READERS), grid(2, 2), (key(), *empty), (P(), spec, P("data")))


def test_beside_an_automatic_or_a_manual_axis():
    args, specs = (keys(8), random_rows(6, (8, 256), log=True)), (P("data"), P("data", "tensor"))
    compile_and_check(decode, grid(2, 2, (AUTO, EXPLICIT)), args, specs)
    manual = jax.shard_map(decode, in_specs=P("data"), out_specs=P("data"), axis_names={"data"})
    assert_shards(manual, grid(2, 2), args, specs, allowed=None, unsharded=decode)


def test_an_automatic_mesh_gathers():
    args = key(), *operands(4)
    assert_shards(everything, square(AUTO, AUTO), args, (P(), P("a", "b"), P("a")), allowed=None)


def test_one_constraint_makes_an_automatic_mesh_exchange():
    mesh, args = grid(2, 2, (AUTO, AUTO)), (key(), random_rows(7, (8, 256), log=True))

    def constrained(key, logits):
        return decode(key, jax.lax.with_sharding_constraint(logits, P(("data", "tensor"))))

    specs = P(), P("data", "tensor")
    assert_shards(constrained, mesh, args, specs, allowed={"all-to-all"}, unsharded=decode)
