"""Particle resampling, beside the `cumsum` and `searchsorted` that the peers' users write."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from benchmarks import operands
from benchmarks.jobs import recipes
from benchmarks.operands import Operand
from benchmarks.workload import Form, Job, bound


def resample(weights: Operand, method: Any, *, log: bool = False) -> Job:
    forms = [
        Form(
            "jaxfix",
            "resample",
            lambda key, w: jaxfix.resample(key, w, method=method, log=log, check=False),
        ),
        *(
            recipes.search_form(search, bound(_jax_resample, method, log, search))
            for search in (*recipes.SEARCHES, "sort")
        ),
    ]
    if method == "systematic":
        forms.append(Form("jax", "cumsum, scatter and cumsum", bound(_jax_count_points, log)))
    if method != "residual":
        forms.append(Form("torch", "cumsum and searchsorted", bound(_torch_resample, method, log)))
    if method != "residual" and not log:
        forms.append(Form("numpy", "cumsum and searchsorted", bound(_numpy_resample, method)))
    description = f"{method} resampling, {weights}"
    limit = (16 if method == "residual" else 12) * weights.size  # With a draw for each class.
    return Job(description, (weights,), tuple(forms), operands.keys(), limit)


def _jax_weights(log: bool, given: jax.Array) -> jax.Array:
    return jnp.exp(given - given.max(axis=-1, keepdims=True)) if log else given


def _jax_resample(
    method: str, log: bool, search: str, key: jax.Array, given: jax.Array
) -> jax.Array:
    weights = _jax_weights(log, given)
    rows, n = weights.shape
    slots = jnp.arange(n)
    if method in ("systematic", "stratified"):
        offsets = jax.random.uniform(key, (rows, 1 if method == "systematic" else n))
        return recipes.jax_search(search, weights, (slots + offsets) / n)
    if method == "multinomial":
        arrivals = jnp.cumsum(jax.random.exponential(key, (rows, n + 1)), axis=-1)
        return recipes.jax_search(search, weights, arrivals[:, :-1] / arrivals[:, -1:])

    # Residual. JAX is spared the sort that would put these ancestors in order, as jaxfix's are.
    expected = weights * (n / weights.sum(axis=-1, keepdims=True))
    copies = expected.astype(jnp.int32)
    certain = jax.vmap(lambda row: jnp.repeat(slots, row, total_repeat_length=n))(copies)
    drawn = recipes.jax_search(search, expected - copies, jax.random.uniform(key, (rows, n)))
    return jnp.where(slots < copies.sum(axis=-1, keepdims=True), certain, drawn)


def _jax_count_points(log: bool, key: jax.Array, given: jax.Array) -> jax.Array:
    """Evenly spaced points need no search: each class can count those before its end."""
    rows, n = given.shape

    def one_row(weights: jax.Array, offset: jax.Array) -> jax.Array:
        cdf = jnp.cumsum(weights)
        points_before = jnp.ceil(cdf * (n / cdf[-1]) - offset).astype(jnp.int32)
        ended = jnp.zeros(n, jnp.int32).at[points_before].add(1, mode="drop")
        return jnp.minimum(jnp.cumsum(ended), n - 1)

    return jax.vmap(one_row)(_jax_weights(log, given), jax.random.uniform(key, (rows,)))


def _torch_resample(method: str, log: bool, torch: ModuleType, given: Any) -> Any:
    weights = (given - given.amax(-1, keepdim=True)).exp_() if log else given
    rows, n = weights.shape
    if method == "multinomial":
        arrivals = torch.empty(rows, n + 1, device=recipes.device()).exponential_().cumsum(-1)
        return recipes.torch_search(torch, weights, arrivals[:, :-1] / arrivals[:, -1:])
    offsets = torch.rand(rows, 1 if method == "systematic" else n, device=recipes.device())
    cdf = weights.cumsum(-1)
    points = (torch.arange(n, dtype=cdf.dtype, device=recipes.device()) + offsets).mul_(
        cdf[:, -1:] / n
    )
    return torch.searchsorted(cdf, points, out_int32=True).clamp_(max=n - 1)


def _numpy_resample(method: str, numpy: ModuleType, weights: np.ndarray) -> list[np.ndarray]:
    generator, n = numpy.random.default_rng(), weights.shape[-1]

    def points() -> np.ndarray:
        if method == "multinomial":
            arrivals = generator.standard_exponential(n + 1, np.float32).cumsum()
            return np.asarray(arrivals[:-1] / arrivals[-1])
        offsets = generator.random(1 if method == "systematic" else n, np.float32)
        return np.asarray((np.arange(n, dtype=np.float32) + offsets) / n)

    return [cdf.searchsorted(points() * cdf[-1]) for cdf in weights.cumsum(axis=-1)]
