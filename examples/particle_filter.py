"""Track the level of the Nile with a particle filter that calls `resample` inside `lax.scan`.

The series is the yearly flow at Aswan from 1871 to 1970, which ships with statsmodels. The model, a
random walk seen through Gaussian noise, is one that the Kalman filter solves exactly.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure
from statsmodels.datasets import nile

import jaxfix

PRIOR_MEAN, PRIOR_STD, DRIFT_STD, NOISE_STD = 1000.0, 200.0, 38.0, 123.0

Resampler = Callable[[Array, Array], tuple[Array, Array]]


def resample_with_jaxfix(key: Array, log_weights: Array) -> tuple[Array, Array]:
    return jaxfix.resample(key, log_weights, log=True, return_weights=True)


def resample_with_jax(key: Array, log_weights: Array) -> tuple[Array, Array]:
    """Plain JAX's fastest form: each particle counts the evenly spaced points before its end."""
    n, ends = len(log_weights), jnp.cumsum(jnp.exp(log_weights - log_weights.max()))
    points_before = jnp.ceil(ends * (n / ends[-1]) - jax.random.uniform(key)).astype(int)
    ancestors = jnp.cumsum(jnp.zeros(n, int).at[points_before].add(1, mode="drop")).clip(max=n - 1)
    return ancestors, jnp.full(n, log_weights.max() + jnp.log(ends[-1] / n))


@partial(jax.jit, static_argnums=(0, 1))
def particle_filter(
    resample: Resampler, n: int, key: Array, flows: Array, drift: float = DRIFT_STD
) -> tuple[Array, tuple[Array, Array]]:
    """Return the log-likelihood, and the mean and standard deviation of each year's level."""

    def step(state: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[Any, Any]:
        (levels, log_weights), (key, flow) = state, inputs
        resample_key, drift_key = jax.random.split(key)
        log_weights += jax.scipy.stats.norm.logpdf(flow, levels, NOISE_STD)
        ancestors, log_weights = resample(resample_key, log_weights)
        levels = levels[ancestors]
        moved = levels + drift * jax.random.normal(drift_key, (n,))
        return (moved, log_weights), (levels.mean(), levels.std())

    keys = jax.random.split(key, len(flows) + 1)
    levels = PRIOR_MEAN + PRIOR_STD * jax.random.normal(keys[0], (n,))
    start = levels, jnp.full(n, -math.log(n))
    (_, log_weights), summaries = jax.lax.scan(step, start, (keys[1:], flows))
    return jax.nn.logsumexp(log_weights), summaries


def kalman_filter(flows: np.ndarray, drift: float = DRIFT_STD) -> tuple[float, np.ndarray]:
    """Return the exact log-likelihood, and the exact mean of each year's level."""
    mean, variance, log_likelihood, means = PRIOR_MEAN, PRIOR_STD**2, 0.0, []
    for flow in flows:
        spread = variance + NOISE_STD**2
        log_likelihood -= (math.log(2 * math.pi * spread) + (flow - mean) ** 2 / spread) / 2
        gain = variance / spread
        mean += gain * (flow - mean)
        variance = (1 - gain) * variance + drift**2
        means.append(mean)
    return log_likelihood, np.array(means)


def check_slope(particles: int, flows: np.ndarray, drift: float = 60.0) -> None:
    """The returned weights make the gradient right, here at a drift that fits the series badly."""

    def likelihood(drift: float) -> Array:
        return particle_filter(resample_with_jaxfix, particles, jax.random.key(1), flows, drift)[0]

    slope = jax.jacfwd(likelihood)(drift)
    exact = kalman_filter(flows, drift + 0.5)[0] - kalman_filter(flows, drift - 0.5)[0]
    np.testing.assert_allclose(slope, exact, rtol=0, atol=2 / math.sqrt(particles))
    print(f"Checked: its slope in the drift is {slope:.4f}, and the exact one {exact:.4f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--particles", type=int, default=500_000)
    parser.add_argument("--plot", default="particle_filter.png", help="where to save the plot")
    options = parser.parse_args()
    series = nile.load_pandas().data
    years, flows = series["year"].to_numpy(), series["volume"].to_numpy()
    exact_log_likelihood, exact_means = kalman_filter(flows)
    print(f"Filtering {len(flows)} years with {options.particles} particles...")
    print(f"   Kalman: log-likelihood {exact_log_likelihood:.3f}", flush=True)

    results = {}
    for name, resample in (("jaxfix", resample_with_jaxfix), ("plain JAX", resample_with_jax)):
        inputs = (jax.random.key(0), jnp.asarray(flows))
        run = particle_filter.lower(resample, options.particles, *inputs).compile()
        start = time.perf_counter()
        results[name] = jax.block_until_ready(run(*inputs))
        elapsed = time.perf_counter() - start
        print(f"{name:>9}: log-likelihood {results[name][0]:.3f} in {elapsed:.2f} s", flush=True)

    # On this series the estimate's standard deviation is about 10 / sqrt(particles).
    log_likelihood, (means, stds) = results["jaxfix"]
    tolerance = 50 / math.sqrt(options.particles)
    np.testing.assert_allclose(log_likelihood, exact_log_likelihood, rtol=0, atol=tolerance)
    print(f"Checked: the log-likelihood is within {tolerance:.2g} of the exact one.")
    check_slope(options.particles, flows)

    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(years, flows, ".", color="gray", label="measured flow")
    axes.plot(years, means, linewidth=3, label="particle filter: mean, and two standard deviations")
    axes.fill_between(years, means - 2 * stds, means + 2 * stds, alpha=0.2)
    axes.plot(years, exact_means, "k--", linewidth=1, label="Kalman filter: exact mean")
    axes.set(title="The Nile at Aswan", xlabel="year", ylabel="flow ($10^8$ m$^3$)")
    axes.legend()
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
