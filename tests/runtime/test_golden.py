"""What a key draws must never change. A failure here breaks every seeded program."""

import hashlib

import numpy as np
import pytest

import jaxfix
from jaxfix._backend import host
from tests.helpers import key

pytestmark = [
    pytest.mark.kernels,
    pytest.mark.usefixtures("device"),
    pytest.mark.skipif(host.rigged, reason="the rigged build has other random words"),
]


def values(*shape):
    """Multiples of 1/8 from 0 to 12, by arithmetic that no library version can change."""
    return np.float32(np.arange(np.prod(shape), dtype=np.int64) ** 2 % 97 / 8).reshape(shape)


CALLS = {
    "multinomial": lambda k, n: jaxfix.multinomial(k, values(2, n), 3, True),
    "multinomial many": lambda k, n: jaxfix.multinomial(k, values(n), n, True),
    "multinomial distinct": lambda k, n: jaxfix.multinomial(k, values(2, n), n // 3),
    "counts": lambda k, n: jaxfix.multinomial_counts(k, n, values(2, n)),
    "counts many": lambda k, n: jaxfix.multinomial_counts(k, 10**9, values(2, n)),
    "table": lambda k, n: jaxfix.WeightTable(values(2, n)).set(np.array([6]), 0).sample(k, 3),
    "categorical": lambda k, n: jaxfix.categorical(k, values(3, n), shape=(2, 3)),
    "categorical distinct": lambda k, n: jaxfix.categorical(k, values(n), -1, (6,), False),
    "sample_logits": lambda k, n: jaxfix.sample_logits(k, values(6, n), temperature=4.0),
    "sample_logits filtered": lambda k, n: jaxfix.sample_logits(
        k, values(6, n), temperature=4.0, top_k=n // 2, top_p=0.9, min_p=0.2
    ),
    **{
        f"resample {method}": lambda k, n, m=method: jaxfix.resample(k, values(n), 6, method=m)
        for method in ("systematic", "stratified", "residual", "multinomial")
    },
    # Six draws from 20000 classes give none a whole copy, and so equal the multinomial method's.
    "resample copies": lambda k, n: jaxfix.resample(k, values(n), 3 * n, method="residual"),
    "randperm": lambda k, n: jaxfix.randperm(k, n),
    "randperm prefix": lambda k, n: jaxfix.randperm(k, 5 * n, k=n),
    "randperm partial": lambda k, n: jaxfix.randperm(k, 6 * n + 1, k=n),
    "choice": lambda k, n: jaxfix.choice(k, n, (6,)),
    "choice weighted": lambda k, n: jaxfix.choice(k, n, (6,), p=values(n)),
    "permutation": lambda k, n: jaxfix.permutation(k, np.arange(2 * n).reshape(n, 2), 0, True),
}

# The first draws from 10 classes, and a digest of all the draws from 20000.
GOLDEN = {
    "multinomial": ([6, 6, 8, 6, 0, 4], "21947e4b2212ade9"),
    "multinomial many": ([6, 6, 8, 6, 7, 9], "3cb7d7506137434a"),
    "multinomial distinct": ([8, 4, 6, 7, 9, 8], "8b5557380eab7ed7"),
    "counts": ([0, 0, 0, 1, 0, 0], "76846aa4d5d2381f"),
    "counts many": ([0, 3509794, 14032565, 31587211, 56127486, 87709581], "1bd4e0fd322b8d13"),
    "table": ([7, 7, 9, 7, 0, 3], "bf553fe2e3333285"),
    "categorical": ([9, 7, 4, 9, 3, 4], "e72feea2993593d2"),
    "categorical distinct": ([9, 8, 7, 6, 4, 5], "3311b3e4855ee909"),
    "sample_logits": ([6, 7, 4, 1, 6, 8], "8da5f4ea34fd2223"),
    "sample_logits filtered": ([7, 7, 4, 1, 7, 3], "0dba1de3c0cee22c"),
    "resample systematic": ([3, 6, 7, 8, 8, 9], "0a6af1b54418d5a6"),
    "resample stratified": ([3, 6, 7, 8, 9, 9], "088056c4530925b1"),
    "resample residual": ([4, 5, 5, 7, 8, 9], "1c80176ecfc9c471"),
    "resample multinomial": ([3, 4, 4, 6, 6, 9], "1c80176ecfc9c471"),
    "resample copies": ([2, 2, 3, 4, 4, 4], "479bbd2716ffd426"),
    "randperm": ([2, 9, 3, 0, 8, 5], "686240914078ec60"),
    "randperm prefix": ([10, 46, 13, 4, 37, 9], "4460b4661cb74eaa"),
    "randperm partial": ([31, 44, 2, 55, 12, 34], "4461107b264a19f3"),
    "choice": ([7, 8, 3, 2, 1, 2], "ecd533457dc81a36"),
    "choice weighted": ([6, 6, 8, 6, 7, 9], "860e46d3aa0e943f"),
    "permutation": ([4, 9, 18, 19, 6, 13], "b96c1cbc15400be0"),
}


def summary(call):
    short, long = (np.asarray(call(key(2024), n)).astype("<i8") for n in (10, 20000))
    return short.ravel()[:6].tolist(), hashlib.sha256(long.tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("name", CALLS)
def test_draws_are_pinned(name):
    assert summary(CALLS[name]) == GOLDEN[name]
