"""Exported programs round-trip, and those of earlier versions still run."""

import ast
import re

import jax
import numpy as np
import pytest

import jaxfix
from jaxfix._backend import TARGETS, Filter, host
from tests.calls import (
    BY_ROW,
    CALLS,
    ROW_SAMPLERS,
    SCORES,
    assert_same_results,
    finite_total,
    operands,
    together,
)
from tests.helpers import DATA, key, keys, scratch_bytes
from tests.records import stored_programs

STORED = sorted((DATA / "exported").glob("*.npz"))


def round_trip(function, args, shapes, **options):
    specs = jax.export.symbolic_args_specs(args, shapes)
    exported = jax.export.export(
        jax.jit(function), platforms=["cpu", "cuda"], disabled_checks=jaxfix.EXPORT_CHECKS
    )(*specs)
    return jax.export.deserialize(exported.serialize(**options))


@pytest.mark.parametrize(
    ("function", "shapes", "arguments"),
    [
        (together(CALLS), ("", "a, _", "a, _"), lambda n: (key(), *operands(n))),
        (together(CALLS), ("", "a, b, _", "a, b, _"), lambda n: (key(), *operands(n, 3))),
        (together(BY_ROW), ("a", "a, _", "a, _"), lambda n: (keys(n), *operands(n))),
        (together(ROW_SAMPLERS), ("a", "_", "_"), lambda n: (keys(n), *operands())),
        (jax.vmap(together(CALLS)), ("a", "a, _", "a, _"), lambda n: (keys(n), *operands(n))),
    ],
    ids=["one key", "two axes", "a key per row", "one distribution", "vmap"],
)
def test_symbolic_batch_sizes(function, shapes, arguments, device):
    loaded = round_trip(function, arguments(2), shapes)
    for rows in (1, 5):
        args = arguments(rows)
        assert_same_results(jax.jit(loaded.call)(*args), jax.jit(function)(*args))


@pytest.mark.parametrize(("rows", "fewer"), [((), 0), ((3,), 0), ((), 1)])
def test_a_symbolic_number_of_draws(rows, fewer, device):
    def draw(logits, like):
        return jaxfix.categorical(key(), logits, shape=(like.shape[0] - fewer, *rows))

    logits = np.zeros((*rows, 100), np.float32)
    loaded = round_trip(draw, (logits, np.zeros(2, np.float32)), ("...", "a"))
    for draws in (1, 8, 5000):
        args = logits, np.zeros(draws, np.float32)
        assert_same_results(loaded.call(*args), jax.jit(draw)(*args))


def test_a_gradient_is_exported_too(device):
    def total(x, y):
        return jaxfix.digamma(jaxfix.remainder(x, y)).sum()

    loaded = round_trip(total, operands(2), ("a, _", "a, _"), vjp_order=1)
    assert_same_results(jax.grad(loaded.call)(*operands(5)), jax.grad(total)(*operands(5)))


def test_the_gradients_of_scores_are_exported(device):
    total = finite_total(SCORES)
    loaded = round_trip(total, operands(2), ("a, _", "a, _"), vjp_order=1)
    own, other = (jax.jit(jax.grad(f))(*operands(5)) for f in (loaded.call, total))
    np.testing.assert_allclose(own, other, rtol=1e-5, atol=1e-6)


def test_a_program_exported_for_one_device_is_right_on_four():
    function, args = together(CALLS), (key(), *operands(8))
    loaded = round_trip(function, args, None)
    mesh = jax.make_mesh((4,), ("a",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    sharded = jax.device_put(args[1:], jax.NamedSharding(mesh, jax.P("a")))
    assert_same_results(jax.jit(loaded.call)(args[0], *sharded), jax.jit(function)(*args))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda x: jaxfix.multinomial(key(), x, 1), "number of classes in weights"),
        (lambda x: jaxfix.permutation(key(), x), "size of axis 0 of x"),
        (lambda x: jaxfix.permutation(key(), x.size), "x"),
        (lambda x: jaxfix.choice(key(), x.size), "a"),
        (lambda x: jaxfix.categorical(key(), np.ones(3), shape=x.shape, replace=False), "number"),
    ],
)
def test_a_size_that_cannot_be_symbolic_is_refused(call, name):
    with pytest.raises(TypeError, match=f"static {name}.* symbolic size a. Export a program for"):
        round_trip(call, (np.ones(3, np.float32),), ("a",))


def test_export_needs_the_checks():
    with pytest.raises(ValueError, match="jaxfix_digamma"):
        jax.export.export(jax.jit(jaxfix.digamma))(1.0)


def load(path):
    with np.load(path) as stored:
        program = jax.export.deserialize(bytearray(stored["program"]))
        results = [stored[f"arr_{i}"] for i in range(len(program.out_avals))]
        return program, (stored["key"], stored["x"]), results


@pytest.mark.skipif(host.rigged, reason="the rigged build has other random words")
@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_program_gives_its_stored_results(path, device):
    program, args, results = load(path)
    assert_same_results(program.call(*args), results)


def test_every_target_is_in_a_stored_program():
    """Give a new target's op an export in its record, and run `python -m tools.export_fixtures`."""
    assert sorted(stored_programs()) == sorted(path.stem for path in STORED)
    text = "".join(load(path)[0].mlir_module() for path in STORED)
    assert set(re.findall(r"custom_call @(jaxfix_\w+)", text)) == set(TARGETS)


# For each kind of line in workspaces.txt: an op, which of its scratch arrays, and the line's sizes.
STORED_SCRATCH = {
    "kept_set": ("kept_set", 0, "classes"),
    "multinomial": ("resample", 0, "classes draws method filters"),
    "multinomial_counts": ("multinomial_counts", 0, "classes"),
    "multinomial_distinct": ("multinomial_distinct", 0, "classes draws"),
    "randperm": ("randperm", 0, "n draws"),
    "resample_residual": ("resample", 0, "classes"),
    "resample_row": ("resample", 1, "draws method"),
    "sample_gumbel_row": ("sample_gumbel", 1, "classes"),
    "sample_logits_row": ("sample_logits", 1, "classes filters"),
    "table_set": ("table_set", 0, "count"),
    "verify_draft_request": ("verify_draft", 2, "classes"),
}


@pytest.mark.skipif(host.rigged, reason="the rigged build has other workspaces")
def test_what_a_plan_needs_fits_the_scratch_that_programs_stored():
    lines = (DATA / "exported" / "workspaces.txt").read_text().splitlines()
    assert lines
    for line in lines:
        name, *words = line.split()
        op, index, names = STORED_SCRATCH[name.removesuffix("_workspace")]
        *given, stored = (int(ast.literal_eval(word)) for word in words)
        sizes = {"method": 3, "entropy": 0} | dict(zip(names.split(), given, strict=True))
        optional = 0
        if name == "multinomial_workspace" and sizes["filters"]:
            op, sizes["filters"] = "sample_logits", Filter.TOP_P.value
        elif name == "multinomial_workspace" and sizes["method"] != 3:
            optional = 16  # A single draw's random word. With no room, it takes another route.
        assert scratch_bytes(op, index, **sizes) - optional <= stored, line
