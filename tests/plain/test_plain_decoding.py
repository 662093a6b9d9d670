"""The decoding step's own tests, on a platform with no kernels."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix._plain import speculation
from jaxfix._plain.filters import Settings
from tests.decoding import (
    test_decoding_arguments,
    test_decoding_kernels,
    test_filters,
    test_gradients,
    test_gumbel,
    test_verify_draft,
)
from tests.decoding.cases import EXTREME, USUAL, by_name, columns, rows, true_odds
from tests.helpers import FLOATS, assert_same_bits, key
from tests.plain.exports import borrow
from tests.reference import decoding

pytestmark = pytest.mark.usefixtures("device")

borrow(
    globals(),
    test_filters,
    quick=[
        "kept_classes_and_their_log_probabilities (bfloat16-first|float32-keep)",
        "special_values",
    ],
    without=["first_ties_are_those_of_hugging_face_on_rows_with_none"],
)
borrow(
    globals(),
    test_decoding_arguments,
    quick=["bad_rows -3$"],
    without=[
        "bad_arguments",
        "requests_broadcast",
        "the_shapes_of_token_logprobs",
    ],
)
borrow(
    globals(),
    test_gradients,
    quick=[
        "token_logprobs -3-",
        "padding_a_cut_token_and_a_greedy_row_pass_zero_even_of_nan",
        "filter_logits_is_the_identity_on_kept_classes",
    ],
    without=[
        "the_gradient_saves_the_logits_and_a_few_numbers_a_row",
        "the_gradient_of_shared_logits_takes_no_copy_for_each_token",
        "derivatives_take_no_copy_for_each_token_of_a_row",
        "a_nearly_certain_token_keeps_its_own_gradient",  # It needs a whole program's export.
    ],
)
borrow(
    globals(),
    test_gumbel,
    quick=["tokens_follow_the_filtered_distribution -60$"],
    without=[
        "the_tail_of_the_noise_is_long_enough_for_the_bound_on_the_odds",
        "extreme_words_draw_nothing_absent_or_over_64_down",
        "the_kernels_under_extreme_words",
    ],
)
borrow(
    globals(),
    test_verify_draft,
    quick=[
        r"whole_sequences_follow_the_target (disjoint|0\.8.*True)",
        "a_request_is_bad_even_if_its_fault_is_not_reached -7$",
    ],
    without=["the_emitted_distribution_is_exactly_within_the_bound"],
)


class TestDecodingKernels:
    quick = ()
    test_a_drawn_token_scores_the_same_in_any_batch = staticmethod(
        test_decoding_kernels.test_a_drawn_token_scores_the_same_in_any_batch
    )


@pytest.mark.parametrize(
    ("ties", "dtype"),
    [("first", FLOATS[1]), pytest.param("keep", FLOATS[2], marks=pytest.mark.exhaustive)],
    ids=str,
)
def test_one_kept_set_in_every_function(ties, dtype):
    """Extreme settings too. No boundary of these rows is within rounding of a class."""
    logits, settings = rows(1100, dtype), USUAL + EXTREME
    results = test_decoding_kernels.decode(key(), logits, **columns(settings), ties=ties)
    results = jax.device_get(results)
    for i, j in np.ndindex(len(settings), len(logits)):
        options, logprobs = by_name(settings[i]) | {"ties": ties}, results["logprobs"][i, j]
        kept = decoding.kept_logits(logits[j], **options)
        assert_same_bits(results["filtered"][i, j], kept.astype(dtype))
        test_filters.assert_accurate(logprobs, decoding.logprobs(logits[j], **options))
        for method in ("cdf", "gumbel"):
            alone, token, logprob = (x[i, j] for x in results[method])
            assert alone == token and kept[token] > -np.inf
            assert_same_bits(logprob, logprobs[token])


def test_top_logprobs_rank_by_logit_then_index():
    logits, temperatures = rows(1100, np.float32), np.float32([1, 0.3, 0, np.inf])
    logprobs, tokens = jax.device_get(
        jaxfix.top_logprobs(logits, 110, temperature=temperatures[:, None])
    )
    for i, j in np.ndindex(len(temperatures), len(logits)):
        expected = decoding.top_logprobs(logits[j], 110, temperatures[i])
        test_filters.assert_accurate(logprobs[i, j], expected[0])
        assert_array_equal(tokens[i, j], expected[1])


@pytest.mark.parametrize("temperature", [1.0, 0.37, 0.0])
def test_the_odds_by_which_drafts_are_judged(temperature):
    """If p and q are each within e in total, what is emitted is within 3e of the target."""
    logits, settings = rows(6007, np.float32), Settings(np.float32(temperature))
    of_row = functools.partial(speculation.probabilities, settings=settings)
    for row, odds in zip(logits, np.asarray(jax.jit(jax.vmap(of_row))(logits)[0]), strict=True):
        expected = true_odds(row, (temperature, 0, 1, 0))
        assert abs(odds - expected).sum() <= 2.0**-18
        assert not odds[expected < np.exp(-64) * expected.max()].any()
