"""Every public function under every transformation and flag."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from numpy.testing import assert_array_equal

import jaxfix
from tests.calls import (
    BY_ROW,
    CALLS,
    ELEMENTWISE,
    ROW_SAMPLERS,
    SAMPLERS,
    SCORES,
    assert_same_results,
    finite_total,
    operands,
    stack,
    through_a_table,
    together,
)
from tests.helpers import key, keys

pytestmark = pytest.mark.usefixtures("device")

IMPLEMENTATIONS = ["threefry2x32", "threefry4x32", "rbg", "unsafe_rbg", "philox2x32", "philox4x32"]

everything = together(CALLS)
compiled = jax.jit(everything)


def test_the_calls_cover_every_public_function():
    # The differences fuse, so their last bits vary with the program. tests/gamma transforms them.
    others = {"EXPORT_CHECKS", "gammaln_diff", "digamma_diff"}
    assert {name.split()[0] for name in CALLS} == set(jaxfix.__all__) - others


def in_while_loop(*args):
    start = jax.tree.map(jnp.zeros_like, jax.eval_shape(everything, *args))
    return lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, everything(*args)), (0, start))[
        1
    ]


def in_cond(key, x, y):
    def other(*args):
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(everything, *args))

    return lax.cond(x[0, 0] > 0, everything, other, key, x, y)


@pytest.mark.parametrize(
    "function",
    [everything, jax.jit(in_while_loop), jax.jit(in_cond), jax.jit(jax.checkpoint(everything))],
    ids=["eager", "while_loop", "cond", "checkpoint"],
)
def test_control_flow(function):
    assert_same_results(function(key(), *operands(3)), compiled(key(), *operands(3)))


def test_disable_jit():
    with jax.disable_jit():
        results = everything(key(), *operands(3))
    assert_same_results(results, compiled(key(), *operands(3)))


def test_disable_jit_with_python_scalars():
    def call():
        special = jaxfix.digamma(1.0), jaxfix.trigamma(2), jaxfix.polygamma(np.arange(2), 1.0)
        return special, jaxfix.polygamma(3, 1.0), jaxfix.divmod(7, 2.0)

    with jax.disable_jit():
        results = call()
    assert_same_results(results, call())


def test_eval_shape():
    shapes = jax.eval_shape(everything, key(), *operands(3))
    same = jax.tree.map(
        lambda a, b: (a.shape, a.dtype) == (b.shape, b.dtype), shapes, compiled(key(), *operands(3))
    )
    assert jax.tree.all(same), same


def test_scan():
    args = (keys(4), *operands(4, 3))
    scanned = lax.scan(lambda _, step: (None, everything(*step)), None, args)[1]
    assert_same_results(scanned, stack(map(compiled, *args)))


def test_donated_buffers():
    x, y = jax.device_put(operands(3))
    donating = jax.jit(everything, donate_argnums=1)
    assert_same_results(donating(key(), x, y), compiled(key(), *operands(3)))
    assert x.is_deleted()


def looped(function, axes):
    def run(*args):
        (size,) = {x.shape[axis] for x, axis in zip(args, axes, strict=True) if axis is not None}
        return stack(
            function(
                *(
                    x if a is None else x[(slice(None),) * a + (i,)]
                    for x, a in zip(args, axes, strict=True)
                )
            )
            for i in range(size)
        )

    return run


@pytest.mark.parametrize(
    "levels",
    [
        [(0, 0, 0)],
        [(0, None, None)],
        [(None, 2, None)],
        [(None, None, 1)],
        [(0, None, 2), (None, 1, None)],
        [(None, 0, None), (0, 2, 0), (1, None, None)],
    ],
    ids=str,
)
def test_vmap_equals_a_loop_and_is_one_call(levels):
    """Each level gives the mapped axes of the key, x and y, from the innermost."""
    shapes, mapped, loop = [[], [3, 12], [3, 1]], everything, compiled
    for size, axes in enumerate(levels, 2):
        mapped, loop = jax.vmap(mapped, axes), looped(loop, axes)
        for shape, axis in zip(shapes, axes, strict=True):
            if axis is not None:
                shape.insert(axis, size)
    rng = np.random.default_rng(0)
    args = keys(shapes[0]), *(np.float32(rng.uniform(0.3, 1, shape)) for shape in shapes[1:])
    assert_same_results(jax.jit(mapped)(*args), loop(*args))
    program = str(jax.make_jaxpr(mapped)(*args))
    assert "scan" not in program and "while" not in program
    single = str(jax.make_jaxpr(everything)(key(), *operands(3)))
    assert program.count("jaxfix_") == single.count("jaxfix_")


def test_a_key_per_row_gives_each_row_alone():
    args = (keys(5), *operands(5))
    by_row = jax.jit(together(BY_ROW))
    assert_same_results(by_row(*args), stack(map(by_row, *args)))


def test_keys_broadcast_against_rows():
    samplers = {name: call for name, call in ROW_SAMPLERS.items() if "randperm" not in name}
    sample, batch, (x, y) = jax.jit(together(samplers)), keys(4), operands(3)
    assert_same_results(sample(batch[:, None], x, y), stack(sample(k, x, y) for k in batch))


@pytest.mark.parametrize("mapped", [False, True])
def test_no_rows(mapped):
    function = jax.vmap(everything) if mapped else everything
    results = jax.jit(function)(keys(0) if mapped else key(), *operands(0))
    for name, result in results.items():
        assert all(x.size == 0 for x in jax.tree.leaves(result)) or "randperm" in name, name


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_typed_and_legacy_keys_of_each_implementation(implementation):
    sample, (x, y) = together(SAMPLERS), operands(3)
    typed = jax.random.split(jax.random.key(0, impl=implementation), 2)
    alone = jax.jit(sample)
    expected = stack(alone(k, x, y) for k in typed)
    with jax.default_prng_impl(implementation):
        legacy = jax.jit(jax.vmap(sample, (0, None, None)))(jax.random.key_data(typed), x, y)
    assert_same_results(legacy, expected)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_every_word_of_a_key_counts(implementation):
    size = jax.random.key_data(jax.random.key(0, impl=implementation)).size
    words = np.vstack([np.zeros(size), np.eye(size), np.eye(size) * 2**31]).astype(np.uint32)
    drawn = jaxfix.randperm(jax.random.wrap_key_data(words, impl=implementation), 20)
    assert len(np.unique(np.asarray(drawn), axis=0)) == len(words)


@pytest.mark.parametrize("name", SAMPLERS)
def test_key_reuse_is_caught(name):
    call, (x, y) = SAMPLERS[name], operands(3)

    def once(key):
        return call(key, x, y)

    with jax.debug_key_reuse(True):
        jax.jit(lambda key: [once(k) for k in jax.random.split(key)]).trace(key())
        with pytest.raises(jax.errors.KeyReuseError):
            jax.jit(lambda key: (once(key), once(key)))(key())
        with pytest.raises(jax.errors.KeyReuseError):
            jax.jit(lambda key: (once(key), jax.random.bits(key)))(key())


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_key_reuse_is_caught_outside_jit(shape):
    with jax.debug_key_reuse(True):
        batch = keys(shape)
        jaxfix.randperm(batch, 5)
        with pytest.raises(jax.errors.KeyReuseError):
            jaxfix.randperm(batch, 5)


@pytest.mark.parametrize("wide", [False, True])
def test_flags_change_no_value(wide):
    args = (key(), *operands(3))
    expected = compiled(*args)
    with (
        jax.enable_x64(wide),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
        jax.threefry_partitionable(wide),
        jax.checking_leaks(),
    ):
        results = compiled(*args)
    for name, result in results.items():
        for own, other in zip(
            jax.tree.leaves(result), jax.tree.leaves(expected[name]), strict=True
        ):
            widens = wide and other.dtype == np.int32 and name != "categorical distinct"
            assert own.dtype == (np.int64 if widens else other.dtype), name
            assert_array_equal(own, other, name)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int32, np.uint32, jnp.bfloat16])
def test_strict_promotion_accepts_every_dtype_of_weights(dtype):
    weights = np.ones((3, 12), dtype)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        jax.eval_shape(together(SAMPLERS), key(), weights, np.ones((3, 1), np.float16))


def test_rank_promotion_is_refused_when_the_flag_says_so():
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank"):
        jaxfix.remainder(np.ones((2, 3)), np.ones(3))
    with jax.numpy_rank_promotion("warn"), pytest.warns(UserWarning, match="polygamma broadcasts"):
        jaxfix.polygamma(np.ones((2, 3), int), np.ones(3))


@pytest.mark.parametrize("one_by_one", [False, True])
def test_debug_nans_finds_none_in_valid_calls(one_by_one):
    # A result that no kernel writes would get one of these buffers, which read as NaN.
    jax.block_until_ready([jnp.full((3, 1), -1, np.int32) for _ in range(200)])
    with jax.debug_nans(True), jax.disable_jit(one_by_one):
        results = everything(key(), *operands(3))
    assert_same_results(results, compiled(key(), *operands(3)))


@pytest.mark.parametrize("wanted", [False, True])
def test_a_log_probability_that_is_not_computed_is_no_value(wanted):
    program = jax.make_jaxpr(lambda x: jaxfix.sample_logits(key(), x, return_logprob=wanted))
    (results,) = re.findall(r"(.*) = jaxfix_sample_logits", str(program(operands(3)[0])))
    assert ("f32" in results) == wanted


def test_checkify_finds_no_float_error_in_valid_calls():
    error, results = jax.jit(checkify.checkify(everything, checkify.float_checks))(
        key(), *operands(3)
    )
    assert error.get() is None
    assert_same_results(results, compiled(key(), *operands(3)))


def test_transfer_guard_sees_no_transfer_of_jaxfix(device):
    """What a caller passes from the host is a transfer, as in `jax.numpy`, so none is passed."""
    k, x, y, half, count = jax.device_put((key(), *operands(3), 0.5, 2))
    row, none = jax.device_put((np.arange(12.0), np.zeros((3, 12), np.float32)))
    tokens, drafts = jax.device_put((np.int32([0, 1, 2]), np.int32([0, 1])))
    from_the_device = {
        "sample_logits": lambda key, x, y: jaxfix.sample_logits(
            key, x, temperature=half, top_k=count, top_p=half, min_p=half, return_logprob=True
        ),
        "multinomial_counts": lambda key, x, y: jaxfix.multinomial_counts(key, count, x),
        "WeightTable": lambda key, x, y: through_a_table(key, x, y, y.astype(np.int32)),
        "sample_logits first": lambda key, x, y: jaxfix.sample_logits(
            key, x, top_k=count, ties="first"
        ),
        "sample_logits gumbel": lambda key, x, y: jaxfix.sample_logits(key, x, method="gumbel"),
        "verify_draft": lambda key, x, y: jaxfix.verify_draft(key, drafts, None, x),
        "filter_logits": lambda key, x, y: jaxfix.filter_logits(x, top_p=half),
        "token_logprobs": lambda key, x, y: jaxfix.token_logprobs(x, tokens),
        "top_logprobs": lambda key, x, y: jaxfix.top_logprobs(x, 2),
        "choice weighted": lambda key, x, y: jaxfix.choice(key, x, (5,), p=row, axis=-1),
        "choice none": lambda key, x, y: jaxfix.choice(key, x, (0,)),
        "multinomial none": lambda key, x, y: jaxfix.multinomial(key, x, 0),
        "mod": lambda key, x, y: jaxfix.mod(x, half),
        "fmod": lambda key, x, y: jaxfix.fmod(count, x),
        "polygamma orders": lambda key, x, y: jaxfix.polygamma(count, x),
    }
    eager = together(CALLS | from_the_device)
    with jax.transfer_guard("disallow"):
        results = eager(k, x, y), compiled(k, x, y)
        with pytest.raises(ValueError, match="row 0 has no mass"):
            jaxfix.multinomial(k, none, 1)
    assert_same_results(results, (jax.jit(eager)(k, x, y), everything(k, x, y)))


@pytest.mark.parametrize("pattern", [(2, 1) * 6 + (2,), (1, 2) * 6 + (1,)], ids=["own", "shared"])
def test_weights_over_more_groups_of_axes_than_a_kernel_follows(pattern):
    """The axes that the weights span make seven groups, or those that they are shared along do."""
    samplers = {name: call for name, call in ROW_SAMPLERS.items() if "randperm" not in name}
    sample, rows = jax.jit(together(samplers)), (2,) * len(pattern)
    x, y = operands(*pattern)
    flat = (np.broadcast_to(a, (*rows, a.shape[-1])).reshape(-1, a.shape[-1]) for a in (x, y))
    results = jax.tree.map(np.ravel, sample(keys(rows), x, y))
    assert_same_results(results, jax.tree.map(np.ravel, sample(keys(rows).ravel(), *flat)))


def test_gradients_of_scores_under_strict_flags():
    def total(x, y):
        floats = jax.tree.leaves(together(SCORES)(None, x, y[:1]))[:3]
        return sum(jnp.exp(leaf.astype(np.float32)).sum() for leaf in floats)

    x, y = operands(3)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        with jax.debug_nans(True), jax.disable_jit():
            assert np.isfinite(jax.grad(total, 1)(x.astype(np.float16), y)).all()
            assert np.isfinite(jax.grad(lambda x: jaxfix.token_logprobs(x, 0))(x[0])).all()
        jax.eval_shape(together(SCORES), None, np.ones((3, 12), np.int32), y)


def test_samplers_pass_no_gradient_to_weights_or_settings():
    def total(x, y):
        results = together(ROW_SAMPLERS)(key(), x, y), jaxfix.categorical(key(), x, check=True)
        return sum(leaf.astype(np.float32).sum() for leaf in jax.tree.leaves(results))

    for gradient in jax.jit(jax.grad(total, (0, 1)))(*operands(3)):
        assert_array_equal(gradient, 0)


def test_a_gradient_flows_through_what_was_drawn():
    def picked(x):
        return jaxfix.choice(key(), x, (50,), p=x).sum()

    x = operands()[0]
    counts = np.bincount(jaxfix.choice(key(), 12, (50,), p=x), minlength=12)
    assert_array_equal(jax.grad(picked)(x), counts)


@pytest.mark.parametrize("independent", [False, True])
def test_the_gradient_of_a_permutation_is_its_inverse(independent):
    x = operands(3)[0]
    shuffled, pull_back = jax.vjp(lambda x: jaxfix.permutation(key(), x, 1, independent), x)
    assert_array_equal(pull_back(shuffled)[0], x)


@pytest.mark.parametrize("calls", [ELEMENTWISE, SCORES], ids=["elementwise", "scores"])
def test_derivatives_compose_with_vmap_checkpoint_and_scan(calls):
    total = finite_total(calls)

    def scanned(x, y):
        return lax.scan(lambda s, row: (s + jax.checkpoint(total)(*row), None), 0.0, (x, y))[0]

    x, y = operands(3)
    ways = [jax.vmap(jax.grad(total, (0, 1))), jax.jacfwd(total, (0, 1)), jax.grad(scanned, (0, 1))]
    gradients = [jax.jit(way)(x, y) for way in ways]
    for first, second in itertools.pairwise(gradients):
        for own, other in zip(first, second, strict=True):
            np.testing.assert_allclose(own, other, rtol=1e-5, atol=1e-3)
