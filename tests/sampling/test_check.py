"""What each mode of `check` does about a bad row."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix._jax import guard
from jaxfix._sampling import faults
from tests.helpers import key, keys

pytestmark = pytest.mark.usefixtures("device")

# NaN is bad in all of them, as a weight or as a logit.
SAMPLERS = {
    "multinomial": lambda key, x, check: jaxfix.multinomial(key, x, 2, check=check),
    "sample_logits": lambda key, x, check: jaxfix.sample_logits(key, x, check=check),
    "resample": lambda key, x, check: jaxfix.resample(key, x, check=check),
    "categorical": lambda key, x, check: jaxfix.categorical(key, x, check=check),
    "choice": lambda key, x, check: jaxfix.choice(key, 3, (2,), p=x, check=check),
}
each_sampler = pytest.mark.parametrize("name", SAMPLERS)
GOOD, BAD = np.float32([1, 2, 3]), np.float32([1, np.nan, 3])


@each_sampler
def test_a_concrete_result(name):
    for check in (None, True):
        with pytest.raises(ValueError, match=f"{name}: the row has a NaN"):
            SAMPLERS[name](key(), BAD, check)
    assert_array_equal(SAMPLERS[name](key(), BAD, False), -1)


@each_sampler
def test_under_jit(name):
    call = jax.jit(SAMPLERS[name], static_argnums=2)
    assert_array_equal(call(key(), BAD, None), -1)
    assert_array_equal(call(key(), BAD, False), -1)
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"{name}: the row has a NaN"):
        call(key(), BAD, True).block_until_ready()
    assert_array_equal(call(key(), GOOD, True), SAMPLERS[name](key(), GOOD, None))


@each_sampler
def test_a_bad_call_raises_after_a_good_one(name):
    """The second call of a jitted function takes another path through JAX."""
    call = jax.jit(SAMPLERS[name], static_argnums=2)
    # With its operands ready, a small program runs at once, and fails within the call.
    ready_key, good, bad = jax.block_until_ready(jax.device_put((key(), GOOD, BAD)))
    call(ready_key, good, True).block_until_ready()
    with pytest.raises(jax.errors.JaxRuntimeError, match="has a NaN"):
        call(ready_key, bad, True).block_until_ready()


@each_sampler
def test_under_vmap(name):
    call, rows = jax.vmap(SAMPLERS[name], (0, 0, None)), np.stack([GOOD, BAD, GOOD])
    drawn = np.asarray(call(keys(3), rows, None))
    assert (drawn[1] == -1).all() and (drawn[::2] >= 0).all()
    with pytest.raises(ValueError, match="row 1 has a NaN"):
        call(keys(3), rows, True)
    with pytest.raises(jax.errors.JaxRuntimeError, match="row 1 has a NaN"):
        jax.jit(call, static_argnums=2)(keys(3), rows, True).block_until_ready()


def test_inside_scan_and_grad():
    def loss(rows):
        def step(total, row):
            return total + row[jaxfix.categorical(key(), row, check=True)], None

        return jax.lax.scan(step, 0.0, rows)[0]

    gradient = jax.jit(jax.grad(loss))
    with pytest.raises(jax.errors.JaxRuntimeError, match="has a NaN logit"):
        gradient(np.stack([GOOD, BAD])).block_until_ready()
    assert gradient(np.stack([GOOD, GOOD])).sum() == 2


def test_using_only_the_log_probability_still_raises():
    @jax.jit
    def logprob(x):
        return jaxfix.sample_logits(key(), x, return_logprob=True, check=True)[1]

    with pytest.raises(jax.errors.JaxRuntimeError, match="has a NaN logit"):
        logprob(BAD).block_until_ready()


def test_an_unused_draw_is_checked():
    """Also where the first check of a process is traced with constants folded."""
    guard._callback_effects.cache_clear()

    @jax.jit
    def call(x):
        with jax.ensure_compile_time_eval():
            jaxfix.categorical(key(), x, check=True)
        return x

    with pytest.raises(jax.errors.JaxRuntimeError, match="has a NaN logit"):
        call(BAD).block_until_ready()


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_valid_rows_make_no_host_callback(depth, monkeypatch):
    reports = []
    monkeypatch.setattr(faults, "_fail", lambda *args: reports.append(args))

    def call(x):
        return jaxfix.multinomial(key(), x, 2, check=True)

    for _ in range(depth):
        call = jax.vmap(call)
    call, rows = jax.jit(call), np.ones((4, 5, 3), np.float32)
    call(rows).block_until_ready()
    assert not reports
    call(0 * rows).block_until_ready()
    assert len(reports) == 1


@pytest.mark.parametrize("check", [None, False])
def test_only_true_puts_a_callback_in_the_program(check):
    call = jax.jit(SAMPLERS["multinomial"], static_argnums=2)
    assert "callback" not in call.lower(key(), GOOD, check).as_text()
    assert "callback" in call.lower(key(), GOOD, True).as_text()


def test_true_cannot_be_exported(device):
    platforms = ["cuda" if device.platform == "gpu" else "cpu"]
    call = jax.jit(lambda x: jaxfix.multinomial(key(), x, 2, check=True))
    with pytest.raises(NotImplementedError, match="callback"):
        jax.export.export(call, platforms=platforms, disabled_checks=jaxfix.EXPORT_CHECKS)(GOOD)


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
