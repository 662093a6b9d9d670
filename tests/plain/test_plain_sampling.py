"""The samplers' and shuffles' own tests, on a platform with no kernels."""

import numpy as np
import pytest

import jaxfix
from tests.helpers import keys
from tests.plain.exports import borrow
from tests.sampling import (
    test_bad_rows,
    test_check,
    test_particle_weights,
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
    quick=[],
    without=[
        "a_million_draws_from_a_million_logits_take_megabytes",
        "every_one_of_thirty_million_classes_can_be_drawn",
    ],
)
borrow(
    globals(),
    test_sampling_statistics,
    quick=[],
)
borrow(
    globals(),
    test_sample_logits,
    quick=["tokens_follow_the_filtered_distribution setting2-60$"],
    without=[
        "top_k_tells_neighbouring_floats_apart",
        "the_kept_mass_is_that_of_hugging_face",
        "changing_the_settings_compiles_nothing",
    ],
)
borrow(globals(), test_resample, quick=[])
borrow(globals(), test_particle_weights, quick=[], without=["the_total_of_unusual_weights 2e-40"])
borrow(
    globals(),
    test_check,
    quick=[],
    without=["a_bad_setting_spoils_only_its_row 1e-40"],
)
borrow(globals(), test_bad_rows, quick=[])
borrow(
    globals(),
    test_shuffle_statistics,
    quick=["all_orders -4-None"],
)


@pytest.mark.exhaustive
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
