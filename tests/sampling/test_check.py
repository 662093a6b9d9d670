"""What each mode of `check` does about a bad row."""

import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import key, keys, raises

pytestmark = pytest.mark.usefixtures("device")

# NaN is bad in all of them, as a weight or as a logit.
SAMPLERS = {
    "multinomial": lambda key, x, check: jaxfix.multinomial(key, x, 2, check=check),
    "multinomial_counts": lambda key, x, check: jaxfix.multinomial_counts(
        key, 5, x, dtype=float, check=check
    ),
    "sample_logits": lambda key, x, check: jaxfix.sample_logits(key, x, check=check),
    "top_logprobs": lambda key, x, check: jaxfix.top_logprobs(x, 2, check=check)[1],
    "resample": lambda key, x, check: jaxfix.resample(key, x, check=check),
    "categorical": lambda key, x, check: jaxfix.categorical(key, x, check=check),
    "choice": lambda key, x, check: jaxfix.choice(key, 3, (2,), p=x, check=check),
}
each_sampler = pytest.mark.parametrize("name", SAMPLERS)
GOOD, BAD = np.float32([1, 2, 3]), np.float32([1, np.nan, 3])


def draw(x, check=None):
    return jaxfix.categorical(key(), x, check=check)


@each_sampler
def test_a_concrete_result(name):
    for check in (None, True):
        with pytest.raises(ValueError, match=f"{name}: the row has a NaN"):
            SAMPLERS[name](key(), BAD, check)
    assert_array_equal(SAMPLERS[name](key(), BAD, False), -1)


@each_sampler
def test_under_jit(name):
    """Later calls of a jitted function take another path through JAX, and may run at once."""
    call = jax.jit(SAMPLERS[name], static_argnums=2)
    ready_key, good, bad = jax.block_until_ready(jax.device_put((key(), GOOD, BAD)))
    assert_array_equal(call(ready_key, bad, False), -1)
    for check in (None, True, None, True):
        with raises(f"{name}: the row has a NaN.* pass check=False"):
            call(ready_key, bad, check).block_until_ready()
        assert_array_equal(call(ready_key, good, check), SAMPLERS[name](key(), GOOD, False))


@each_sampler
def test_under_vmap(name):
    call, rows = jax.vmap(SAMPLERS[name], (0, 0, None)), np.stack([GOOD, BAD, GOOD])
    drawn = np.asarray(call(keys(3), rows, False))
    assert (drawn[1] == -1).all() and (drawn[::2] >= 0).all()
    with pytest.raises(ValueError, match="row 1 has a NaN"):
        call(keys(3), rows, None)
    with raises("row 1 has a NaN"):
        jax.jit(call, static_argnums=2)(keys(3), rows, None).block_until_ready()


def in_scan(x):
    return lax.scan(lambda total, row: (total + row[draw(row)], None), 0.0, jnp.stack([GOOD, x]))[0]


def in_long_steps(x):
    """Enough launches on either side of the check for XLA to make CUDA graphs of them."""

    def step(_, row):
        for _ in range(2):
            for _ in range(6):
                row = jaxfix.remainder(row, 7.0)
            row = row + draw(row)
        return row

    return lax.fori_loop(0, 5, step, x)


CONTEXTS = {
    "an index": lambda x: jnp.arange(10, 13)[draw(x)],
    "choice from an array": lambda x: jaxfix.choice(key(), jnp.arange(10, 13), p=x),
    "only the log-probability": lambda x: jaxfix.sample_logits(key(), x, return_logprob=True)[1],
    "scan": in_scan,
    "grad of scan": jax.grad(in_scan),
    "remat": jax.grad(jax.checkpoint(lambda x: x[draw(x)] ** 2)),
    "cond": lambda x: lax.cond(x[0] > 0, draw, lambda x: x.argmax(), x),
    "graphs": in_long_steps,
}


@pytest.mark.parametrize("name", CONTEXTS)
def test_the_default_raises_in_any_context_and_the_next_call_works(name):
    call = jax.jit(CONTEXTS[name])
    expected = np.asarray(call(GOOD))
    with raises("the row has a NaN"):
        call(BAD).block_until_ready()
    assert_array_equal(call(GOOD), expected)


def test_with_donation():
    call = jax.jit(lambda x: x + draw(x), donate_argnums=0)
    with raises("has a NaN logit"):
        call(jnp.array(BAD)).block_until_ready()
    assert_array_equal(call(jnp.array(GOOD)), GOOD + draw(GOOD))


def test_a_callback_never_sees_an_invalid_token():
    seen = []
    call = jax.jit(lambda x: jax.pure_callback(lambda t: seen.append(t) or t, draw(GOOD), draw(x)))
    with raises("has a NaN logit"):
        call(BAD).block_until_ready()
    assert not seen
    jax._src.dispatch.runtime_tokens.clear()  # Or the callback has JAX report it again at exit.


def test_sixteen_threads_each_get_their_own_verdict(device):
    call, rows = jax.jit(draw), np.ones((16, 3), np.float32)

    def work(thread):
        own = np.where(np.arange(16)[:, None] == thread, np.nan, rows)
        good, bad = jax.device_put((rows, own), device)
        for _ in range(20):
            assert (np.asarray(call(good)) >= 0).all()
            with raises(f"row {thread} has a NaN"):
                call(bad).block_until_ready()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


@pytest.mark.parametrize("rows", [17, 70_001, 1_100_000])
def test_a_fault_is_found_among_many_rows(rows):
    call = jax.jit(lambda at: draw(jnp.zeros((rows, 2)).at[at].set(np.nan, mode="drop")))
    assert call(rows).min() == 0
    for at in (0, rows // 2, rows - 1):
        with raises(f"row {at} has a NaN"):
            call(at).block_until_ready()


def test_the_error_from_a_mapped_branch_names_the_cure():
    def finished_or_drawn(x, check):
        return lax.cond(jnp.isnan(x).any(), lambda x: x.argmax(), lambda x: draw(x, check), x)

    call = jax.jit(jax.vmap(finished_or_drawn, (0, None)), static_argnums=1)
    with raises(r"row 1 has a NaN.* lax.cond runs both branches.* check=False"):
        call(np.stack([GOOD, BAD]), None).block_until_ready()
    assert call(np.stack([GOOD, BAD]), False).min() >= 0


def test_only_true_checks_an_unused_draw():
    call = jax.jit(lambda x, check: (draw(x, check), x)[1], static_argnums=1)
    assert_array_equal(call(BAD, None), BAD)
    with raises("has a NaN logit"):
        call(BAD, True).block_until_ready()


def test_floats_report_a_bad_row_themselves():
    call = jax.jit(jaxfix.filter_logits, static_argnames="check")
    assert np.isnan(call(BAD)).all()
    with raises("filter_logits: the row has a NaN"):
        call(BAD, check=True).block_until_ready()


@pytest.mark.parametrize("check", [None, True])
def test_a_checked_program_is_exported(check):
    call = jax.jit(functools.partial(draw, check=check))
    exported = jax.export.export(
        call, platforms=["cpu", "cuda"], disabled_checks=jaxfix.EXPORT_CHECKS
    )(jax.ShapeDtypeStruct(jax.export.symbolic_shape("a, 2, 3"), np.float32))
    loaded, rows = jax.export.deserialize(exported.serialize()), np.tile(GOOD, (5, 2, 1))
    assert_array_equal(loaded.call(rows), draw(rows))
    rows[3, 1] = BAD
    with raises(r"row \(3, 1\) has a NaN"):
        loaded.call(rows).block_until_ready()


def test_export_for_other_platforms_names_the_cure():
    with pytest.raises(ValueError, match=r"cannot be exported.* check=False"):
        jax.export.export(jax.jit(draw), platforms=["tpu"])(GOOD)


def test_false_compiles_no_check():
    text = jax.jit(draw, static_argnums=1).lower(GOOD, False).as_text()
    assert "jaxfix_check" not in text and "messages" not in text


@pytest.mark.parametrize(
    ("log", "row", "cause"),
    [
        (False, [1, np.nan, 1], "has a NaN weight"),
        (False, [1, -1, 1], "has a negative weight"),
        (False, [1, -1e-40, 1], "has a negative weight"),
        (False, [1, -np.inf, 1], "has (a negative|an infinite) weight"),
        (False, [1, np.inf, 1], "has an infinite weight"),
        (False, [0, -0.0, 0], "has no mass: every weight is 0"),
        (False, [0, 1, 0], "has fewer classes with a weight above 0 than distinct draws"),
        (True, [1, np.nan, 1], "has a NaN logit"),
        (True, [1, np.inf, 1], "has an infinite logit"),
        (True, [-np.inf] * 3, "has no mass: every logit is -inf"),
        (True, [-np.inf, 0, -np.inf], "has fewer classes with a logit above -inf than distinct"),
    ],
)
@pytest.mark.parametrize("classes", [3, 5000])
def test_the_message_names_the_first_bad_row_and_its_cause(log, row, cause, classes):
    rows = np.full((3, 4, classes), -np.inf if log else 0, np.float32)
    rows[..., -3:], rows[1, 2, -3:], rows[2, 0] = 1, row, np.nan
    for replace in [False] if "fewer" in cause else [False, True]:
        with pytest.raises(ValueError, match=rf"row \(1, 2\) {cause}"):
            if log:
                jaxfix.categorical(key(), rows, shape=(2, 3, 4), replace=replace)
            else:
                jaxfix.multinomial(key(), rows, 2, replace)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        *[("temperature", 1.0, bad) for bad in (-1.0, -1e-40, np.nan)],
        *[(name, 0.5, bad) for name in ("top_p", "min_p") for bad in (-0.1, 1.001, np.nan)],
    ],
)
def test_a_bad_setting_spoils_only_its_row(name, good, bad):
    def call(values, **options):
        return jaxfix.sample_logits(key(), GOOD, **{name: np.array(values)}, **options)

    with pytest.raises(ValueError, match=f"sample_logits: row 1 has a .*{name}"):
        call([good, bad, good])
    tokens, logprobs = map(np.array, call([good] * 3, return_logprob=True))
    tokens[1], logprobs[1] = -1, np.nan
    assert_array_equal(
        call([good, bad, good], return_logprob=True, check=False), (tokens, logprobs)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, bool])
def test_choice_gathers_the_fill_value(dtype):
    a = jnp.zeros((3, 2), dtype)
    assert_array_equal(
        jaxfix.choice(key(), a, (1,), p=BAD, check=False), jnp.take(a, np.array([9]), 0)
    )


def test_negative_integer_weights_are_bad():
    with pytest.raises(ValueError, match="negative weight"):
        jaxfix.multinomial(key(), np.int8([1, -1]), 1)
