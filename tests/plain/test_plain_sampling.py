"""The samplers' and shuffles' own tests, on a platform with no kernels."""

import numpy as np
import pytest

import jaxfix
from tests.helpers import keys
from tests.plain.exports import borrow
from tests.sampling import (
    test_bad_rows,
    test_check,
    test_resample,
    test_sample_logits,
    test_sampling_cases,
    test_sampling_statistics,
)
from tests.shuffle import test_shuffle_statistics

pytestmark = pytest.mark.usefixtures("device")

borrow(
    globals(),
    test_sampling_cases,
    quick=[
        "no_zero_among_a_million_small_weights_is_drawn float32",
        "real_logits_in_bfloat16",
        "a_tail_of_weights_below_the_precision_of_the_sum",
        "the_ends_of_the_range",
        "too_few_positive_weights_come_first",
        "bad_weights_give_no_class",
        "systematic_resampling_revives_no_particle",
    ],
    without=[
        "a_million_draws_from_a_million_logits_take_megabytes",
        "every_one_of_thirty_million_classes_can_be_drawn",
    ],
)
borrow(
    globals(),
    test_sampling_statistics,
    quick=[
        "ordered_draws_without_replacement 6-4-",
        "masked_logits_follow_the_others_and_only_minus_infinity_is_excluded",
        "neighbouring_rows_and_keys_are_independent rows-True",
    ],
)
borrow(
    globals(),
    test_sample_logits,
    quick=["tokens_follow_the_filtered_distribution -60$"],
    without=[
        "top_k_tells_neighbouring_floats_apart",
        "the_kept_mass_is_that_of_hugging_face",
        "changing_the_settings_compiles_nothing",
    ],
)
borrow(globals(), test_resample, quick=["sorted_alive_and_unbiased -9-5-"])
borrow(
    globals(),
    test_check,
    quick=[
        "the_message_names_the_first_bad_row_and_its_cause -3-False",
        "a_bad_setting_spoils_only_its_row top_p",
    ],
    without=["a_bad_setting_spoils_only_its_row 1e-40"],
)
borrow(
    globals(), test_bad_rows, quick=["random_bit_patterns_give_a_class_or_minus_one 200-float32"]
)
borrow(
    globals(),
    test_shuffle_statistics,
    quick=["all_orders -(4-None|19-3)", "bounded_integers_have_no_modulo_bias"],
)


def test_residual_resampling_gives_a_nearly_whole_share_outright():
    weights = np.float32([[0.1, 0.2, 0.3, 0.4], [0.1, 0.2, 0.35, 0.35], [0.0999, 0.2001, 0.3, 0.4]])
    ancestors = jaxfix.resample(keys((5000, 1)), weights, 10, method="residual")
    counts = (np.asarray(ancestors)[..., None] == np.arange(4)).sum(axis=2)
    assert counts.min(axis=0).tolist() == [[1, 2, 3, 4], [1, 2, 3, 3], [0, 2, 3, 4]]


@pytest.mark.exhaustive
def test_shares_that_round_up_never_take_more_than_the_draws():
    """Each is within the bound of the next whole number, but only two can have it."""
    draws = 3 * 10**5 + 2
    ancestors = jaxfix.resample(keys(2), np.ones(3), draws, method="residual")
    for row in np.asarray(ancestors):
        assert sorted(np.bincount(row)) == [10**5, 10**5 + 1, 10**5 + 1]
