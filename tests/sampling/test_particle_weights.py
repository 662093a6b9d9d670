"""The weights that `resample` returns, and filters that carry them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from jax import lax
from jax.scipy import stats
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from tests.helpers import FLOATS, assert_same_bits, key, keys, raises, random_rows

pytestmark = pytest.mark.usefixtures("device")

resample = functools.partial(jaxfix.resample, return_weights=True)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("log", [False, True])
def test_each_weight_is_the_total_over_the_draws(dtype, log, x64):
    rows = random_rows(0, (3, 5003), dtype, log)
    indices, weights = resample(key(), rows, 9, log=log)
    assert_array_equal(indices, jaxfix.resample(key(), rows, 9, log=log))
    wide = rows.astype(np.float64)
    mean = scipy.special.logsumexp(wide, 1) - np.log(9) if log else wide.sum(1) / 9
    assert_allclose(weights, np.tile(mean[:, None], 9), rtol=1e-6)
    with jax.default_device(jax.devices("cpu")[0]):
        assert_same_bits(weights, resample(key(), rows, 9, log=log)[1])


@pytest.mark.parametrize(
    ("weights", "log", "expected"),
    [
        (np.float32([3e38, 3e38]), False, 3e38),
        (np.float32([1e-40, 3e-40]), False, 2e-40),
        (np.int32([2, 4]), False, 3),
        (np.int32([100, 100]), True, 100),
        (np.int64([2**40, 2**40]), True, 2**40),
        (np.float64([1e9 + 1, 1e9 - 99]), True, 1e9),
    ],
)
def test_the_total_of_unusual_weights(weights, log, expected):
    assert_allclose(resample(key(), weights, log=log)[1], expected, rtol=1e-5)


def test_weights_that_float32_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="log=True"):
        resample(key(), np.array([1e-60, 3e-60]))


@pytest.mark.parametrize("log", [False, True])
def test_a_weight_changes_as_its_ancestor_does(log):
    x = np.float32([1, 2, 3, 2])
    ancestors, weights = resample(key(), x, 6, log=log)
    jacobian = jax.jacrev(lambda x: resample(key(), x, 6, log=log)[1])(x)
    assert_allclose(jacobian, np.eye(4)[ancestors] * (1 if log else weights[:, None] / x))


@pytest.mark.parametrize("log", [False, True])
def test_the_weights_report_a_bad_row(log):
    absent = -np.inf if log else 0
    rows = np.float32([[1, 1], [absent, absent], [1, np.nan], [1, np.inf]])
    call = functools.partial(resample, key(), log=log)
    assert_array_equal(jax.jit(call)(rows)[1][:, 0], [1, absent, np.nan, np.nan])
    assert_array_equal(jax.jit(jax.grad(lambda x: call(x)[1][:2].sum()))(rows)[1], 0)
    with pytest.raises(ValueError, match="row 1 has no mass"):
        call(rows)
    with raises("row 1 has no mass"):
        jax.block_until_ready(jax.jit(functools.partial(call, check=True))(rows))


def particle_likelihood(key, parameters, series, particles, log_density):
    """Of an AR(1) state, seen through noise."""
    memory, drift, noise = parameters

    def step(carry, inputs):
        (states, log_weights), (key, seen) = carry, inputs
        move_key, resample_key = jax.random.split(key)
        states = memory * states + drift * jax.random.normal(move_key, (particles,))
        log_weights += log_density(seen - states, noise)
        ancestors, log_weights = resample(resample_key, log_weights, log=True)
        return (states[ancestors], log_weights), None

    start = jnp.zeros(particles), jnp.full(particles, -np.log(particles))
    (_, log_weights), _ = lax.scan(step, start, (jax.random.split(key, len(series)), series))
    is_alive = log_weights[0] > -np.inf
    return jnp.where(is_alive, jax.nn.logsumexp(jnp.where(is_alive, log_weights, 0)), -np.inf)


def kalman_likelihood(parameters, series):
    (memory, drift, noise), mean, variance, total = parameters, 0.0, 0.0, 0.0
    for seen in series:
        mean, variance = memory * mean, memory**2 * variance + drift**2
        spread = variance + noise**2
        total += scipy.stats.norm.logpdf(seen, mean, np.sqrt(spread))
        mean, variance = mean + variance / spread * (seen - mean), variance * noise**2 / spread
    return total


def simulated(steps, noise):
    rng = np.random.default_rng(0)
    return np.float32(
        scipy.signal.lfilter([1], [1, -0.9], rng.normal(size=steps)) + noise(rng, steps)
    )


def test_the_gradient_of_a_filters_likelihood_is_the_kalman_filters():
    series, at = simulated(50, lambda rng, n: rng.normal(size=n)), np.array([0.7, 1.0, 1.2])
    likelihood = functools.partial(
        particle_likelihood,
        series=series,
        particles=10_000,
        log_density=lambda error, noise: stats.norm.logpdf(error, 0, noise),
    )
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(likelihood, 1), (0, None)))(keys(8), at)
    assert abs(values.mean() - kalman_likelihood(at, series)) < 0.2
    exact = scipy.optimize.approx_fprime(at, kalman_likelihood, 1e-6, np.float64(series))
    assert_allclose(gradients.mean(axis=0), exact, atol=1)


def likelihood_with_a_cliff(noise, key):
    """The noise is uniform up to 1, so a much smaller bound kills every particle."""
    series = simulated(20, lambda rng, n: rng.uniform(-1, 1, n))

    def log_density(error, bound):
        return jnp.where(abs(error) < bound, -jnp.log(2 * bound), -np.inf)

    return particle_likelihood(key, (0.9, 1.0, noise), series, 50, log_density)


def test_metropolis_hastings_survives_proposals_that_kill_every_particle():
    def step(state, key):
        move_key, filter_key, accept_key = jax.random.split(key, 3)
        proposal = state[0] + 2 * jax.random.normal(move_key)
        score = likelihood_with_a_cliff(jnp.exp(proposal), filter_key) - proposal**2 / 8
        accepts = jnp.log(jax.random.uniform(accept_key)) < score - state[1]
        state = jnp.where(accepts, jnp.stack([proposal, score]), state)
        return state, (state, score)

    start = jnp.array([1.0, -1e4])
    _, (chain, scores) = jax.jit(lambda: lax.scan(step, start, keys(300)))()
    assert np.isneginf(scores).sum() > 20 and not np.isnan(scores).any()
    assert np.isfinite(chain).all() and len(np.unique(chain[:, 0])) > 10


@pytest.mark.peers
def test_nuts_survives_proposals_that_kill_every_particle():
    from numpyro import infer

    def potential(log_noise):
        return log_noise**2 / 8 - likelihood_with_a_cliff(jnp.exp(log_noise), key(1))

    nuts = infer.NUTS(
        potential_fn=potential, step_size=0.1, adapt_step_size=False, max_tree_depth=4
    )
    chain = infer.MCMC(nuts, num_warmup=0, num_samples=200, progress_bar=False)
    chain.run(key(), init_params=jnp.array(0.5), extra_fields=["potential_energy", "diverging"])
    fields = chain.get_extra_fields()
    assert fields["diverging"].any() and np.isfinite(fields["potential_energy"]).all()
    assert len(np.unique(chain.get_samples())) > 10
