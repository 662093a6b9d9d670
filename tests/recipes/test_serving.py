"""docs/serving.md and docs/sharding.md, on GPT-2's logits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.calls import collectives
from tests.helpers import DATA, keys, softmax
from tests.recipes.pages import run_section

LOGITS = np.load(DATA / "gpt2_logits.npy")


def test_a_request_is_served_as_if_it_were_alone():
    names = run_section("serving.md")
    logits = LOGITS[:3].copy()
    for position in range(8):
        batch = names["keys"], np.full(3, position), logits, names["settings"]
        tokens = names["next_tokens"](*batch)
        alone = [
            names["next_tokens"](*jax.tree.map(lambda x, i=i: x[i : i + 1], batch))[0]
            for i in range(3)
        ]
        assert_array_equal(tokens, alone)
        assert tokens[0] == logits[0].argmax()
    logits[1, 5] = np.nan
    assert_array_equal(names["next_tokens"](*batch), [tokens[0], -1, tokens[2]])


@pytest.fixture
def penalise():
    return run_section("serving.md", "Penalties")["penalise"]


def test_penalties(penalise):
    logits = jnp.array([[4, -4, 4, -4, 1]], jnp.bfloat16)
    prompt_counts, output_counts = np.array([[[1, 3, 0, 0, 0]], [[0, 0, 1, 3, 0]]])
    penalised = penalise(logits, prompt_counts, output_counts, *np.array([[2.0], [0.001], [0.25]]))
    assert_allclose(penalised[0], [2, -8, 1.749, -8.253, 1], rtol=1e-6)


def test_a_padded_vocabulary():
    draw = run_section("serving.md", "Masks")["draw_from_a_padded_vocabulary"]
    assert set(draw(keys(50), np.float32([0, 0, 9, np.nan]), 2).tolist()) == {0, 1}


@pytest.mark.peers
def test_the_repetition_penalty_is_that_of_hugging_face(penalise):
    import torch
    from transformers.generation import logits_process as hf

    logits = LOGITS - np.median(LOGITS, axis=-1, keepdims=True)
    seen = np.random.default_rng(0).integers(logits.shape[-1], size=(8, 2000))
    expected = hf.RepetitionPenaltyLogitsProcessor(1.3)(torch.tensor(seen), torch.tensor(logits))
    counts = [
        np.stack([np.bincount(row, minlength=logits.shape[-1]) for row in half])
        for half in np.hsplit(seen, 2)
    ]
    penalised = penalise(logits, *counts, np.full(8, 1.3), np.zeros(8), np.zeros(8))
    assert_allclose(penalised, expected.numpy(), rtol=1e-6)


@pytest.mark.peers
def test_min_p_first_keeps_what_the_warpers_keep_in_that_order():
    import torch
    from transformers.generation import logits_process as hf

    sample = run_section("serving.md", "From vLLM's sampling parameters")["sample_as_vllm"]
    settings = {"temperature": 0.8, "min_p": 0.02, "top_k": 50, "top_p": 0.9}
    scores = torch.tensor(np.float64(LOGITS))
    warpers = (
        hf.TemperatureLogitsWarper,
        hf.MinPLogitsWarper,
        hf.TopKLogitsWarper,
        hf.TopPLogitsWarper,
    )
    for warper, value in zip(warpers, settings.values(), strict=True):
        scores = warper(value)(None, scores)
    many = keys(800).reshape(100, 8)
    tokens, logprobs = sample(many, LOGITS, **settings, return_logprob=True)
    assert_allclose(np.exp(logprobs), softmax(scores.numpy())[np.arange(8), tokens], rtol=1e-4)
    in_our_order = jaxfix.token_logprobs(LOGITS[None], tokens, **settings)
    assert not np.allclose(in_our_order, logprobs, atol=0.01)


@pytest.mark.parametrize(
    ("heading", "name", "kind"),
    [
        (None, "explicit_head", AxisType.Explicit),
        ("An automatic mesh", "automatic_head", AxisType.Auto),
    ],
)
def test_a_tensor_parallel_head_exchanges_rows(heading, name, kind):
    head = run_section("sharding.md", heading)[name]
    # Small whole numbers give the same logits in any order of summing.
    hidden, embedding = np.split(np.random.default_rng(0).integers(-1, 2, (4104, 16)) * 1.0, [8])
    expected = jaxfix.sample_logits(keys(8), hidden @ embedding.T, top_p=0.9)
    mesh = jax.make_mesh((2, 2), ("data", "tensor"), (kind,) * 2, devices=jax.devices("cpu"))
    with jax.set_mesh(mesh):
        specs = jax.P("data"), jax.P("data"), jax.P("tensor")
        operands = jax.device_put((keys(8), hidden, embedding), specs)
        compiled = head.lower(*operands).compile()
        assert_array_equal(compiled(*operands), expected)
    assert "all-to-all" in collectives(compiled)
