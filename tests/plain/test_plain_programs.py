"""Whole programs as a user of another platform gets them."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P

import jaxfix
from jaxfix._jax import guard
from tests.calls import (
    BY_ROW,
    CALLS,
    ELEMENTWISE,
    ROW_SAMPLERS,
    SCORES,
    assert_same_results,
    collectives,
    operands,
    together,
)
from tests.decoding import layers
from tests.helpers import assert_distributed, key, keys, raises
from tests.plain.exports import export, unchecked
from tests.transformations.test_sharded_classes import grid
from tests.transformations.test_sharding import AUTO, EXPLICIT, place

FEW = {name: CALLS[name] for name in ("sample_logits", "multinomial distinct", "remainder")}


def types(results):
    return jax.tree.map(lambda x: (x.shape, x.dtype), results)


def assert_every_function_runs(platform, device):
    args = jax.device_put((key(), *operands(3)), device)
    results, expected = export(together(CALLS), platform, *args).call(*args), together(CALLS)(*args)
    assert types(results) == types(expected)
    for name in ELEMENTWISE | SCORES:
        for own, other in zip(*map(jax.tree.leaves, (results[name], expected[name])), strict=True):
            np.testing.assert_allclose(own, other, 1e-6, 1e-6, err_msg=name)
    totals = (np.sum(x["multinomial_counts"], axis=-1) for x in (results, expected))
    np.testing.assert_array_equal(*totals)
    assert (np.sort(results["randperm"]) == np.arange(9)).all()
    assert ((results["multinomial"] >= 0) & (results["multinomial"] < 12)).all()


@pytest.mark.exhaustive
def test_the_export_for_a_tpu_runs_on_the_cpu():
    assert_every_function_runs("tpu", jax.devices("cpu")[0])


def test_the_export_for_rocm_runs_on_a_gpu(gpu):
    assert_every_function_runs("rocm", gpu)


@pytest.mark.parametrize(
    ("platform", "wide"), [("tpu", True), pytest.param("rocm", False, marks=pytest.mark.exhaustive)]
)
def test_every_function_lowers_with_no_kernel_and_no_float64(platform, wide):
    """Also for any number of rows, and under JAX's strictest promotion rules."""
    calls = {name: call for name, call in CALLS.items() if name not in ("mod", "fmod")}
    specs = jax.export.symbolic_args_specs((key(), *operands(3)), ("", "a, _", "a, _"))
    with jax.enable_x64(wide), jax.numpy_dtype_promotion("strict"):
        export(together(calls if wide else CALLS), platform, *specs)


@pytest.mark.exhaustive
def test_a_program_for_several_platforms_keeps_the_kernels_where_they_exist():
    args, function = (key(), *operands(3)), jax.jit(unchecked(together(FEW)))
    exported = jax.export.export(
        function, platforms=["tpu", "cpu", "cuda"], disabled_checks=jaxfix.EXPORT_CHECKS
    )(*args)
    assert_same_results(exported.call(*args), function(*args))


@pytest.fixture
def cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.mark.parametrize("platform", ["tpu", "rocm"])
@pytest.mark.parametrize("kind", [None, AUTO, EXPLICIT], ids=str)
def test_the_check_by_callback(platform, kind, cpu, monkeypatch):
    """The CPU runs the check that `platform` would get."""
    check = guard._check_together
    monkeypatch.setattr(guard, "_NATIVE", set())
    monkeypatch.setattr(guard, "_check_together", lambda _, *rest: check({platform}, *rest))
    call, good = jax.jit(lambda x: jaxfix.categorical(key(), x)), np.zeros((4, 3), np.float32)
    bad = np.where(np.arange(4)[:, None] == 2, np.float32("nan"), good)
    if kind is not None:
        good, bad = place(grid(2, 2, (kind, kind)), (good, bad), [P("data")] * 2)
    with raises("row 2 has a NaN logit"):
        call(bad).block_until_ready()
    assert (np.asarray(call(good)) >= 0).all()
    jax._src.dispatch.runtime_tokens.clear()  # Or JAX reports the error again at exit.


@pytest.mark.exhaustive
def test_a_symbolic_number_of_draws(cpu):
    def draw(like):
        return jaxfix.categorical(key(), jnp.log(jnp.float32([1, 0, 3])), shape=like.shape)

    like = np.zeros(5000, np.int8)
    exported = export(draw, "tpu", *jax.export.symbolic_args_specs((like,), "a"))
    assert_distributed(exported.call(like), [1, 0, 3])


def test_a_nearly_certain_token_keeps_its_own_gradient(cpu):
    gaps = np.float32([7, 10, 17, 40])
    gradient = jax.grad(lambda x: jaxfix.token_logprobs(x, np.zeros(4, np.int32)).sum())
    x = np.stack([gaps, 0 * gaps], axis=1)
    own = export(gradient, "tpu", x).call(x)[:, 0]
    np.testing.assert_allclose(own, 1 / (1 + np.exp(np.float64(gaps))), rtol=2**-16)


@pytest.mark.exhaustive
def test_an_output_layer(cpu):
    layer, tokens, incoming = layers.random_layer(5, 4, 70)
    exported = export(lambda x: layers.own_layer(x, tokens, incoming, top_k=9), "tpu", layer)
    layers.assert_near(exported.call(layer), layers.true_layer(layer, tokens, incoming, top_k=9))


def test_a_gradient(cpu):
    gradient = jax.grad(lambda x, y: jaxfix.digamma(jaxfix.remainder(x, y) - 10).sum(), (0, 1))
    x, y = operands(5)
    for own, other in zip(export(gradient, "tpu", x, y).call(x, y), gradient(x, y), strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-5)


@pytest.mark.exhaustive
def test_a_row_with_its_own_key_is_as_if_alone(cpu):
    batch = keys(3), *operands(3)
    row = jax.tree.map(lambda x: x[1], batch)
    many, one = (export(together(ROW_SAMPLERS), "tpu", *args).call(*args) for args in (batch, row))
    assert_same_results(jax.tree.map(lambda x: x[1], many), one)


SHARED = {
    "gumbel": lambda batch, x: jaxfix.sample_logits(batch, x, method="gumbel"),
    "verify_draft": lambda batch, x: jaxfix.verify_draft(
        batch, jnp.zeros((*batch.shape, 1), int), x[None], jnp.stack([x, -x])
    ),
    "multinomial": lambda batch, x: jaxfix.multinomial(batch, x, 2, True),
    "top_p": lambda batch, x: jaxfix.sample_logits(batch, x, top_p=0.9),
    "table": lambda batch, x: jaxfix.WeightTable(x).sample(batch, 1),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", SHARED)
def test_many_keys_share_a_distribution(name, cpu):
    args = keys(1000), np.ones(10**5, np.float32)
    compiled = jax.jit(export(SHARED[name], "tpu", *args).call).lower(*args).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100 * 10**5


@pytest.mark.exhaustive
def test_masks_and_entropy_take_a_few_copies_of_the_logits(cpu):
    def score(x, tokens, mask):
        options = {"mask": mask, "among": tokens, "top_p": 0.9, "return_entropy": True}
        return jaxfix.token_logprobs(x, tokens, **options)

    x = np.ones((8, 2**17), np.float32)
    args = x, np.ones((8, 512), np.int32), x > 0
    compiled = jax.jit(export(score, "tpu", *args).call).lower(*args).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 8 * x.nbytes


@pytest.mark.exhaustive
def test_an_output_layer_holds_nothing_larger_than_its_weight():
    def loss(hidden, weight):
        return jaxfix.output_logprobs(hidden, weight, np.zeros(16384, np.int32), top_p=0.95).sum()

    hidden, weight = (jax.ShapeDtypeStruct(s, jnp.bfloat16) for s in [(16384, 896), (896, 151936)])
    text = export(jax.grad(loss, (0, 1)), "tpu", hidden, weight).mlir_module()
    shapes = set(re.findall(r"tensor<([\dx]+)x[a-z]", text))
    assert max(math.prod(map(int, shape.split("x"))) for shape in shapes) == weight.size


@pytest.mark.parametrize("name", ["sample_logits", "top_logprobs", "multinomial distinct"])
def test_no_function_sorts_a_vocabulary(name):
    args = key(), np.ones((1, 50257), np.float32), np.ones((1, 1), np.float32)
    text = export(CALLS[name], "tpu", *args).mlir_module()
    sorts = re.findall(r'(?s)"stablehlo\.sort".*?\}\) : \(tensor<(?:1x)?(\d+)x', text)
    assert len(sorts) == text.count('"stablehlo.sort"') and "chlo.top_k" not in text
    assert "mhlo.topk" not in text and all(int(size) <= 512 for size in sorts)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("calls", "kind", "classes", "allowed"),
    [
        (FEW, EXPLICIT, "tensor", {"all-to-all", "all-gather"}),
        *((BY_ROW, kind, None, {"all-reduce"}) for kind in (AUTO, EXPLICIT)),
    ],
    ids=["sharded classes", "automatic", "explicit"],
)
def test_on_a_mesh(calls, kind, classes, allowed, cpu):
    """The devices agree by an all-reduce on whether any row needs a loop to go on."""
    args, function = (keys(8), *operands(8)), together(calls)
    expected = export(function, "tpu", *args).call(*args)
    with jax.set_mesh(mesh := grid(2, 2, (kind, kind))):
        placed = place(mesh, args, (P("data"), P("data", classes), P("data")))
        compiled = jax.jit(export(function, "tpu", *placed).call).lower(*placed).compile()
        assert_same_results(compiled(*placed), expected)
    assert collectives(compiled) <= allowed


@pytest.mark.exhaustive
def test_under_shard_map(cpu):
    args, function = (keys(8), *operands(8)), CALLS["randperm partial"]
    expected = export(function, "tpu", *args).call(*args)
    manual = jax.shard_map(function, in_specs=P("data"), out_specs=P("data"))
    with jax.set_mesh(mesh := grid(2, 2)):
        placed = place(mesh, args, [P("data")] * 3)
        assert_same_results(jax.jit(export(manual, "tpu", *placed).call)(*placed), expected)
