"""docs/libraries.md, with the libraries themselves."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from tests.helpers import assert_distributed, key, keys, raises, softmax
from tests.recipes.pages import run_section

pytestmark = pytest.mark.peers


def test_numpyro_scores_a_model_with_our_densities():
    from numpyro.infer.util import log_density

    model = run_section("libraries.md")["model"]
    values = {"mean": 20.0, "concentration": 1e5}
    site = log_density(model, (np.array([23]),), {}, values)[1]["counts"]
    assert_allclose(site["fn"].log_prob(23), scipy.stats.nbinom.logpmf(23, 1e5, 1e5 / 100020), 1e-6)


def test_blackjax_tempers_a_normal_prior_into_its_posterior():
    import blackjax

    walk = blackjax.mcmc.random_walk
    smc = run_section("libraries.md", "BlackJAX")["tempered_smc"](
        lambda x: -0.5 * jnp.sum(x**2),
        lambda x: -2 * jnp.sum((x - 1) ** 2),
        functools.partial(walk.build_additive_step(), random_step=walk.normal(0.5)),
        walk.init,
        {},
    )
    state = smc.init(jax.random.normal(key(1), (20000, 1)))
    schedule = keys(5), jnp.linspace(0.2, 1, 5)
    state, info = jax.lax.scan(lambda s, inputs: smc.step(inputs[0], s, inputs[1]), state, schedule)
    assert (np.diff(info.ancestors) >= 0).all()
    x = np.asarray(state.particles)[:, 0]
    mean = np.average(x, weights=state.weights)
    assert_allclose(
        [mean, np.average((x - mean) ** 2, weights=state.weights)], [0.8, 0.2], atol=0.02
    )


# TensorFlow Probability, which Distrax imports, uses names that JAX has deprecated.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_distrax_draws_evenly_from_bfloat16_logits():
    import distrax

    ours = run_section("libraries.md", "Distrax")["Categorical"]
    flat = jnp.zeros(1000, jnp.bfloat16)
    assert distrax.Categorical(flat).sample(seed=key(), sample_shape=1000).mean() < 400
    assert_distributed(ours(flat).sample(seed=key(), sample_shape=50_000), np.ones(1000))

    logits = np.array([[0, 1, 2], [-np.inf, 0, -np.inf]], np.float32)
    draw = jax.jit(lambda policy: policy.sample_and_log_prob(seed=key(), sample_shape=(50, 40)))
    draws, logprobs = draw(ours(logits))
    assert_distributed(draws[..., 0], softmax(logits[0]))
    assert_allclose(np.exp(logprobs[..., 0]), softmax(logits[0])[draws[..., 0]], rtol=1e-5)
    assert_array_equal(draws[..., 1], 1)
    with raises("row 1 has a NaN logit"):
        jax.block_until_ready(draw(ours(np.float32([[0, 1, 2], [np.nan, 0, 0]]))))
