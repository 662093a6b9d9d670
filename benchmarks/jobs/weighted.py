"""Drawing classes from rows of weights."""

import functools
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

COMPARED_DRAWS = 16  # Up to here, comparing each draw with every class may beat a search.
FEW_DRAWS = 256  # Up to here, sampling with replacement may not store anything per class.
NUMPY_LOOP_ROWS = 64  # Generator.choice takes one row; past this, the Python loop is what is timed.


def multinomial(weights: Operand, draws: int, *, replacement: bool) -> Job:
    rows, classes = weights.shape

    def jax_choice(key: jax.Array, w: jax.Array) -> jax.Array:
        def one_row(row_key: jax.Array, row: jax.Array) -> jax.Array:
            return jax.random.choice(row_key, classes, (draws,), replacement, row)

        return jax.vmap(one_row)(jax.random.split(key, rows), w)

    def numpy_choice(numpy: ModuleType, w: np.ndarray) -> list[np.ndarray]:
        generator = numpy.random.default_rng()
        return [generator.choice(classes, draws, replacement, row / row.sum()) for row in w]

    forms = [
        Form(
            "jaxfix",
            "multinomial",
            lambda key, w: jaxfix.multinomial(key, w, draws, replacement, check=False),
        ),
        Form("jax", "random.choice", jax_choice),
        Form("torch", "multinomial", lambda torch, w: torch.multinomial(w, draws, replacement)),
    ]
    if rows <= NUMPY_LOOP_ROWS:
        forms.append(Form("numpy", "Generator.choice", numpy_choice))
    forms += _searches(classes, draws) if replacement else _races(draws)
    if draws == 1:
        forms += [
            Form(
                "jax", "random.categorical", lambda key, w: jax.random.categorical(key, jnp.log(w))
            ),
            Form("torch", "exponential and argmax", lambda _, w: recipes.torch_race(w).argmax(-1)),
            Form("numpy", "cumsum and compare", numpy_draw_one),
            Form("flashinfer.sampling", "sampling_from_probs", _flashinfer_draw_one),
        ]

    if not replacement:
        scratch_limit = 16 * weights.size
    elif draws <= FEW_DRAWS:
        scratch_limit = few_draws_scratch_limit(weights)
    elif 3 * draws <= classes:
        scratch_limit = int(0.6 * weights.size) + 150 * rows
    else:
        scratch_limit = 12 * weights.size
    kind = "distinct" if not replacement else "draw" if draws == 1 else "draws"
    description = f"{weights}, {operands.count(draws)} {kind}"
    return Job(description, (weights,), tuple(forms), operands.keys(), scratch_limit)


def vmapped_softmax(logits: Operand, draws: int) -> Job:
    """A per-row sampler under `vmap`, with a key per row, as a model would call it."""
    rows, classes = logits.shape

    def ours(key: jax.Array, row: jax.Array) -> jax.Array:
        return jaxfix.multinomial(key, jax.nn.softmax(row), draws, replacement=True, check=False)

    def theirs(key: jax.Array, row: jax.Array) -> jax.Array:
        return jax.random.choice(key, classes, (draws,), p=jax.nn.softmax(row))

    def searched(keys: jax.Array, x: jax.Array) -> jax.Array:
        points = jax.vmap(lambda key: jax.random.uniform(key, (draws,)))(keys)
        return recipes.jax_search("scan_unrolled", jax.nn.softmax(x), points)

    forms = [
        Form("jaxfix", "vmap of multinomial", jax.vmap(ours)),
        Form("jax", "vmap of random.choice", jax.vmap(theirs)),
        Form("jax", "cumsum and searchsorted (scan_unrolled)", searched),
    ]
    if draws == 1:
        # One draw needs no softmax, in either library.
        direct = jax.vmap(functools.partial(jaxfix.categorical, check=False))
        forms.append(Form("jaxfix", "vmap of categorical", direct))
        forms.append(Form("jax", "vmap of random.categorical", jax.vmap(jax.random.categorical)))
    kind = "draw" if draws == 1 else "draws"
    description = f"vmap over {logits}, {operands.count(draws)} {kind}"
    return Job(description, (logits,), tuple(forms), operands.keys(rows))


def few_draws_scratch_limit(rows_of_classes: Operand) -> int:
    return rows_of_classes.nbytes // 50 + 16 * rows_of_classes.shape[0]


def numpy_draw_one(numpy: ModuleType, weights: np.ndarray) -> np.ndarray:
    cdf = weights.cumsum(axis=-1)
    points = numpy.random.default_rng().random((len(cdf), 1), cdf.dtype) * cdf[:, -1:]
    return np.asarray((cdf > points).argmax(axis=-1))


def _searches(classes: int, draws: int) -> list[Form]:
    """`random.choice` already searches by the default method."""

    def torch_search(torch: ModuleType, w: Any) -> Any:
        return recipes.torch_search(torch, w, torch.rand(len(w), draws, device=recipes.device()))

    methods = ["scan_unrolled"]
    if draws <= COMPARED_DRAWS:
        methods.append("compare_all")
    if draws >= classes:  # It sorts the classes with the draws.
        methods.append("sort")
    return [
        *(recipes.search_form(m, bound(_jax_search, m, draws)) for m in methods),
        Form("torch", "cumsum and searchsorted", torch_search),
    ]


def _jax_search(method: str, draws: int, key: jax.Array, weights: jax.Array) -> jax.Array:
    return recipes.jax_search(method, weights, jax.random.uniform(key, (len(weights), draws)))


def _races(draws: int) -> list[Form]:
    def jax_race(key: jax.Array, w: jax.Array) -> jax.Array:
        return recipes.top_k(w / jax.random.exponential(key, w.shape), draws)[1]

    def numpy_race(numpy: ModuleType, w: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            times = numpy.random.default_rng().standard_exponential(w.shape, w.dtype) / w
        first = times.argpartition(draws - 1)[:, :draws]
        return np.take_along_axis(first, np.take_along_axis(times, first, -1).argsort(), -1)

    return [
        Form("jax", "exponential and top_k", jax_race),
        Form("torch", "exponential and topk", lambda _, w: recipes.torch_race(w).topk(draws)[1]),
        Form("numpy", "exponential and argpartition", numpy_race),
    ]


def _flashinfer_draw_one(sampling: ModuleType, weights: Any) -> Any:
    # FlashInfer takes probabilities, and stops reading a row once it has passed its random number.
    return sampling.sampling_from_probs(
        weights / weights.sum(dim=-1, keepdim=True), deterministic=False
    )
