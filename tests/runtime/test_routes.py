"""Every route of every plan is forced at small sizes, and must equal the reference."""

import math
import re

import jax
import pytest
from jaxfix._host import cuda_architectures

from tests import routes
from tests.runtime import route_cases

FLOATS = ["float16", "bfloat16", "float32", "float64"]
ALL_FILTERS = ("top_k", "top_p", "min_p")


# Each of these gives a list of cases: an op of route_cases, and its arguments.
def draws(rows, classes, draws, **more):
    return [("multinomial", dict(rows=rows, classes=classes, draws=draws, **more))]


def distinct(rows, classes, draws, **more):
    return [("multinomial_distinct", dict(rows=rows, classes=classes, draws=draws, **more))]


def resampling(classes, draws, *methods, **more):
    shape = dict(rows=6, classes=classes, draws=draws, **more)
    return [("resample", shape | {"method": method}) for method in methods]


def decoding(classes, filters=ALL_FILTERS, **more):
    return [("sample_logits", dict(rows=14, classes=classes, filters=filters, **more))]


def steps(classes, **more):
    return [("decoding_step", dict(rows=14, classes=classes, filters=ALL_FILTERS, **more))]


def gumbel_draws(classes, **more):
    return [("sample_gumbel", dict(rows=14, classes=classes, filters=ALL_FILTERS, **more))]


def shuffles(rows, n, draws=None):
    return [("randperm", dict(rows=rows, n=n, draws=draws or n))]


def divisions(scalar_divisor, dtypes=(*FLOATS, "int8", "int64")):
    shape = dict(count=5003, scalar_divisor=scalar_divisor)
    return [("remainder", shape | {"dtype": dtype}) for dtype in dtypes]


def digammas(*dtypes, count=70003):
    return [("digamma", dict(count=count, dtype=dtype)) for dtype in dtypes]


def polygammas(order, *dtypes):
    return [("polygamma_of_order", dict(count=5003, order=order, dtype=dtype)) for dtype in dtypes]


def every_type(cases, classes, count):
    """Weights and logits of each dtype, in enough rows to have all its extremes."""
    kinds = [{"dtype": dtype, "log": log} for dtype in FLOATS for log in (False, True)]
    return [case for kind in kinds for case in cases(7, classes, count, **kind)]


def every_dtype(classes, **more):
    return [case for dtype in FLOATS for case in decoding(classes, dtype=dtype, **more)]


def shared_draws(classes, count, key_count):
    """What every route of a draw has to serve, besides one key's independent draws."""
    return [
        *draws(3, classes, 2, keys=key_count),
        *resampling(classes, count, "systematic", "stratified"),
        *decoding(classes, keys=key_count),
    ]


# Long enough for threads to split a row.
THREADED = [
    *draws(3, 40001, 9000),
    *distinct(3, 40001, 3000),
    *resampling(20001, 20001, "systematic", keys=2),
    *decoding(20001, ("top_p",)),
    *steps(20001),
    *shuffles(3, 20001),
]

LONG_FILTERED = [*every_dtype(20001), *decoding(20001, keys=3), *steps(20001, dtype="bfloat16")]

CPU = {
    "cpu.draw.short_rows": [
        *every_type(draws, 40, 9),
        *draws(300, 16, 1),
        *draws(35, 512, 70),
        *draws(3, 5, 2, keys=700),
        *resampling(100, 50, "stratified"),
        *decoding(300, ()),
    ],
    "cpu.draw.tiles": every_type(draws, 1999, 9) + draws(3, 5, 300) + shared_draws(5001, 99, 20),
    "cpu.draw.table": [
        *every_type(draws, 1999, 300),
        *draws(3, 1, 5),
        *draws(3, 20001, 1),
        *shared_draws(5001, 99, 20),
    ],
    "cpu.distinct.side_by_side": distinct(45, 13, 5) + distinct(3, 48, 8, log=True),
    "cpu.distinct.one_by_one": [
        *every_type(distinct, 1999, 300),
        *distinct(45, 13, 5),
        *distinct(7, 5001, 5001, log=True),
    ],
    "cpu.resample.count": resampling(5001, 9, "systematic") + resampling(9, 5001, "systematic"),
    "cpu.resample.lookup": resampling(1999, 5001, "systematic", "stratified"),
    "cpu.resample.merge": resampling(1999, 999, "residual", "multinomial", keys=2),
    "cpu.shuffle.whole": shuffles(70, 5) + shuffles(3, 9000),
    "cpu.shuffle.prefix": shuffles(70, 20, 3) + shuffles(3, 10**6, 3000),
    "cpu.remainder.by_scalar": divisions(True),
    "cpu.remainder.by_array": divisions(True) + divisions(False),
    "cpu.threads.across_rows": THREADED,
    "cpu.threads.nested": THREADED,
    "cpu.threads.within_row": THREADED,
}

CUDA = {
    "draw.shared_classes": [
        *every_type(draws, 1999, 9),
        *draws(7, 8, 2, dtype="float16", log=True),
        *draws(600, 40, 301),
        *draws(3, 8193, 5000),
        *shared_draws(5001, 99, 20),
    ],
    "draw.shared_runs": [
        *every_type(draws, 5001, 256),
        *draws(40, 4097, 40),
        *draws(3, 40001, 700),
        *shared_draws(5001, 99, 20),
    ],
    "draw.single": every_type(draws, 5001, 1) + draws(3, 200001, 1) + decoding(5001, ()),
    "draw.tiles": every_type(draws, 5001, 9) + draws(3, 4097, 1) + shared_draws(5001, 99, 20),
    "draw.stored_runs": every_type(draws, 5001, 300) + shared_draws(5001, 300, 300),
    "draw.stored_classes": [
        *every_type(draws, 5001, 2000),
        *draws(3, 4097, 30000),
        *shared_draws(5001, 2000, 2000),
    ],
    "resample.lookups": resampling(5001, 5001, "systematic", "stratified"),
    "resample.counts": [
        *resampling(9, 9001, "systematic", "stratified"),
        *resampling(4096, 4096, "systematic", keys=2),
        *resampling(20001, 30001, "systematic", "stratified"),
        *resampling(20001, 9, "systematic"),
    ],
    "resample.spacings": resampling(5001, 1999, "residual", "multinomial", keys=2),
    "distinct.all_pairs": every_type(distinct, 40, 30) + distinct(70, 13, 5),
    "distinct.block": [
        *every_type(distinct, 1999, 300),
        *distinct(70, 13, 5),
        *distinct(3, 16384, 1200),  # The most classes,
        *distinct(3, 8192, 1000, dtype="float64"),  # and half as many in float64.
    ],
    "distinct.grid": [
        *every_type(distinct, 5001, 2000),
        *every_type(distinct, 17001, 9001),  # With partitions.
        *distinct(3, 4097, 2),
        *distinct(3, 300001, 256),
    ],
    "decode.unfiltered": decoding(300, ()) + decoding(5001, (), keys=3),
    "decode.shared_launch": every_dtype(5001) + decoding(5001, ("top_p",), logprob=False),
    "decode.stages": [
        *every_dtype(5001),
        *decoding(300),
        *decoding(5001, ("top_p",), keys=20, logprob=False),
    ],
    "gumbel.shared_launch": gumbel_draws(4097) + gumbel_draws(20001, dtype="bfloat16"),
    "gumbel.stages": gumbel_draws(300) + gumbel_draws(20001),
    "filter.block": [*decoding(300), *steps(300), *LONG_FILTERED],
    "filter.cluster": [*decoding(4097), *steps(4097), *LONG_FILTERED],
    "shuffle.block": shuffles(700, 5) + shuffles(9, 513) + shuffles(9, 4096),
    "shuffle.partitioned": shuffles(9, 4097) + shuffles(3, 50000),
    "shuffle.prefix_block": shuffles(300, 20, 3) + shuffles(3, 10**6, 2500),
    "shuffle.prefix_grid": shuffles(3, 13000, 2049) + shuffles(2, 200000, 30000),
    "remainder.by_scalar": divisions(True),
    "remainder.by_array": divisions(True) + divisions(False),
    "special.elements": digammas(*FLOATS),
    "special.packs": digammas("float32", "float64"),
    "special.table": digammas("float16", "bfloat16"),
    "polygamma.each_order": polygammas(2, *FLOATS),
    "polygamma.one_order": polygammas(2, *FLOATS[:3]) + polygammas(9, "float32"),
    "arithmetic.float64": divisions(False, ["float32"]) + digammas("float32"),
    "arithmetic.float32": [
        *divisions(True, FLOATS[:3]),
        *divisions(False, FLOATS[:3]),
        *digammas(*FLOATS[:3]),
        *digammas("float32", count=2**18 + 3),  # In packs.
    ],
}
TABLES = {"cpu": CPU, "gpu": CUDA}
LEAST_COMPUTE_CAPABILITY = {"filter.cluster": 9.0}
# A draw's routes serve resampling only through this one.
LEADING_TO = {route: ["resample.lookups"] for route in CUDA if route.startswith("draw.")}
LEADING_TO |= {route: ["cpu.resample.lookup"] for route in CPU if route.startswith("cpu.draw.")}
# With this, a few rows are planned as if they filled the GPU.
CROWDED = {"multiprocessors": 2}


def usable_capability(gpu):
    """A build for older GPUs runs on a newer one without its features."""
    built = [int(number) / 10 for number in re.findall(r"\d+", cuda_architectures)]
    return min(float(gpu.compute_capability), max(built, default=math.inf))


@pytest.mark.kernels
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("device", "route"),
    [
        (platform, route)
        for platform in sorted({"cpu", jax.default_backend()})
        for route in TABLES[platform]
    ],
    indirect=["device"],
)
def test_a_forced_route_equals_the_reference(device, route):
    on_gpu = device.platform == "gpu"
    if on_gpu and usable_capability(device) < LEAST_COMPUTE_CAPABILITY.get(route, 0):
        pytest.skip("this GPU cannot take the route")
    forced = [route, *LEADING_TO.get(route, ())]
    for op, shape in TABLES[device.platform][route]:
        print(op, shape)
        function, operands, check = getattr(route_cases, op)(**shape)
        for fields in [None, CROWDED] if on_gpu and "dtype" not in shape else [None]:
            with routes.overridden(forced=forced, device=fields) as taken:
                # A new program, as a CUDA graph would replay its first plan.
                program = jax.jit(lambda *operands, function=function: function(*operands))
                result = jax.device_get(program(*operands))
                assert route in taken()
                assert routes.offered() <= set(TABLES[device.platform]), "a route has no cases"
            check(result)
