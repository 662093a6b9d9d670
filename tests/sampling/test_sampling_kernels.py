"""Sampling kernels equal the reference, on both sides of every tile and launch boundary.

A GPU's route depends on its size. The comments give the routes of an H100.
"""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxfix
from jaxfix._backend import host
from tests.helpers import DATA, FLOATS, key, keys, random_rows
from tests.reference import sampling
from tests.reference.streams import Stream

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("device", "x64")]

F16, BF16, F32, F64 = FLOATS
METHODS = ["systematic", "stratified", "residual", "multinomial"]


def draw(values, draws, replace, log, seed=0):
    if log:
        shape = (draws, *values.shape[:-1])
        drawn = jaxfix.categorical(key(seed), values, shape=shape, replace=replace, check=False)
        return np.moveaxis(np.asarray(drawn), 0, -1)
    return np.asarray(jaxfix.multinomial(key(seed), values, draws, replace, check=False))


def some_rows(count):
    return sorted({*range(min(count, 3)), count // 2, count - 1})


def assert_equals_reference(values, draws, replace, log, seed=0):
    drawn = draw(values, draws, replace, log, seed)
    for row in some_rows(len(values)):
        stream = Stream(key(seed), row)
        if replace:
            expected = sampling.with_replacement(
                stream, sampling.class_ends(values[row], log), draws
            )
        else:
            expected = sampling.without_replacement(stream, values[row], draws, log)
        assert_array_equal(drawn[row], expected, f"row {row}")


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    ("rows", "classes", "draws"),
    [
        *[(300, n, 1) for n in (1, 2, 8, 9, 16, 17)],
        *[(9, n, 3) for n in (33, 256, 257, 512, 513, 1024, 1025, 2049, 4096, 4097)],
        *[(9, 512, draws) for draws in (16, 17)],  # A CPU makes a table,
        *[(9, 16, draws) for draws in (128, 129)],  # later for a few classes,
        *[(9, 513, draws) for draws in (5, 6)],  # sooner for a row of several tiles.
        (1100, 5, 2),  # Positions come from an iota.
        (1, 7, 70001),
        (3, 3000, 2000),
        (600, 1000, 301),  # A thread makes several draws.
        (3, 5, 70001),
        (40, 4097, 4001),
        *[(3, n, draws) for n, draws in [(4097, 5), (8193, 9), (16384, 15), (16385, 17)]],
        (132, 16384, 2047),  # A block holds the ends of runs,
        (132, 16384, 2048),  # of classes,
        (132, 16385, 2048),  # and of runs again.
        (128, 4097, 8194),  # The most draws for a block that holds classes.
        (128, 4097, 8195),
        *[(rows, 4097, 40) for rows in (396, 397)],  # A block that holds runs shrinks,
        *[(40, n, 200) for n in (32768, 32769)],  # and grows.
        (64, 429568, 256),  # The most classes for it.
        (64, 429569, 256),
        (20, 200001, 256),  # The most draws with no room for a table,
        (20, 200001, 257),  # the fewest with room for runs,
        (1, 2**20, 2**20 // 3),  # the most with that,
        (1, 2**20, 2**20 // 3 + 1),  # and the fewest with room for classes.
        (7, 20001, 100000),  # These repay it.
        (2, 2**19, 3000),  # The most classes whose records each block scans.
        (2, 2**19 + 1, 3000),
        (600, 20001, 2000),
        (3, 16384, 1),
        (3, 16385, 1),
        (70, 50257, 40),
        (2, 2**19, 9),
        (2, 2**19 + 1, 9),
        (1, 100003, 100000),
        (1, 2**21, 5),
        (1, 2**21 + 1, 5),
    ],
)
def test_with_replacement(rows, classes, draws, log):
    assert_equals_reference(random_rows(classes, (rows, classes), log=log), draws, True, log)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("classes", [513, 544, 545, 1024])
def test_draws_at_the_edges_of_a_tiles_stretches(classes, log):
    """Without a table, a CPU searches a tile 32 classes at a time."""
    row = np.full(classes, -np.inf if log else 0, F32)
    row[[31, 32, 479, 480, 511, 512, classes - 1]] = 1
    ends = sampling.class_ends(row, log)
    expected = [sampling.with_replacement(Stream(key(), i), ends, 2) for i in range(64)]
    assert_array_equal(draw(np.tile(row, (64, 1)), 2, True, log), expected)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("draws", [7, 2**17, 2**21 + 2**18])
def test_a_total_past_63_bits_is_shifted(log, draws):
    values = np.random.default_rng(0).uniform(1.9, 2, (1, 2**22 + 2**20 + 5)).astype(F32)
    assert_equals_reference(values, draws, True, log)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    ("rows", "classes", "draws"),
    [
        (300, 2, 2),
        (70, 13, 5),
        (5, 63, 63),
        (5, 64, 64),
        (5, 65, 2),
        (5, 65, 65),
        (4, 513, 100),
        (4, 4096, 64),
        (3, 4096, 4096),
        (3, 4097, 3),
        (3, 4097, 4097),
        (70, 5000, 40),
        (3, 16384, 1178),  # The most work for one block, with few rows,
        (3, 16384, 1179),
        (140, 16384, 16384),  # With many rows, these fit in a block,
        (140, 20000, 20000),  # and these do not.
        (3, 16385, 700),  # A thread takes several runs,
        (140, 8193, 256),  # as it does for a few draws from many rows,
        (140, 8193, 257),
        (400, 9001, 250),
        (132, 65536, 2700),  # up to so many classes.
        (132, 65537, 2700),
        (3, 40001, 3),
        (9, 50257, 2645),  # The most candidates for one leaf,
        (3, 50257, 2646),
        (2, 50257, 6000),
        (2, 50257, 30000),
        (20, 300001, 100000),  # A block lists candidates in several turns.
        (1, 300001, 256),
        (1, 150000, 150000),
    ],
)
def test_without_replacement(rows, classes, draws, log):
    assert_equals_reference(random_rows(classes, (rows, classes), log=log), draws, False, log)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("classes", [8192, 8193])
def test_the_longest_float64_race_with_a_thread_for_each_run(classes, log):
    assert_equals_reference(random_rows(classes, (3, classes), F64, log), 1000, False, log)


@pytest.mark.skipif(host.rigged, reason="rigged words tie too many classes to finish soon")
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("rows", "classes"), [(3, 40001), (1, 2**20), (1, 2**20 + 1), (120, 40001)]
)
def test_drawing_every_class_of_equal_weight(rows, classes, dtype):
    """A GPU keeps candidates in the result meanwhile, and equal weights overfill leaves."""
    drawn = jaxfix.multinomial(key(), np.ones((rows, classes), F32), classes, dtype=dtype)
    for row in some_rows(rows):
        expected = sampling.without_replacement(Stream(key(), row), np.ones(classes, F32), classes)
        assert_array_equal(drawn[row], expected, f"row {row}")


@pytest.mark.parametrize(
    ("classes", "draws"), [(3001, 3001), (70001, 200), (70001, 40000), (70001, 70001)]
)
def test_masked_logits_follow_the_race(classes, draws):
    rng = np.random.default_rng(classes)
    logits = rng.choice(np.float32([0, -1e9, -np.inf]), (2, classes), p=[0.001, 0.699, 0.3])
    logits[1, : classes // 3] = -np.inf
    assert_equals_reference(logits, draws, False, True)


def extreme_rows(dtype, classes, log):
    """Random finite bit patterns; all subnormal; all huge; and mostly absent or masked."""
    rng, info = np.random.default_rng(classes), jax.numpy.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(classes * dtype.itemsize), dtype)
    with np.errstate(invalid="ignore"):
        patterns = np.where(np.isfinite(patterns), patterns, dtype.type(-0.0))
    steps = rng.integers(0, 9, classes)
    sparse = np.where(rng.random(classes) < 0.01, 1.0, -np.inf if log else 0)
    sparse[-1] = 3
    masked = np.where(steps > 1, float(info.min), -300.0 * steps * rng.integers(0, 6, classes))
    rows = [float(info.smallest_subnormal) * steps, float(info.max) / (1 + steps // 4), sparse]
    rows = [row.astype(dtype) for row in ([*rows, masked] if log else rows)]
    return np.stack([patterns if log else abs(patterns), *rows])


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("classes", "draws", "replace"),
    [
        (8, 2, True),
        (40, 9, True),
        (1999, 9, True),
        (5001, 1, True),
        (5001, 9, True),
        (5001, 256, True),
        (17001, 9, True),
        (17408, 1999, True),
        (17001, 120000, True),
        (40, 30, False),
        (1999, 300, False),
        (5001, 2000, False),
        (17001, 700, False),
        (40001, 1600, False),
        (17001, 9001, False),
    ],
)
def test_every_dtype_at_its_extremes(classes, draws, replace, dtype, log):
    values = np.concatenate(
        [extreme_rows(dtype, classes, log), random_rows(1, (1, classes), dtype, log)]
    )
    drawn = draw(values, draws, replace, log)
    for row, own in enumerate(values):
        stream = Stream(key(), row)
        if replace:
            expected = sampling.with_replacement(stream, sampling.class_ends(own, log), draws)
        else:
            expected = sampling.without_replacement(stream, own, draws, log)
        assert_array_equal(drawn[row], expected, f"row {row}")


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("rows", "classes", "draws"),
    [
        (45, 2, 2),  # The last register is part empty.
        (45, 13, 5),
        (35, 12, 12),  # The last rows race one by one.
        *[
            (35, 48 * lanes + more_classes, 8 * lanes + more_draws)
            for lanes in (1, 8, 16)
            for more_classes, more_draws in [(0, 0), (1, 0), (0, 1)]
        ],
    ],
)
def test_short_races_side_by_side(rows, classes, draws, dtype, log):
    """A CPU gives each row a SIMD lane, up to 48 classes and 8 draws for each lane it has."""
    values = random_rows(classes, (rows, classes), dtype, log)
    extremes = extreme_rows(dtype, classes, log)
    values[14 : 14 + len(extremes)] = extremes
    values[0] = 1  # Rigged words tie its first classes.
    values[3, -1], values[9, 0], values[31] = np.nan, np.inf, -np.inf if log else 0
    drawn = draw(values, draws, False, log)
    assert_array_equal(drawn[[3, 9, 31]], -1)
    for row in sorted({*range(rows)} - {3, 9, 31}):
        expected = sampling.without_replacement(Stream(key(), row), values[row], draws, log)
        assert_array_equal(drawn[row], expected, f"row {row}")


@pytest.mark.parametrize(
    ("classes", "count", "draws"),
    [
        (9, 700, 1),
        (900, 30, 5),
        (900, 700, 101),
        (9000, 20, 2),
        (20000, 20, 2),
        (20000, 600, 1),
        (20000, 2100, 1),
        (5000, 120, 5),
    ],
)
def test_many_keys_share_a_distribution(classes, count, draws):
    weights, batch = random_rows(2, (2, 1, classes)), keys(count)
    drawn = np.asarray(jaxfix.multinomial(batch, weights, draws, True))
    crossed = np.asarray(jaxfix.multinomial(batch[:, None], weights[:, 0], draws, True))
    assert_array_equal(crossed.swapaxes(0, 1), drawn)
    for position, ends in enumerate(map(sampling.class_ends, weights[:, 0])):
        for i in some_rows(count):
            expected = sampling.with_replacement(Stream(batch[i], position), ends, draws)
            assert_array_equal(drawn[position, i], expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("classes", "draws", "dtype", "log"),
    [
        (1, 3, F32, False),
        (20, 1, F64, False),
        (100, 100, BF16, True),
        (1023, 1024, F32, False),
        (4097, 50, F16, False),
        (5000, 12345, F64, True),
        (70001, 70001, F32, True),
        (20001, 300000, F32, False),
    ],
)
def test_resample(classes, draws, dtype, log, method):
    weights, batch = random_rows(3, (2, classes), dtype, log), keys(2)
    drawn = np.asarray(jaxfix.resample(batch[:, None], weights, draws, method=method, log=log))
    for i, row in np.ndindex(2, 2):
        ends = sampling.class_ends(weights[row], log)
        assert_array_equal(
            drawn[i, row], sampling.resample(Stream(batch[i], row), ends, draws, method)
        )


SETTINGS = [
    (1.0, 0, 1.0, 0.0),
    (0.0, 5, 0.5, 0.1),
    (0.7, 50, 0.9, 0.0),
    (1.0, 0, 0.9, 0.0),
    (1.5, 0, 0.3, 0.05),
    (1.0, 1, 1.0, 0.0),
    (9.0, 700, 1.0, 0.0),
    (30.0, 20000, 0.999, 0.0),
    (1.0, 0, 0.0, 0.0),
    (2.0, 0, 1.0, 1.0),
    (0.8, 0, 1.0, 0.05),
    (1e-42, 9, 0.99, 1e-42),
    (3e38, 0, 0.6, 0.5),
    (np.inf, 3000, 0.7, 0.5),
]


def logit_shapes(classes, dtype):
    rng = np.random.default_rng(classes)
    normal = rng.standard_normal(classes)
    real = np.resize(np.load(DATA / "gpt2_logits.npy")[classes % 8], classes)
    rows = [3 * normal, 1e-3 * normal, np.zeros(classes), np.round(normal), np.sort(normal), real]
    return np.concatenate([np.stack(rows).astype(dtype), extreme_rows(dtype, classes, True)])


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        (1, F32),
        (8, F16),
        (30, F64),
        (600, BF16),
        (4096, F32),
        (4097, F16),
        (9000, F64),
        (20001, BF16),
        (50257, F32),
    ],
)
def test_filters(classes, dtype):
    """Every shape of row under every setting, at once. The log-probability pins the kept set."""
    assert_filters_equal_reference(logit_shapes(classes, dtype), SETTINGS)


@pytest.mark.parametrize(("classes", "dtype"), [(2**17, F32), (2**18, BF16), (2**21 + 7, F32)])
def test_filters_on_long_rows(classes, dtype):
    assert_filters_equal_reference(logit_shapes(classes, dtype)[:1], SETTINGS[1:4])


def assert_tokens_equal_reference(classes, dtype, **settings):
    """Each setting is a list, and the call is given no other: that decides a GPU's route."""
    logits = logit_shapes(classes, dtype)[: 2 if classes > 10**5 else None]
    columns = {name: np.array(values)[:, None] for name, values in settings.items()}
    tokens = np.asarray(jaxfix.sample_logits(key(), logits, **columns))
    for position, (i, row) in enumerate(np.ndindex(tokens.shape)):
        own = {name: column[i, 0] for name, column in columns.items()}
        assert tokens[i, row] == sampling.sample_logits(Stream(key(), position), logits[row], **own)


@pytest.mark.parametrize(
    ("classes", "dtype"), [(4097, F32), (9000, F64), (50257, BF16), (2**19 + 1, F32)]
)
def test_top_p_trials(classes, dtype):
    """With no top-k and no log-probability, a GPU finds the floor only if every trial fails."""
    assert_tokens_equal_reference(
        classes, dtype, top_p=[0.9, 0.3, 1, 0.99], min_p=[0, 0, 0.1, 0.02]
    )


@pytest.mark.parametrize(
    ("classes", "dtype"), [(4096, F16), (4097, F32), (9000, F64), (50257, BF16), (2**19 + 1, F32)]
)
def test_min_p_alone(classes, dtype):
    assert_tokens_equal_reference(
        classes, dtype, temperature=[1, 0.5, 0, 2], min_p=[0.05, 0, 0.5, 1]
    )


@pytest.mark.parametrize("classes", [5000, 50257])
def test_a_constant_top_k_under_jit(classes):
    logits = logit_shapes(classes, F32)
    tokens = np.asarray(
        jax.jit(lambda x: jaxfix.sample_logits(key(), x, top_k=50, top_p=0.9))(logits)
    )
    for row, own in enumerate(logits):
        assert tokens[row] == sampling.sample_logits(Stream(key(), row), own, 1, 50, 0.9)


@pytest.mark.parametrize("count", [20, 300, 4100])
def test_many_keys_under_top_p_equal_the_reference(count):
    logits, batch = logit_shapes(5000, F32)[0], keys(count)
    tokens = np.asarray(jaxfix.sample_logits(batch, logits, top_p=0.3))
    expected = [sampling.sample_logits(Stream(own), logits, top_p=0.3) for own in batch[-20:]]
    assert_array_equal(tokens[-20:], expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"top_p": 0.3},
        {"top_k": 50, "temperature": 0.7},
        {"min_p": 0.05},
        {"temperature": 0.0},
        {"temperature": 3.0},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("rows", "classes", "count"),
    [
        (1, 5000, 20),
        (1, 5000, 300),
        (1, 5000, 4100),
        (10, 5000, 250),
        (1, 5000, 600000),
        (1, 2**19 + 1, 3000),
    ],
)
def test_many_keys_share_a_filtered_row(rows, classes, count, settings):
    """A key's token does not depend on the others, so any route must agree with the lone draw."""
    logits, batch = logit_shapes(classes, F32)[:rows], keys(count)
    sample = jax.jit(lambda k, x: jaxfix.sample_logits(k, x, **settings, return_logprob=True))
    tokens, logprobs = map(np.asarray, sample(batch[:, None], logits))
    for i in np.linspace(0, count - 1, 20).astype(int):
        assert_array_equal((tokens[i], logprobs[i]), sample(batch[i], logits))
    for row, own in enumerate(logits):
        assert tokens[-1, row] == sampling.sample_logits(Stream(batch[-1], row), own, **settings)


def assert_filters_equal_reference(logits, settings):
    t, k, p, m = (np.array(column)[:, None] for column in zip(*settings, strict=True))
    tokens, logprobs = map(
        np.asarray,
        jaxfix.sample_logits(
            key(), logits, temperature=t, top_k=k, top_p=p, min_p=m, return_logprob=True
        ),
    )
    for position, (i, row) in enumerate(np.ndindex(tokens.shape)):
        token = sampling.sample_logits(Stream(key(), position), logits[row], *settings[i])
        expected = token, sampling.log_probability(token, logits[row], *settings[i])
        assert (tokens[i, row], logprobs[i, row]) == expected, (settings[i], row)


@pytest.mark.parametrize("classes", [8, 50, 3000, 9000, 20000, 40000])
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
@pytest.mark.parametrize("classes", [3, 200, 5000, 17000, 50000])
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
