"""An eager call is one dispatch, and gives what the function as it is written gives."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfix
from tests.calls import CALLS, assert_same_results, operands
from tests.helpers import key

PACKAGE = Path(jaxfix.__file__).parent
# These are one jitted call as they are written, and the last is given NumPy's int64.
DIRECT = ("digamma", "trigamma", "polygamma", "choice weighted")


def functions_run(call):
    """The names of jaxfix's files in which Python ran."""
    seen = set()
    sys.setprofile(lambda frame, event, _: event == "call" and seen.add(frame.f_code.co_filename))
    try:
        call()
    finally:
        sys.setprofile(None)
    return {Path(name).name for name in seen if Path(name).is_relative_to(PACKAGE)}


@pytest.mark.parametrize("name", [name for name in CALLS if not name.startswith(DIRECT)])
def test_a_repeated_call_runs_none_of_its_kernels_python(device, name):
    arguments = key(), *map(jnp.asarray, operands(3))
    CALLS[name](*arguments)
    files = functions_run(lambda: CALLS[name](*arguments))
    assert "eager.py" in files
    assert not files & {"guard.py", "faults.py", "keys.py", "kernel.py"}


NUMBERS = [0.0, -0.0, 0.3, 1, True, 1.0, -3, 1e-45, 2**31, 2**40, np.float64(0.1), np.int64(2**33)]
WITH_A_NUMBER = {
    "dividend": lambda f, x, number: f(jaxfix.fmod)(number, x),
    "divisor": lambda f, x, number: f(jaxfix.divmod)(x, number),
    "temperature": lambda f, x, number: f(jaxfix.token_logprobs)(x, 1, temperature=number),
    "top_k": lambda f, x, number: f(jaxfix.filter_logits)(x, top_k=number),
    "total": lambda f, x, number: f(jaxfix.multinomial_counts)(key(), number, x, check=False),
    "size": lambda f, x, number: f(jaxfix.shuffle_index)(key(), number, x - x, check=False),
    "step": lambda f, x, number: f(jaxfix.digamma_diff)(x, number),
    "weight": lambda f, x, number: f(jaxfix.WeightTable.set)(
        jaxfix.WeightTable(x), jnp.array([1]), number
    ),
}


def outcome(call):
    try:
        return call()
    except (TypeError, ValueError, OverflowError) as error:
        return np.frombuffer(repr(error).encode(), np.uint8)


@pytest.mark.parametrize("name", WITH_A_NUMBER)
def test_a_number_that_was_sent_before_is_never_taken_for_another(device, name):
    """Numbers that compare equal differ, and so does one number beside arrays of other dtypes."""
    call = WITH_A_NUMBER[name]
    for dtype in (jnp.float32, jnp.bfloat16, jnp.uint8):
        x = jnp.array([2, 7, 3], dtype)
        for number in NUMBERS * 2:
            actual = outcome(lambda: call(lambda f: f, x, number))  # noqa: B023
            expected = outcome(lambda: call(lambda f: f.__wrapped__, x, number))  # noqa: B023
            assert_same_results(actual, expected)


def test_a_shape_of_floats_is_refused_after_its_equal_of_integers():
    jaxfix.categorical(key(), jnp.zeros(3), shape=(2,))
    with pytest.raises(TypeError, match="needs an integer for shape"):
        jaxfix.categorical(key(), jnp.zeros(3), shape=(2.0,))


def test_a_number_outlives_the_deletion_of_every_array():
    before = {id(x) for x in jax.live_arrays()}
    jaxfix.remainder(jnp.ones(3), 0.8125)
    for x in jax.live_arrays():
        if id(x) not in before and x.ndim == 0 and x.dtype == np.float32 and x == 0.8125:
            x.delete()
    x = jnp.ones(3)
    assert "promotion.py" in functions_run(lambda: jaxfix.remainder(x, 0.8125))
    assert functions_run(lambda: jaxfix.remainder(x, 0.8125)) == {"eager.py"}


@pytest.mark.parametrize("reuse_is_checked", [False, True])
def test_a_fault_raises_from_the_call_itself_behind_slow_work(device, reuse_is_checked):
    """XLA may then run the check on another thread, after the call has been dispatched."""
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 200, lambda _, x: jnp.tanh(x @ x), x))
    for fill in (1.0, np.nan, np.nan):
        x = slow(jnp.full((200, 200), fill))
        with jax.debug_key_reuse(reuse_is_checked):
            if fill == 1:
                jaxfix.categorical(jax.random.key(0), x)
                continue
            with pytest.raises(ValueError, match="row 0 has a NaN logit"):
                jaxfix.categorical(jax.random.key(0), x)


def test_a_call_with_empty_results_still_raises(device):
    with pytest.raises(ValueError, match="the row has a NaN logit"):
        jaxfix.top_logprobs(jnp.array([0, np.nan]), 0)


def test_debug_nans_is_silent_about_padding(capsys):
    with jax.debug_nans(True):
        jaxfix.token_logprobs(jnp.zeros((2, 5)), jnp.array([1, -1]))
    assert capsys.readouterr().out == ""


def test_a_legacy_key_is_judged_by_the_implementation_in_force():
    legacy = jax.random.PRNGKey(0)
    jaxfix.randperm(legacy, 5)
    with jax.default_prng_impl("rbg"), pytest.raises(TypeError, match=r"needs a jax\.random key"):
        jaxfix.randperm(legacy, 5)
