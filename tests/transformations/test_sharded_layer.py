"""An output layer whose tokens and classes are split over a mesh: its values, and what moves."""

import functools
import math
import re

import jax
import numpy as np
import pytest
from jax import P

import jaxfix
from tests.calls import collectives
from tests.decoding.layers import as_mask, assert_near, own_layer, pack, random_layer, true_layer
from tests.transformations.test_sharded_classes import grid
from tests.transformations.test_sharding import AUTO, EXPLICIT, place

ROWS, WIDTH, CLASSES = 22, 6, 1004
LAYER, TOKENS, INCOMING = random_layer(ROWS, WIDTH, CLASSES)
MASK = (np.random.default_rng(0).random((ROWS, CLASSES)) < 0.5) | as_mask(TOKENS, CLASSES)
SPECS = P("data"), P(None, "tensor"), P("tensor"), P("data")


def run(mesh, specs=SPECS, mask=MASK, mask_spec=P("data", "tensor"), **options):  # noqa: B008
    function = jax.jit(functools.partial(own_layer, **options))
    with jax.set_mesh(mesh):
        layer = place(mesh, LAYER, specs)
        tokens, *incoming = place(mesh, (TOKENS, *INCOMING), [P("data")] * 3)
        (mask,) = place(mesh, [mask], [mask_spec])
        compiled = function.lower(layer, tokens, tuple(incoming), mask=mask).compile()
        found = compiled(layer, tokens, tuple(incoming), mask=mask)
    assert_near(found, true_layer(LAYER, TOKENS, INCOMING, mask=MASK, **options))
    if mesh.are_all_axes_explicit:
        for gradient, operand in zip(found[1], layer, strict=True):
            assert gradient.sharding.is_equivalent_to(operand.sharding, operand.ndim)
    return compiled


def sizes(compiled, operation):
    """Of each result of these operations, in elements on one device."""
    lines = re.findall(rf"= (.*?) (?:{operation})(?:-start)?\(", compiled.as_text())
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(lines))
    return {math.prod(map(int, shape.split(","))) for shape in shapes}


def check_an_explicit_mesh(mesh):
    """tests/processes.py also runs this, on eight devices."""
    rows, classes = ROWS // mesh.shape["data"], CLASSES // mesh.shape["tensor"]
    compiled = run(mesh)
    assert collectives(compiled) == {"all-gather", "all-reduce"}
    assert sizes(compiled, "all-gather") == {rows * mesh.shape["tensor"]}
    # A token's numbers and hidden's gradient, then the sums of the weight's and bias's over tokens.
    allowed = {rows, 2 * rows, rows * WIDTH, WIDTH * classes, classes}
    assert sizes(compiled, "all-reduce") <= allowed
    assert sizes(compiled, "dot") <= {rows * classes, rows * WIDTH, WIDTH * classes}


@pytest.mark.exhaustive
def test_each_device_multiplies_its_own_share():
    check_an_explicit_mesh(grid(2, 2))


@pytest.mark.exhaustive
def test_a_replayed_kept_set_needs_no_exchange():
    among = np.concatenate([TOKENS, (TOKENS + 500) % CLASSES, TOKENS], axis=1)
    with jax.set_mesh(mesh := grid(2, 2)):
        tokens, listed, *incoming = place(mesh, (TOKENS, among, *INCOMING), [P("data")] * 4)
        args = place(mesh, LAYER, SPECS), tokens, tuple(incoming)
        compiled = jax.jit(own_layer).lower(*args, among=listed).compile()
        found = compiled(*args, among=listed)
    assert_near(found, true_layer(LAYER, TOKENS, INCOMING, mask=as_mask(among, CLASSES)))
    assert "all-to-all" not in collectives(compiled)


def test_filters_exchange_whole_rows():
    compiled = run(grid(2, 2), mask=pack(MASK), mask_spec=P("data"), top_k=30, softcap=8.0)
    assert "all-to-all" in collectives(compiled)
    assert max(sizes(compiled, "all-gather")) <= ROWS


@pytest.mark.exhaustive
@pytest.mark.parametrize("kinds", [(EXPLICIT, EXPLICIT), (AUTO, AUTO), (AUTO, EXPLICIT)], ids=str)
@pytest.mark.parametrize("weight", [P("data", "tensor"), P(None, ("data", "tensor"))], ids=str)
def test_a_weight_that_is_split_over_the_axis_of_the_tokens(kinds, weight):
    run(grid(2, 2, kinds), (SPECS[0], weight, *SPECS[2:]), top_p=0.9)


@pytest.mark.parametrize("manual", [False, True])
@pytest.mark.exhaustive
def test_a_transposed_embedding_stays_as_it_is_stored(manual):
    def loss(hidden, embedding, tokens):
        return jaxfix.output_logprobs(hidden, embedding.T, tokens).sum()[None]

    specs = P("data"), P("tensor"), P("data")
    if manual:
        loss = jax.shard_map(
            loss, in_specs=(P("data"), P(), P("data")), out_specs=P("data"), axis_names={"data"}
        )
    with jax.set_mesh(mesh := grid(2, 2)):
        args = place(mesh, (LAYER[0], LAYER[1].T, TOKENS), specs)
        compiled = jax.jit(jax.grad(lambda *args: loss(*args).sum(), 1)).lower(*args).compile()
        gradient = compiled(*args)
    unbiased, ones = (*LAYER[:2], 0, 1), (np.ones((ROWS, 2)), 0)
    assert_near(((), [gradient.T]), ((), [true_layer(unbiased, TOKENS, ones)[1][1]]))
    assert manual or f"f32[{WIDTH},{CLASSES // 2}]" not in compiled.as_text()
