"""Were Dole's voters older than Clinton's? A permutation test with batched `randperm`.

The data are 944 answers to the 1996 American National Election Study, which ship with statsmodels.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import stats
from statsmodels.datasets import anes96

import jaxfix

BATCH = 2000

Shuffler = Callable[[Array, int], Array]


def shuffle_with_jax(keys: Array, n: int) -> Array:
    return jax.vmap(lambda key: jax.random.permutation(key, n))(keys)


@partial(jax.jit, static_argnums=0)
def count_as_extreme(shuffle: Shuffler, key: Array, ages: Array, for_dole: Array) -> Array:
    """Count the shuffles of one batch in which Dole's voters are at least as old as observed."""
    orders = shuffle(jax.random.split(key, BATCH), len(ages))  # A permutation for each key.
    # The group sizes are fixed, so total age ranks shuffles as the gap in means does, and exactly.
    return jnp.sum((ages[orders] * for_dole).sum(axis=1) >= (ages * for_dole).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=50, help=f"of {BATCH} shuffles each")
    batches = parser.parse_args().batches
    shuffles = batches * BATCH

    survey = anes96.load_pandas().data
    ages, for_dole = survey["age"].to_numpy(np.int32), survey["vote"].to_numpy(bool)
    dole, clinton = ages[for_dole], ages[~for_dole]
    print(f"Mean age: {dole.mean():.1f} of {len(dole)} for Dole, ", end="")
    print(f"{clinton.mean():.1f} of {len(clinton)} for Clinton. Shuffling {shuffles} times...")

    keys = list(jax.random.split(jax.random.key(0), batches))
    data = jax.device_put((ages, for_dole))
    p_values = {}
    for name, shuffle in (("jaxfix", jaxfix.randperm), ("plain JAX", shuffle_with_jax)):
        int(count_as_extreme(shuffle, keys[0], *data))  # Compile before the clock starts.
        start = time.perf_counter()
        as_extreme = sum(int(count_as_extreme(shuffle, key, *data)) for key in keys)
        p_values[name] = (as_extreme + 1) / (shuffles + 1)
        print(
            f"{name:>9}: p = {p_values[name]:.4f} in {time.perf_counter() - start:.2f} s",
            flush=True,
        )

    start = time.perf_counter()
    expected = stats.permutation_test(
        (dole, clinton),
        lambda first, second, axis: first.mean(axis) - second.mean(axis),
        n_resamples=shuffles,
        batch=BATCH,
        alternative="greater",
        rng=0,
    ).pvalue
    print(f"    SciPy: p = {expected:.4f} in {time.perf_counter() - start:.2f} s")

    tolerance = 4 * math.sqrt(2 * expected * (1 - expected) / shuffles)
    np.testing.assert_allclose(p_values["jaxfix"], expected, rtol=0, atol=tolerance)
    print(f"Checked: the p-value is within four standard errors ({tolerance:.2g}) of SciPy's.")


if __name__ == "__main__":
    main()
