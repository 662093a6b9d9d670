"""Two models of counts that NUTS fits in float64, and in float32 only with `jaxfix.numpyro`.

Each is fitted three times: in float32 with jaxfix's densities, in float32 with NumPyro's own in
plain JAX, and in float64 with NumPyro's. The models differ in nothing but the module `dist`.
"""

import argparse
import time
from collections.abc import Callable
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions
from matplotlib.figure import Figure
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState

import jaxfix.numpyro

Model = Callable[[ModuleType], None]

FITS = {
    "jaxfix": (jaxfix.numpyro, False),
    "plain JAX": (numpyro.distributions, False),
    "float64": (numpyro.distributions, True),
}
MAX_TREE_DEPTH = 6  # A healthy chain stays far below it, and a stalled one would take minutes.
RNG = np.random.default_rng(0)
SMALL_COUNTS = RNG.poisson(20, 2000)
COVARIATE = RNG.normal(size=500)
LARGE_COUNTS = RNG.poisson(400_000 * np.exp(0.1 * COVARIATE))


def nearly_poisson(dist: ModuleType) -> None:
    mean = numpyro.sample("mean", dist.LogNormal(3.0, 1.0))
    overdispersion = numpyro.sample("overdispersion", dist.HalfNormal(1.0))
    numpyro.sample("counts", dist.NegativeBinomial2(mean, overdispersion**-2), obs=SMALL_COUNTS)


def poisson_regression(dist: ModuleType) -> None:
    intercept = numpyro.sample("intercept", dist.Normal(0.0, 1.0))
    slope = numpyro.sample("slope", dist.Normal(0.0, 1.0))
    rate = 400_000 * jnp.exp(intercept + slope * COVARIATE)
    numpyro.sample("counts", dist.Poisson(rate), obs=LARGE_COUNTS)


def fit(model: Model, dist: ModuleType, site: str, samples: int) -> tuple[np.ndarray, int, float]:
    """The site's draws after as long a warm-up, their leapfrog steps, and the seconds they took."""
    kernel = NUTS(lambda: model(dist), max_tree_depth=MAX_TREE_DEPTH)

    def step(state: HMCState, _: None) -> tuple[HMCState, tuple[dict, jax.Array]]:
        state = kernel.sample(state, (), {})
        return state, (kernel.postprocess_fn((), {})(state.z), state.num_steps)

    chain = jax.jit(lambda state: jax.lax.scan(step, state, length=samples))
    state = jax.jit(lambda key: kernel.init(key, samples, None, (), {}))(jax.random.key(0))
    state = jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state)  # Compile only once.
    warm, _ = jax.block_until_ready(chain(state))
    start = time.perf_counter()
    _, (draws, steps) = jax.block_until_ready(chain(warm))
    seconds = time.perf_counter() - start
    return np.asarray(draws[site], np.float64), int(steps.sum()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--plot", default="count_models.png", help="where to save the plot")
    options = parser.parse_args()

    figure = Figure(figsize=(10, 4), layout="constrained")
    models = {nearly_poisson: "overdispersion", poisson_regression: "slope"}
    for axes, (model, site) in zip(figure.subplots(1, 2), models.items(), strict=True):
        title = model.__name__.replace("_", " ").capitalize().replace("pois", "Pois")
        print(f"{title}: the {site}")
        draws, effective = {}, {}
        for name, (dist, x64) in FITS.items():
            with jax.enable_x64(x64):
                draws[name], steps, seconds = fit(model, dist, site, options.samples)
            # A chain that never moves has no autocorrelation to estimate.
            moved = np.ptp(draws[name]) > 0
            effective[name] = float(effective_sample_size(draws[name][None])) if moved else 1
            print(
                f"{name:>11}: {draws[name].mean():.6f} +- {draws[name].std():.6f}, "
                f"{steps / options.samples:.0f} steps a sample of {seconds / steps * 1e6:.0f} us, "
                f"{effective[name] / seconds:.1f} effective samples a second",
                flush=True,
            )

        ours, wide = draws["jaxfix"], draws["float64"]
        error = 4 * np.sqrt(1 / effective["jaxfix"] + 1 / effective["float64"]) * wide.std()
        assert effective["jaxfix"] > options.samples / 20, "the chain did not mix"
        np.testing.assert_allclose([ours.mean(), ours.std()], [wide.mean(), wide.std()], 0, error)
        print(f"Checked: the mean and spread are within {error:.2g} of float64's.")

        bins = np.histogram_bin_edges(np.concatenate(list(draws.values())), 40)
        for name, values in draws.items():
            axes.hist(values, list(bins), histtype="step", linewidth=2, label=name)
        axes.set(title=title, xlabel=site, ylabel="draws", yscale="log")
        axes.legend()
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
