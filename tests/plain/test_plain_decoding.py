"""The decoding step's own tests, on a platform with no kernels."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix._plain import speculation
from jaxfix._plain.filters import Filtered, Settings
from tests.decoding import (
    test_decoding_arguments,
    test_decoding_kernels,
    test_filters,
    test_gradients,
    test_gumbel,
    test_masks,
    test_output_logprobs,
    test_verify_draft,
)
from tests.decoding.cases import by_name, columns, rows, true_odds
from tests.helpers import assert_same_bits, key
from tests.plain.exports import borrow
from tests.reference import decoding

pytestmark = pytest.mark.usefixtures("device")

borrow(
    globals(),
    test_filters,
    quick=["kept_classes_and_their_log_probabilities bfloat16-first"],
    without=["first_ties_are_those_of_hugging_face_on_rows_with_none"],
)
borrow(
    globals(),
    test_decoding_arguments,
    quick=[],
    without=[
        "bad_arguments",
        "requests_broadcast",
        "the_shapes_of_token_logprobs",
    ],
)
borrow(
    globals(),
    test_gradients,
    quick=[],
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
    quick=[],
    without=[
        "the_tail_of_the_noise_is_long_enough_for_the_bound_on_the_odds",
        "extreme_words_draw_nothing_absent_or_over_64_down",
        "the_kernels_under_extreme_words",
    ],
)
borrow(
    globals(),
    test_verify_draft,
    quick=[],
    without=[
        "the_emitted_distribution_is_exactly_within_the_bound",
    ],
)
borrow(
    globals(),
    test_masks,
    quick=["the_entropy_of_greedy_bad_and_padded_rows", "a_replayed_token_is_never_cut"],
    without=["bad_arguments", "a_mask_takes_no_copy_of_the_logits"],
)
small_tiles, exact_products = test_output_logprobs.small_tiles, test_output_logprobs.exact_products
borrow(
    globals(),
    test_output_logprobs,
    quick=[],
    without=[
        "bad_arguments",
        "shapes",
        "a_mode_that_it_lacks_raises",
        # These need a whole program's export.
        "a_nearly_certain_token_keeps_its_own_gradient",
        "an_export_with_a_symbolic_batch_equals_vmap",
        "scratch_has_a_bound_and_a_transposed_weight_is_not_copied",
    ],
)
borrow(
    globals(),
    test_decoding_kernels,
    quick=[],
    without=[
        "a_row_so_long_that_its_masses_are_shifted",
        "top_logprobs",
        "verify_draft",
        "random_bits_spoil_only_their_own_row",
    ],
)


def assert_equals_reference(logits, settings, ties):
    """But for the tokens and the last bits. No boundary here is within rounding of a class."""
    results = test_decoding_kernels.decode(key(), logits, **columns(settings), ties=ties)
    results = jax.device_get(results)
    for i, j in np.ndindex(len(settings), len(logits)):
        options, logprobs = by_name(settings[i]) | {"ties": ties}, results["logprobs"][i, j]
        kept = decoding.kept_logits(logits[j], **options)
        assert_same_bits(results["filtered"][i, j], kept.astype(logits.dtype))
        test_filters.assert_accurate(logprobs, decoding.logprobs(logits[j], **options))
        for method in ("cdf", "gumbel"):
            alone, token, logprob = (x[i, j] for x in results[method])
            assert alone == token and kept[token] > -np.inf
            assert_same_bits(logprob, logprobs[token])


@pytest.fixture(autouse=True)
def other_draws(monkeypatch):
    monkeypatch.setattr(test_decoding_kernels, "assert_equals_reference", assert_equals_reference)


@pytest.mark.exhaustive
def test_top_p_in_a_row_of_millions():
    """Its masses have a third digit, and their total is shifted."""
    row, options = np.float32(np.arange(2**22 + 2**20) % 7 == 0) / 64, {"top_p": 0.999}
    expected = decoding.logprobs(row, **options, ties="first")
    tokens = np.flatnonzero((expected > -np.inf) & (row == 0))[-1] + np.arange(-8, 9)
    found = jaxfix.token_logprobs(row, tokens, **options, ties="first")
    test_filters.assert_accurate(np.asarray(found), expected[tokens])


@pytest.mark.exhaustive
@pytest.mark.parametrize(("classes", "n"), [(40000, 20), (1100, 0), (1100, 110), (1100, 1100)])
def test_top_logprobs_rank_by_logit_then_index(classes, n):
    logits, temperatures = rows(classes, np.float32), np.float32([1, 0.3, 0, np.inf])
    logprobs, tokens = jax.device_get(
        jaxfix.top_logprobs(logits, n, temperature=temperatures[:, None])
    )
    for i, j in np.ndindex(len(temperatures), len(logits)):
        expected = decoding.top_logprobs(logits[j], n, temperatures[i])
        test_filters.assert_accurate(logprobs[i, j], expected[0])
        assert_array_equal(tokens[i, j], expected[1])


@pytest.mark.exhaustive
@pytest.mark.parametrize("temperature", [1.0, 0.37, 0.0])
def test_the_odds_by_which_drafts_are_judged(temperature):
    """If p and q are each within e in total, what is emitted is within 3e of the target."""
    logits, settings = rows(6007, np.float32), Settings(np.float32(temperature))
    of_rows = jax.vmap(lambda row: speculation.probabilities(Filtered(row, settings)))
    for row, odds in zip(logits, np.asarray(jax.jit(of_rows)(logits)), strict=True):
        expected = true_odds(row, (temperature, 0, 1, 0))
        assert abs(odds - expected).sum() <= 2.0**-18
        assert not odds[expected < np.exp(-64) * expected.max()].any()
