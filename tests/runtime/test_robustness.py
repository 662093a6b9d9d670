"""Threads, replayed CUDA graphs, dirty or exhausted memory, and very large arrays."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

import jaxfix
from tests.calls import BY_ROW, assert_same_results, operands, stack, together
from tests.helpers import assert_distributed, assert_share, key, keys, random_rows


@jax.jit
def large_jobs(key, x):
    """Large enough for the CPU's thread pool, and for every CUDA workspace."""
    some = x[:, :3000]
    table = jaxfix.WeightTable(x).set(np.arange(3000) ** 2 % 70001, some)
    filters, drafts = {"top_p": 0.9, "ties": "first"}, x.argmax(axis=1)
    return [
        table.set(np.arange(40) ** 3, some[:, :40]).sample(key, 5000),
        jaxfix.multinomial_counts(key, 10**9, x),
        jaxfix.multinomial(key, x, 5, True),
        jaxfix.multinomial(key, x, 20000, True),
        jaxfix.multinomial(key, x, 3000),
        jaxfix.sample_logits(key, x, temperature=50.0, top_k=900, top_p=0.9, return_logprob=True),
        jaxfix.sample_logits(key, x, temperature=50.0, method="gumbel"),
        jaxfix.filter_logits(x, temperature=50.0, **filters),
        jaxfix.token_logprobs(x, drafts, temperature=50.0, **filters),
        jaxfix.top_logprobs(x, 20),
        jaxfix.verify_draft(key, drafts[1:], x[1:], x, temperature=50.0),
        jaxfix.resample(key, x),
        jaxfix.resample(key, x, method="residual"),
        jaxfix.randperm(key, 100000),
        jaxfix.randperm(key, 10**9, k=5000),
        jaxfix.divmod(x, 0.01),
        jaxfix.digamma(x),
    ]


WEIGHTS = random_rows(0, (6, 2, 70001))


def test_calls_from_several_threads(device):
    jobs = jax.device_put(list(zip(keys(6), WEIGHTS, strict=True)), device)
    expected = [jax.device_get(large_jobs(*job)) for job in jobs]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda job: jax.device_get(large_jobs(*job)), jobs * 3))
    assert_same_results(results, expected * 3)


def on_the_cpu(function, *args):
    return jax.device_get(function(*jax.device_put(args, jax.devices("cpu")[0])))


def test_replays_of_a_cuda_graph(gpu):
    """Each step also finds the workspace as the step before left it."""

    def steps(batch, weights):
        return lax.scan(lambda _, job: (None, large_jobs(*job)), None, (batch, weights))[1]

    options = {"xla_gpu_graph_min_graph_size": 1}
    compiled = jax.jit(steps, compiler_options=options)
    for seed in (0, 1, 0):
        batch = keys(6, seed)
        expected = stack(on_the_cpu(large_jobs, *job) for job in zip(batch, WEIGHTS, strict=True))
        for _ in range(3):
            assert_same_results(compiled(*jax.device_put((batch, WEIGHTS), gpu)), expected)


@pytest.mark.parametrize("byte", [0xFF, 0x01])
def test_nothing_relies_on_memory_being_zero(byte, gpu):
    args = jax.device_put((key(), WEIGHTS[0]), gpu)
    # The allocator hands these blocks out again.
    jax.block_until_ready([jnp.full(2**n, byte, np.uint8, device=gpu) for n in [*range(8, 27)] * 3])
    assert_same_results(large_jobs(*args), on_the_cpu(large_jobs, *args))


def test_running_out_of_memory_leaves_the_process_usable(gpu):
    batch = jax.device_put(keys(1024), gpu)
    before = np.asarray(jaxfix.randperm(batch, 5000))
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jaxfix.randperm(batch, 2**28).block_until_ready()
    assert_array_equal(jaxfix.randperm(batch, 5000), before)


def test_more_than_65535_short_rows(device):
    function, args = jax.jit(together(BY_ROW)), (keys(70000), *operands(70000))
    some = np.array([0, 65535, 65536, 69999])
    results = jax.tree.map(lambda x: np.asarray(x)[some], function(*args))
    assert_same_results(results, function(*(x[some] for x in args)))


def test_rows_past_32_bits_get_positions_of_two_words():
    weights = jax.ShapeDtypeStruct((2**16, 2**16 + 1, 2), np.float16)
    draw = jax.jit(lambda w: jaxfix.multinomial(key(), w, 1, check=False))
    assert "tensor<65536x65537x0xi32>" in draw.lower(weights).as_text()  # The kernel counts them.
    lowered = draw.trace(weights).lower(lowering_platforms=("tpu",)).as_text()
    assert "tensor<65536x65537xui64>" in lowered
    assert "tensor<65536x65537x2xui32>" in lowered


def weights_on_device(rows, classes, dtype):
    """Each row is a function of its index, and a seventh of it is zero."""
    return ((rows[:, None] + jnp.arange(classes)) % 7).astype(dtype)


LONG_ROWS = {
    "few draws": lambda key, x: jaxfix.multinomial(key, x, 3, True),
    "many draws": lambda key, x: jaxfix.multinomial(key, x, 500, True),
    "distinct": lambda key, x: jaxfix.multinomial(key, x, 3),
    "filters": lambda key, x: jaxfix.sample_logits(key, x, top_k=900, top_p=0.9),
    "gumbel": lambda key, x: jaxfix.sample_logits(key, x, method="gumbel"),
    "filter_logits": lambda key, x: jaxfix.filter_logits(x, top_k=900, ties="first")[:, :4200],
    "token_logprobs": lambda key, x: jaxfix.token_logprobs(x, np.arange(7)[None]),
    "top_logprobs": lambda key, x: jaxfix.top_logprobs(x, 5)[1],
    "verify_draft": lambda key, x: jaxfix.verify_draft(key, np.int32([]), None, x[:, None])[0],
    "residual": lambda key, x: jaxfix.resample(key, x, 50, method="residual"),
    "counts": lambda key, x: jaxfix.multinomial_counts(key, 10**6, x),
    "table": lambda key, x: jaxfix.WeightTable(x).set(np.array([5]), 99).sample(key, 50),
    "shuffle": lambda key, x: jaxfix.randperm(key, x.shape[-1]),
    "partial shuffle": lambda key, x: jaxfix.randperm(key, 10**9, k=x.shape[-1] // 2),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        *((name, 66000, 4200) for name in LONG_ROWS),
        *((name, 2**15 + 1, 2**17) for name in ("few draws", "distinct", "filters", "table")),
        *((name, 2**15 + 1, 2**17) for name in ("filter_logits", "token_logprobs", "verify_draft")),
        ("few draws", 2**24 + 1, 256),
        ("shuffle", 2**22 + 1, 1024),
    ],
)
def test_very_many_rows_and_arrays_past_32_bits(name, rows, classes, gpu):
    def function(batch, index):
        return LONG_ROWS[name](batch, weights_on_device(index, classes, jnp.bfloat16))

    some, batch = np.array([0, rows // 2, rows - 2, rows - 1]), keys(rows)
    whole = jax.jit(function)(batch, jnp.arange(rows))
    results = [np.asarray(lax.index_in_dim(whole, int(row), keepdims=False)) for row in some]
    assert_array_equal(results, on_the_cpu(jax.jit(function), batch[some], some))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "function",
    [lambda x: jaxfix.remainder(x, 0.3), lambda x: jaxfix.fmod(x, x[:, :1]), jaxfix.digamma],
    ids=["scalar divisor", "divisor per row", "digamma"],
)
def test_elementwise_past_32_bits(function, gpu):
    def on_rows(index):
        return function(weights_on_device(index, 2**16 + 1, np.float16) + 1)

    rows = 2**16 + 3
    result = jax.jit(on_rows)(jnp.arange(rows))
    for first in (0, 2**15 - 2, rows - 5):
        expected = on_the_cpu(jax.jit(on_rows), np.arange(first, first + 5))
        assert_same_results(lax.slice_in_dim(result, first, first + 5), expected)


@pytest.mark.exhaustive
def test_the_most_classes(gpu):
    classes = 2**31 - 1
    weights = jax.jit(lambda: jnp.pad(jnp.ones(3, np.float16), (classes - 3, 0)))()
    last = np.arange(classes - 3, classes)
    for draws in (99, 2**21):
        drawn = jaxfix.multinomial(key(), weights, draws, True)
        assert_array_equal(np.unique(np.asarray(drawn)), last)
    assert_array_equal(np.sort(np.asarray(jaxfix.multinomial(key(), weights, 3))), last)
    assert int(jaxfix.sample_logits(key(), weights, top_k=3)) in last


@pytest.mark.exhaustive
def test_drawing_all_of_half_a_billion(gpu):
    """So many take three levels of partitions. Entries then often tie."""
    n = 2**29 + 1
    weights = jax.jit(lambda: 1 + (jnp.arange(n) % 7).astype(np.float16))()
    order = jaxfix.multinomial(key(), weights, n)
    assert int(jnp.zeros(n, np.int32).at[order].set(1, wrap_negative_indices=False).sum()) == n
    first = on_the_cpu(lambda w: jaxfix.multinomial(key(), w, 2**25), np.asarray(weights))
    assert_array_equal(order[: 2**25], first)


@pytest.mark.exhaustive
def test_a_shuffle_of_a_billion(gpu):
    n = 10**9
    order = jaxfix.randperm(key(), n)

    @jax.jit
    def summary(order):
        seen = jnp.zeros(n, np.int32).at[order].set(1, wrap_negative_indices=False)
        return seen.sum(), (order == jnp.arange(n)).sum(), (order[1:] > order[:-1]).sum()

    distinct, fixed, ascents = map(int, summary(order))
    assert distinct == n
    assert fixed < 10
    assert abs(ascents - (n - 1) / 2) < 4.5 * np.sqrt((n + 1) / 12)
    sample = np.asarray(order[::1000])
    assert_distributed(np.arange(10**6) // 10**5 * 10 + sample // 10**8, np.ones(100))
    assert_share(sample % 2, 0.5)
