"""Does free care bring more visits to the doctor? A bootstrap with `multinomial_counts`.

The data are 20,190 yearly records of the RAND Health Insurance Experiment, which ship with
statsmodels. They are treated as independent. A resample is the count of each distinct value, so its
cost does not grow with the number of records.
"""

import argparse
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure
from statsmodels.datasets import randhie

import jaxfix
from timing import seconds

Counter = Callable[[Array, Array, int], Array]
Group = tuple[Array, Array]  # The distinct numbers of visits, and how many records have each.


def count_with_jaxfix(key: Array, records: Array, resamples: int) -> Array:
    return jaxfix.multinomial_counts(key, records.sum(), records, shape=(resamples,))


def count_with_jax(key: Array, records: Array, resamples: int) -> Array:
    shares = jnp.broadcast_to(records / records.sum(), (resamples, len(records)))
    return jax.random.multinomial(key, records.sum(), shares)


@partial(jax.jit, static_argnums=(0, 1))
def bootstrap(count: Counter, resamples: int, key: Array, groups: list[Group]) -> Array:
    """The first group's mean less the second's, in each resample."""
    first, second = (
        count(key, records, resamples) @ visits / records.sum()
        for key, (visits, records) in zip(jax.random.split(key), groups, strict=True)
    )
    return first - second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resamples", type=int, default=50_000)
    parser.add_argument("--plot", default="bootstrap.png", help="where to save the plot")
    options = parser.parse_args()

    data = randhie.load_pandas().data
    is_free = (data["lncoins"] == 0) & (data["idp"] == 0)  # No coinsurance, and no deductible.
    free, paid = (data["mdvis"][rows].to_numpy(np.int32) for rows in (is_free, ~is_free))
    print(f"Visits a year: {free.mean():.2f} in {len(free)} records with free care, ", end="")
    print(f"{paid.mean():.2f} in {len(paid)} without. Resampling {options.resamples} times...")
    groups = [jnp.unique(visits, return_counts=True) for visits in (free, paid)]

    gaps = {}
    for name, count in (("jaxfix", count_with_jaxfix), ("plain JAX", count_with_jax)):
        arguments = count, options.resamples, jax.random.key(0), groups
        gaps[name] = np.asarray(bootstrap(*arguments), np.float64)
        low, high = np.quantile(gaps[name], [0.025, 0.975])
        print(
            f"{name:>9}: {low:.3f} to {high:.3f} more visits (95%), "
            f"in {seconds(bootstrap, *arguments):.2f} s",
            flush=True,
        )

    # A difference of means is one of the few statistics whose bootstrap moments are known exactly.
    mean, std = free.mean() - paid.mean(), np.sqrt(free.var() / len(free) + paid.var() / len(paid))
    tolerance = 4 * std / np.sqrt(options.resamples)
    found = gaps["jaxfix"].mean(), gaps["jaxfix"].std()
    np.testing.assert_allclose(found, (mean, std), rtol=0, atol=tolerance)
    print(f"Checked: the mean and spread are within {tolerance:.2g} of {mean:.4f} and {std:.4f}.")

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.hist(gaps["jaxfix"], bins=80, label="resamples")
    axes.axvspan(*np.quantile(gaps["jaxfix"], [0.025, 0.975]), alpha=0.15, label="95% interval")
    axes.axvline(mean, color="black", label="observed")
    axes.set(title="The effect of free care", xlabel="more visits a year", ylabel="resamples")
    axes.legend()
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
