"""A call of each op, by the arguments of its plan, with what the reference gives for it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from numpy.testing import assert_array_equal

import jaxfix
from tests.helpers import assert_same_bits, key, keys, random_rows
from tests.reference import decoding, polygamma, sampling, shuffles
from tests.reference.remainders import true_divmod
from tests.reference.streams import Stream
from tests.sampling.rows import SETTINGS, expected_draws, extreme_rows, logit_shapes, some_rows

BAD_ROW = 1


class Call(NamedTuple):
    function: Callable
    operands: tuple
    check: Callable  # Of the function's result, on the host.


def _weights(rows, classes, dtype, log):
    """Random rows, with a bad one and then the extremes of the dtype, as far as there is room."""
    values = random_rows(classes, (rows, classes), np.dtype(dtype), log)
    extremes = extreme_rows(np.dtype(dtype), classes, log)[: max(rows - 3, 0)]
    values[2 : 2 + len(extremes)] = extremes
    values[BAD_ROW, classes // 2] = np.nan
    return values


def _weighted_call(function, values, key_count, expected):
    """The result is [key, row, draw]."""
    batch = keys(key_count)

    def check(drawn):
        assert_array_equal(drawn[:, BAD_ROW], -1)
        rows = {*range(min(len(values), 7)), *some_rows(len(values))} - {BAD_ROW}
        for i, row in ((i, row) for i in {0, key_count - 1} for row in rows):
            wanted = expected(Stream(batch[i], row), values[row])
            assert_array_equal(drawn[i, row], wanted, f"key {i}, row {row}")

    return Call(function, (batch, values), check)


def _draws(rows, classes, draws, key_count, dtype, log, replace):
    def from_logits(own_key, logits):
        shape = (draws, rows)
        return jaxfix.categorical(own_key, logits, shape=shape, replace=replace, check=False).T

    def from_weights(own_key, weights):
        return jaxfix.multinomial(own_key, weights, draws, replace, check=False)

    return _weighted_call(
        jax.vmap(from_logits if log else from_weights, (0, None)),
        _weights(rows, classes, dtype, log),
        key_count,
        lambda stream, row: expected_draws(stream, row, draws, replace, log),
    )


def multinomial(rows, classes, draws, keys=1, dtype="float32", log=False):
    return _draws(rows, classes, draws, keys, dtype, log, replace=True)


def multinomial_distinct(rows, classes, draws, dtype="float32", log=False):
    return _draws(rows, classes, draws, 1, dtype, log, replace=False)


def resample(rows, classes, draws, method, keys=1):
    return _weighted_call(
        lambda batch, w: jaxfix.resample(batch[:, None], w, draws, method=method, check=False),
        _weights(rows, classes, "float32", log=False),
        keys,
        lambda stream, row: sampling.resample(stream, sampling.class_ends(row), draws, method),
    )


def _requests(rows, classes, filters, dtype):
    """The rows take the shapes of logits and the settings in turn."""
    logits = np.resize(logit_shapes(classes, np.dtype(dtype)), (rows, classes))
    columns = zip(*SETTINGS, strict=True)
    return logits, {
        name: np.resize(column, rows)
        for name, column in zip(("temperature", "top_k", "top_p", "min_p"), columns, strict=True)
        if name in ("temperature", *filters)
    }


def sample_logits(rows, classes, filters, keys=1, dtype="float32", logprob=True):
    logits, settings = _requests(rows, classes, filters, dtype)
    batch = jax.random.split(key(), (keys, 1))

    def function(batch, logits, settings):
        return jaxfix.sample_logits(batch, logits, **settings, return_logprob=logprob)

    def check(result):
        tokens, logprobs = result if logprob else (result, None)
        for i, row in ((i, row) for i in {0, keys - 1} for row in range(rows)):
            own = {name: column[row] for name, column in settings.items()}
            token = sampling.sample_logits(Stream(batch[i, 0], row), logits[row], **own)
            assert tokens[i, row] == token, (i, row)
            if logprob:
                assert logprobs[i, row] == sampling.log_probability(token, logits[row], **own)

    return Call(function, (batch, logits, settings), check)


def sample_gumbel(rows, classes, filters, dtype="float32"):
    logits, settings = _requests(rows, classes, filters, dtype)

    def function(logits, settings):
        return jaxfix.sample_logits(key(), logits, **settings, method="gumbel", return_logprob=True)

    def check(results):
        for i, (row, token, logprob) in enumerate(zip(logits, *results, strict=True)):
            own = {name: column[i] for name, column in settings.items()}
            assert token == decoding.sample_gumbel(Stream(key(), i), row, **own), i
            assert logprob == decoding.logprobs(row, **own)[token], i

    return Call(function, (logits, settings), check)


def decoding_step(rows, classes, filters, dtype="float32"):
    """The other ops that find a kept set, with ties ranked by index. A row drafts its argmax."""
    logits, settings = _requests(rows, classes, filters, dtype)
    target = np.stack([logits, np.roll(logits, 1, axis=0)], axis=1)
    drafts = np.float64(logits).argmax(axis=1)[:, None]

    def function(target, settings):
        logits, options = target[:, 0], settings | {"ties": "first"}
        return {
            "cdf": jaxfix.sample_logits(key(), logits, **options),
            "gumbel": jaxfix.sample_logits(key(), logits, **options, method="gumbel"),
            "filtered": jaxfix.filter_logits(logits, **options),
            "logprobs": jaxfix.token_logprobs(logits, np.arange(classes)[None], **options),
            "top": jaxfix.top_logprobs(logits, 20, temperature=settings["temperature"]),
            "verified": jaxfix.verify_draft(key(), drafts, target[:, 1:], target, **options)[0],
        }

    def check(results):
        for i, row in enumerate(logits):
            own = {name: column[i] for name, column in settings.items()} | {"ties": "first"}
            stream = Stream(key(), i)
            assert results["cdf"][i] == decoding.sample_cdf(stream, row, **own), i
            assert results["gumbel"][i] == decoding.sample_gumbel(stream, row, **own), i
            assert_same_bits(results["filtered"][i], decoding.kept_logits(row, **own).astype(dtype))
            assert_same_bits(results["logprobs"][i], decoding.logprobs(row, **own))
            top = decoding.top_logprobs(row, 20, own["temperature"])
            assert_array_equal([x[i] for x in results["top"]], top)
            emitted = decoding.verify_draft(stream, drafts[i], target[i, 1:], target[i], **own)
            assert results["verified"][i].tolist() == [*emitted, -1][:2], i

    return Call(function, (target, settings), check)


def randperm(rows, n, draws):
    batch = keys(rows)

    def check(drawn):
        for row in some_rows(rows):
            assert_array_equal(drawn[row], shuffles.randperm(Stream(batch[row]), n, draws))

    return Call(lambda batch: jaxfix.randperm(batch, n, k=draws), (batch,), check)


def remainder(count, scalar_divisor, dtype):
    """Of random bit patterns."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(count)
    x, y = np.frombuffer(rng.bytes(2 * count * dtype.itemsize), dtype).reshape(2, count)
    y = np.array(-7.3).astype(dtype) if scalar_divisor else y

    def check(results):
        with np.errstate(all="ignore"):
            for result, wanted in zip(results, true_divmod(x, y), strict=True):
                assert_same_bits(result, wanted)

    return Call(jaxfix.divmod, (x, y), check)


def digamma(count, dtype):
    """Of a hundred or so arguments, again and again."""
    some = polygamma.sample(np.dtype(dtype).type, 10)

    def check(results):
        exact = [polygamma.exact(0, x) for x in some.astype(np.float64).tolist()]
        first = results[: len(some)]
        assert polygamma.ulp_errors(first, exact).max() <= (1 if dtype == "float64" else 0.5)
        assert_same_bits(results, np.resize(first, count))

    return Call(jaxfix.digamma, (np.resize(some, count),), check)


def polygamma_of_order(count, order, dtype):
    """Of random bit patterns and of small numbers, against the CPU, which has one route."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(count)
    x = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).copy()
    x[::2] = rng.uniform(-20, 20, len(x[::2]))
    x[:7] = [0.0, -0.0, -1, -0.5, np.inf, -np.inf, np.nan]

    def check(results):
        with jax.default_device(jax.devices("cpu")[0]):
            assert_same_bits(results, jaxfix.polygamma(order, x))

    return Call(lambda x: jaxfix.polygamma(order, x), (x,), check)
