"""Digests of the draws along every path of the samplers, in every width. None may ever change.

To pin a new group, add it to `GROUPS` and append to tests/data/digests.txt what this prints:
python -m tests.runtime.test_golden_paths 'the group'
"""

import functools
import hashlib
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfix
from jaxfix._backend import host
from tests.helpers import DATA, FLOATS

pytestmark = [
    pytest.mark.kernels,
    pytest.mark.skipif(host.rigged, reason="the rigged build has other random words"),
]

# Inputs come from integer arithmetic and IEEE sums and products, which no library can change.


def words(seed, *shape):
    x = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64(seed << 40 | 1)
    for _ in range(3):
        x *= np.uint64(6364136223846793005)
        x ^= x >> np.uint64(29)
    return x.reshape(shape)


def fixed_keys(*shape):
    return jax.random.wrap_key_data(words(0, *shape, 2).astype(np.uint32), impl="threefry2x32")


def uniform(seed, *shape):
    return (words(seed, *shape) >> np.uint64(11)) * 2.0**-53


def bell(seed, *shape):
    """Mean 0 and variance 1."""
    return 2 * (uniform(seed, *shape) + uniform(seed + 1, *shape) + uniform(seed + 2, *shape)) - 3


def chopped(x, dtype):
    """Drops the bits that `dtype` has no room for, so that the cast has nothing to round."""
    info = jnp.finfo(dtype)
    last_place = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
    return np.ldexp(np.trunc(np.ldexp(x, -last_place)), last_place).astype(dtype)


def weight_rows(classes, dtype):
    """Even; over 20 octaves, a third absent; a few that hold most of the mass; subnormal."""
    even = uniform(1, classes)
    spread = np.ldexp(even, (words(2, classes) % 20).astype(np.int32) - 10)
    rows = [
        even,
        np.where(np.arange(classes) % 3 == 1, 0, spread),
        np.where(np.arange(classes) % 997 == 3, 4000 * even, even / 8),
        np.ldexp(np.floor(1 + 100 * even), jnp.finfo(dtype).minexp - 7),
    ]
    return chopped(np.stack(rows), dtype)


def logit_rows(classes, dtype):
    z, index = bell(3, classes), np.arange(classes)
    ten_tokens = index % max(classes // 10, 2) == 1
    lowest = float(jnp.finfo(dtype).min)
    rows = [
        3 * z,
        z / 64,  # So flat that a small top-p cuts every trial.
        z + 6000 / (index + 300) - 90,  # Likely tokens first, as in a real vocabulary.
        z + 14 * (index == classes - 2),  # One token that every filter keeps, alone.
        np.floor(z),
        np.where(index % 2, 0.0, -0.0),
        np.sort(3 * z),
        np.sort(3 * z)[::-1],
        np.where(index % 3, -np.inf, 3 * z),
        np.where(ten_tokens, z, -np.inf),
        np.where(ten_tokens, z, max(-1e9, lowest)),
        np.where(index % 2, z, lowest),
    ]
    return chopped(np.stack(rows), dtype)


def weighted(draws, key, keys, weights, logits):
    results = {}
    for count in draws:
        results[f"{count} draws"] = jaxfix.multinomial(key, weights, count, True)
        shape = (count, len(logits))
        results[f"{count} from logits"] = jaxfix.categorical(key, logits, shape=shape)
    results["many keys"] = jaxfix.multinomial(keys[:, None], weights, 2, True)
    return results


def distinct(draws, key, keys, weights, logits):
    results = {}
    for count in draws:
        results[f"{count} draws"] = jaxfix.multinomial(key, weights, count, check=False)
        shape = (count, len(logits))
        results[f"{count} from logits"] = jaxfix.categorical(
            key, logits, -1, shape, False, check=False
        )
    return results


def resampled(draws, key, keys, weights, logits):
    return {
        f"{method} {count}": (
            jaxfix.resample(key, weights, count, method=method),
            jaxfix.resample(key, logits[:5], count, method=method, log=True),
        )
        for method in ("systematic", "stratified", "residual", "multinomial")
        for count in draws
    }


def filtered(requests, key, keys, weights, logits):
    """Each row of logits under each request's settings, with and without its log-probability."""
    classes = logits.shape[-1]

    def in_turn(dtype, *values):
        return np.resize(np.array(values, dtype), requests)

    heat = in_turn(np.float32, 1, 0.7, 2, 0.1, 1, 1.5, 0)
    k = {"top_k": in_turn(np.int32, 50, 2, 0, 1000, 5, 1, classes - 1, 3000, classes)}
    p = {"top_p": in_turn(np.float32, 0.95, 0.3, 0.001, 0.8, 0.999, 1, 0.5, 0)}
    m = {"min_p": in_turn(np.float32, 0.05, 0.5, 0, 1e-4, 1)}
    each = jnp.broadcast_to(logits[:, None], (len(logits), requests, classes))

    def both(key, logits, **settings):
        sample = functools.partial(jaxfix.sample_logits, key, logits, **settings)
        return sample(), sample(return_logprob=True)

    filters = [{}, k, p, m, k | p, k | m, p | m, k | p | m]
    results = {
        " ".join(settings) or "no filter": both(key, each, temperature=heat, **settings)
        for settings in filters
    }
    results["constants"] = both(key, logits, top_k=min(50, classes // 2), top_p=0.9)
    results["many keys"] = both(keys[:, None], logits, top_p=0.3)
    return results


def longest_filtered(repeats, key, keys, weights, logits):
    """Rows made so long that top-p's masses could overflow: over 2^21 classes."""
    longest = jnp.tile(logits[:3], repeats)
    sample = functools.partial(jaxfix.sample_logits, keys[:4, None], longest)
    return {
        "no filter": sample(),
        "top_p": (sample(top_p=0.3), sample(top_p=0.9, return_logprob=True)),
        "top_k top_p": sample(top_k=1000, top_p=0.9, return_logprob=True),
    }


def decoded(requests, key, keys, weights, logits):
    """The rest of a decoding step. Each request has its own settings."""
    classes = logits.shape[-1]

    def in_turn(dtype, *values):
        return np.resize(np.array(values, dtype), (requests, 1))

    heat = {"temperature": in_turn(np.float32, 1, 0.7, 2, 0.1, 1, 1.5, 0)}
    filters = heat | {
        "top_k": in_turn(np.int32, 50, 2, 0, 1000, 0, 0, classes - 1, 3000),
        "top_p": in_turn(np.float32, 0.95, 0.3, 0.001, 0.8, 1),
        "min_p": in_turn(np.float32, 0, 0.05, 0),
    }
    every_class = np.arange(classes)[None, None]
    target = logits[(np.arange(len(logits))[:, None] + np.arange(4)) % len(logits)]
    draft = target[:, :3].at[..., ::2].add(0.5)
    results = {"top_logprobs": jaxfix.top_logprobs(logits, 9, **heat)}
    for name, settings in [("", heat), (" keep", filters), (" first", filters | {"ties": "first"})]:
        draw = functools.partial(jaxfix.sample_logits, key, logits, **settings, return_logprob=True)
        drafts = jnp.stack(
            [jaxfix.sample_logits(keys[i], draft[:, i], **settings) for i in range(3)], axis=-1
        )
        verify = functools.partial(jaxfix.verify_draft, key, drafts, **settings)
        results[f"draws{name}"] = draw(), draw(method="gumbel")
        results[f"token_logprobs{name}"] = jaxfix.token_logprobs(logits, every_class, **settings)
        results[f"verify_draft{name}"] = verify(draft, target), verify(None, target)
    return results


def counted(totals, key, keys, weights, logits):
    return {f"n = {n}": jaxfix.multinomial_counts(key, n, weights) for n in totals}


def tabled(updates, key, keys, weights, logits):
    """The stored sums as well as the draws."""
    indices = (words(4, updates) % weights.shape[-1]).astype(np.int32)

    def use(rows, log):
        table = jaxfix.WeightTable(rows, log=log).set(indices, rows[:, 1 : updates + 1])
        drawn = table.sample(key, 50)
        return jax.tree.leaves(table)[1:], drawn, table.probability(drawn)

    return {"weights": use(weights, False), "logits": use(logits, True)}


# Rows change route after 512, 4096, 16384 and 65536 classes.
GROUPS = {
    f"{family.__name__} {classes}": (functools.partial(family, sizes), classes)
    for family, classes, sizes in [
        (weighted, 13, (1, 200)),
        (weighted, 4096, (1, 5000)),
        (weighted, 20011, (1, 7, 1400, 30000)),
        (distinct, 13, (2, 13)),
        (distinct, 4096, (9, 4096)),
        (distinct, 20011, (9, 20011)),
        (distinct, 70001, (9, 9000)),
        (resampled, 13, (100,)),
        (resampled, 4096, (4096,)),
        (resampled, 20011, (300, 50000)),
        (filtered, 13, 18),
        (filtered, 4096, 18),
        (filtered, 4097, 18),
        (filtered, 70001, 9),
        (decoded, 13, 16),
        (decoded, 20011, 8),
        (longest_filtered, 20011, 105),
        (counted, 13, (70, 2**31 - 1)),
        (counted, 20011, (5000, 10**7)),
        (tabled, 20011, 9),
    ]
}


def digest(arrays):
    sha = hashlib.sha256()
    for array in map(np.asarray, jax.tree.leaves(arrays)):
        sha.update(array.astype("<f4" if array.dtype == np.float32 else "<i8").tobytes())
    return sha.hexdigest()[:16]


def lines(group, dtype):
    function, classes = GROUPS[group]
    with jax.enable_x64(dtype == np.float64):
        rows = weight_rows(classes, dtype), logit_rows(classes, dtype)
        results = jax.jit(function)(fixed_keys(1)[0], fixed_keys(16), *rows)
        return [f"{group}, {dtype}, {name}: {digest(result)}" for name, result in results.items()]


def pinned_lines():
    return (DATA / "digests.txt").read_text().splitlines()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("group", GROUPS)
def test_draws_and_log_probabilities_are_pinned(group, dtype, device):
    pinned = [line for line in pinned_lines() if line.startswith(f"{group}, {dtype}, ")]
    assert sorted(lines(group, dtype)) == sorted(pinned)


def test_each_pinned_call_takes_a_path_of_its_own():
    """With no whole copies to give, say, residual resampling would equal the multinomial method."""
    calls = [line.split(", ") for line in pinned_lines()]
    assert {group for group, *_ in calls} == set(GROUPS)
    assert len({(group, dtype, call.split()[-1]) for group, dtype, call in calls}) == len(calls)


if __name__ == "__main__":
    for name in sys.argv[1:] or GROUPS:
        for float_type in FLOATS:
            print(*lines(name, float_type), sep="\n")
