"""A bad row gives -1 in every sampler, and changes no other row."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import FLOATS, key, random_rows
from tests.sampling.rows import (
    F32,
    METHODS,
    draw,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]


@pytest.mark.parametrize("classes", [8, 3000, 20000])
def test_bad_rows_leave_the_others_alone(classes):
    good = random_rows(4, (6, classes))
    bad = good.copy()
    bad[0, -1], bad[2, 3], bad[3, classes // 2], bad[5] = np.nan, -1e-40, np.inf, 0
    with np.errstate(all="ignore"):
        logs = {id(good): np.log(good), id(bad): np.log(bad)}
    calls = [
        *(lambda w, n=n: draw(w, n, True, False) for n in (1, 3, 250, 700, 10**5)),
        *(lambda w, r=r: draw(logs[id(w)], 5, r, True) for r in (True, False)),
        *(lambda w, n=n: draw(w, n, False, False) for n in (5, classes // 5)),
        lambda w: jaxfix.sample_logits(key(), logs[id(w)], top_k=9, top_p=0.9, check=False),
        lambda w: jaxfix.sample_logits(key(), logs[id(w)], top_p=0.9, check=False),
        lambda w: jaxfix.sample_logits(key(), logs[id(w)], min_p=0.1, check=False),
        *(lambda w, m=m: jaxfix.resample(key(), w, method=m, check=False) for m in METHODS),
    ]
    for call in calls:
        expected = np.array(call(good))
        expected[[0, 2, 3, 5]] = -1
        assert_array_equal(call(bad), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("classes", [3, 200, 17000])
def test_random_bit_patterns_give_a_class_or_minus_one(dtype, classes):
    rng = np.random.default_rng(5)
    values = np.frombuffer(rng.bytes(40 * classes * dtype.itemsize), dtype).reshape(40, classes)
    values = np.concatenate([values, abs(values)])
    t, p, m = np.frombuffer(rng.bytes(3 * 80 * 4), np.uint32).reshape(3, 80).view(F32)
    k = rng.integers(-3, 2 * classes, 80)
    settings = {"temperature": abs(t), "top_k": k, "top_p": abs(p), "min_p": abs(m)}
    results = [
        *(draw(values, 3, replace, log) for replace in (True, False) for log in (True, False)),
        jaxfix.resample(key(), values, method="residual", check=False),
        jaxfix.sample_logits(key(), values, **jax.device_put(settings), check=False),
    ]
    for drawn in map(np.asarray, results):
        assert ((drawn >= -1) & (drawn < classes)).all()
