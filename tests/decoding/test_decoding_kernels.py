"""The decoding kernels equal the reference, and each other."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.decoding.cases import EXTREME, USUAL, by_name, columns, rows
from tests.helpers import FLOATS, assert_same_bits, key, keys
from tests.reference import decoding
from tests.reference.streams import Stream

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]

F16, BF16, F32, F64 = FLOATS
SETTINGS = USUAL + EXTREME
# One tile; several; long enough for trial draws and a GPU's workspace.
SHAPES = pytest.mark.parametrize(
    ("classes", "dtype"), [(13, F32), (1100, F16), (4099, F64), (9001, BF16)], ids=str
)
TIES = pytest.mark.parametrize("ties", ["keep", "first"])


@functools.partial(jax.jit, static_argnames="ties")
def decode(own_key, logits, **options):
    every_class = np.arange(logits.shape[-1])[None, None]
    draw = functools.partial(jaxfix.sample_logits, own_key, logits, **options, check=False)
    return {
        "filtered": jaxfix.filter_logits(logits, **options),
        "logprobs": jaxfix.token_logprobs(logits, every_class, **options),
        **{m: (draw(method=m), *draw(method=m, return_logprob=True)) for m in ("cdf", "gumbel")},
    }


def assert_equals_reference(logits, settings, ties):
    results = jax.device_get(decode(key(), logits, **columns(settings), ties=ties))
    for position, (i, j) in enumerate(np.ndindex(len(settings), len(logits))):
        row, options = logits[j], by_name(settings[i]) | {"ties": ties}
        kept = decoding.kept_logits(row, **options)
        assert_same_bits(results["filtered"][i, j], kept.astype(row.dtype))
        logprobs = decoding.logprobs(row, **options)
        assert_same_bits(results["logprobs"][i, j], logprobs)
        for method, define in [("cdf", decoding.sample_cdf), ("gumbel", decoding.sample_gumbel)]:
            alone, token, logprob = (x[i, j] for x in results[method])
            assert alone == token == define(Stream(key(), position), row, **options), (j, options)
            assert_same_bits(logprob, logprobs[token])


@SHAPES
@TIES
def test_one_kept_set_in_every_function(classes, dtype, ties):
    assert_equals_reference(rows(classes, dtype), SETTINGS, ties)


@TIES
def test_a_top_k_of_thousands(ties):
    """A GPU guesses its floor from the first 16 of every 128 floats, so stripes mislead it."""
    normal = np.random.default_rng(0).standard_normal(24000)
    stripes = np.arange(len(normal)) % 128 < 16
    logits = np.float32([*rows(len(normal), F32), normal + 2 * stripes, normal - 2 * stripes])
    settings = [(1.0, 2500, 0.9, 0.0), (1.0, 5000, 1.0, 0.0), (2.0, 12000, 0.8, 0.0)]
    assert_equals_reference(logits, settings, ties)


def test_a_row_so_long_that_its_masses_are_shifted():
    row = np.float32(np.arange(2**22 + 2**20) % 7 == 0) / 64
    options = {"top_p": 0.999, "ties": "first"}
    expected = decoding.logprobs(row, **options)
    tokens = np.flatnonzero(expected > -np.inf)[-1] + np.arange(-8, 3)
    assert_same_bits(jaxfix.token_logprobs(row, tokens, **options), expected[tokens])


@SHAPES
@pytest.mark.parametrize("share", [0, 0.001, 0.1, 1])
def test_top_logprobs(classes, dtype, share):
    logits, n = rows(classes, dtype), int(np.ceil(share * classes))
    temperatures = np.float32([1, 0.3, 0, np.inf])
    results = jax.device_get(jaxfix.top_logprobs(logits, n, temperature=temperatures[:, None]))
    for i, j in np.ndindex(len(temperatures), len(logits)):
        logprobs, tokens = decoding.top_logprobs(logits[j], n, temperatures[i])
        assert_array_equal(results[1][i, j], tokens)
        assert_same_bits(results[0][i, j], logprobs)


@TIES
def test_a_ranking_as_long_as_top_k(ties):
    """A GPU then takes top-k's floor from the ranking."""
    logits, options = rows(9001, BF16), columns(SETTINGS) | {"ties": ties}
    logprobs, tokens = jaxfix.top_logprobs(logits, 1000, **options)
    ranked = np.argsort(-np.float32(logits), kind="stable")[:, :1000]
    assert_array_equal(tokens, np.broadcast_to(ranked, tokens.shape))
    assert_same_bits(logprobs, jaxfix.token_logprobs(logits, tokens, **options))


@SHAPES
@pytest.mark.parametrize(("has_model", "ties"), [(True, "first"), (True, "keep"), (False, "keep")])
def test_verify_draft(classes, dtype, has_model, ties):
    """The draft is the target but for noise and its dtype, or in some rows another model."""
    rng, kinds = np.random.default_rng(0), rows(classes, dtype)
    target = kinds[rng.integers(len(kinds), size=(2 * len(SETTINGS), 4))]
    near = np.float64(target[:, :3]).clip(-1e30) + rng.choice([0, 0.3], (len(target), 3, classes))
    draft = np.float32(np.where(rng.random((len(target), 3, 1)) < 0.15, near[..., ::-1], near))
    each = columns(2 * SETTINGS)
    drafts = np.array(jaxfix.sample_logits(key(1), draft, **each, ties=ties))
    drafts[::5, 2] = -1
    drafts[::7, 1] = 3  # Its own model may give it no mass.
    options = {name: x[:, 0] for name, x in each.items()}
    tokens, counts = jax.device_get(
        jaxfix.verify_draft(
            key(), drafts, draft if has_model else None, target, **options, ties=ties
        )
    )
    for i, setting in enumerate(2 * SETTINGS):
        own = [token for token in drafts[i] if token != -1]
        model = draft[i] if has_model else None
        expected = decoding.verify_draft(
            Stream(key(), i), own, model, target[i], **by_name(setting), ties=ties
        )
        assert tokens[i].tolist() == expected + [-1] * (4 - len(expected)), setting
        assert counts[i] == len(expected)
    assert len(set(counts)) > 2


@pytest.mark.parametrize("method", ["cdf", "gumbel"])
def test_a_drawn_token_scores_the_same_in_any_batch(method):
    """The sampler has many rows and traced settings. The scorer has one row, and constants."""
    logits = rows(50257, BF16)
    tokens, logprobs = jaxfix.sample_logits(
        key(), logits, **columns(SETTINGS), method=method, return_logprob=True
    )
    tokens, logprobs = jax.device_get((tokens, logprobs))
    for i, j in np.ndindex(tokens.shape):
        off = by_name(USUAL[0])
        given = {name: x for name, x in by_name(SETTINGS[i]).items() if x != off[name]}
        assert_same_bits(jaxfix.token_logprobs(logits[j], tokens[i, j], **given), logprobs[i, j])


@pytest.mark.parametrize("classes", [13, 4099])
def test_keys_that_share_their_logits_give_what_copies_do(classes):
    target, batch = rows(classes, F32)[:6].reshape(2, 3, classes), keys((40, 2))

    def run(target):
        options = {"top_p": np.float32([0.3, 0.9]), "ties": "first"}
        draws = [
            jaxfix.sample_logits(batch, target[..., 0, :], **options, method=method)
            for method in ("cdf", "gumbel")
        ]
        drafts = jax.numpy.stack(draws, axis=-1)
        return drafts, *jaxfix.verify_draft(batch, drafts, target[..., 1:, :], target, **options)

    copies = np.broadcast_to(target, (40, *target.shape))
    for shared, copied in zip(run(target), run(copies), strict=True):
        assert_array_equal(shared, copied)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_random_bits_spoil_only_their_own_row(dtype):
    rng = np.random.default_rng(0)
    logits = rng.integers(256, size=(4, 1100 * dtype.itemsize), dtype=np.uint8).view(dtype)
    with np.errstate(invalid="ignore"):
        logits[:3] = np.where(np.isfinite(logits[:3]), logits[:3], 0)
    logits[3, 700] = np.nan
    settings = [USUAL[0], USUAL[7], (1e37, 600, 0.5, 0.0)]
    results = jax.device_get(decode(key(), logits, **columns(settings), ties="first"))
    for i, j in np.ndindex(3, 3):
        expected = decoding.logprobs(logits[j], **by_name(settings[i]), ties="first")
        assert_same_bits(results["logprobs"][i, j], expected)
    assert np.isnan(results["filtered"][:, 3]).all() and np.isnan(results["logprobs"][:, 3]).all()
    for method in ("cdf", "gumbel"):
        _, tokens, logprobs = results[method]
        assert_array_equal(tokens < 0, [[False, False, False, True]] * 3)
        assert_array_equal(np.isnan(logprobs), tokens < 0)
