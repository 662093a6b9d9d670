"""Every op's CUDA plan must fit GPUs that no test runs on."""

import itertools
import re

import pytest
from jaxfix._host import Filter, Method, plans

from tools import show_plan

DEVICES = plans.known_devices()
# Kernels that ask for shared memory declare no more than this besides.
STATIC_SHARED_BYTES = 6144
LAUNCH = re.compile(
    r"  \w+: blocks=(\d+) threads=(\d+) shared_bytes=(\d+) cluster_blocks=(\d+) starts_early=([01])"
)

FLOATS = ["bfloat16", "float32", "float64"]
ROWS = [1, 3, 50, 133, 5000]
# Both sides of each power of two at which a route ends or a layout grows.
SIZES = [1, 2, 17, 64, 65, 1000, 50_257, 151_936, 2**31 - 1] + [
    2**bits + extra for bits in (11, 12, 13, 14, 15, 16, 18, 19, 21, 25) for extra in (0, 1)
]
DRAWS = [1, 2, 33, 257, 2048, 2049, 2600, 4096, 9000, 2**16, 2**20 + 1, 2**25]
FILTERS = [
    [],
    [Filter.TOP_P],
    [Filter.MIN_P],
    [Filter.TOP_K, Filter.ALWAYS_TOP_K],
    [Filter.TOP_K, Filter.TOP_P, Filter.MIN_P],
]


def _shapes(**axes):
    """Every combination whose arrays a GPU could hold."""
    for values in itertools.product(*axes.values()):
        shape = dict(zip(axes, values, strict=True))
        results = shape.get("keys", 1) * shape.get("draws", 1)
        if shape.get("rows", 1) * max(shape.get("classes", 1), results) <= 2**34:
            yield shape


def _without_replacement(population, **axes):
    for shape in _shapes(**axes, **{population: SIZES}):
        for draws in {min(draws, shape[population]) for draws in [*DRAWS, 2**31]}:
            if shape["rows"] * draws <= 2**34:
                yield shape | {"draws": draws}


def _named(family, routes):
    return [f"{family}.{route}" for route in routes.split()]


DRAW = _named("draw", "shared_classes shared_runs lone tiles stored_runs stored_classes")
FILTER = _named("filter", "cluster block")
LOGITS = {"rows": [1, 50, 5000], "classes": SIZES, "dtype": FLOATS[::2]}
ARITHMETIC = _named("arithmetic", "float64 float32")
SPECIAL = _named("special", "elements packs table") + ARITHMETIC
METHODS = [method for method in Method if method != Method.INDEPENDENT]

# Each op's shapes, and its routes.
OPS = {
    "multinomial": (_shapes(rows=ROWS, classes=SIZES, draws=DRAWS, dtype=FLOATS[:2]), DRAW),
    "resample": (
        _shapes(rows=[1, 133], classes=SIZES, draws=DRAWS[::2], method=METHODS),
        DRAW + _named("resample", "lookups counts spacings"),
    ),
    "sample_logits": (
        _shapes(**LOGITS, filters=FILTERS, keys=[1, 9000]),
        DRAW + FILTER + _named("decode", "unfiltered shared_launch stages"),
    ),
    "sample_gumbel": (
        _shapes(**LOGITS, filters=FILTERS[:2], keys=[1, 9000]),
        FILTER + _named("gumbel", "shared_launch stages"),
    ),
    "filter_logits": (_shapes(**LOGITS, filters=FILTERS), FILTER),
    "token_logprobs": (_shapes(**LOGITS, filters=FILTERS[:2], tokens=[1, 9000]), FILTER),
    "top_logprobs": (_shapes(**LOGITS), FILTER),
    "verify_draft": (_shapes(**LOGITS, filters=FILTERS[:2], drafts=[1, 4]), FILTER),
    "multinomial_distinct": (
        _without_replacement("classes", rows=[1, 50, 5000], log=[False, True], dtype=FLOATS[1:]),
        _named("distinct", "all_pairs block grid"),
    ),
    "multinomial_counts": (_shapes(rows=[*ROWS, 264, 265, 2**20], classes=SIZES), []),
    "table_build": (_shapes(rows=ROWS, classes=SIZES), []),
    "table_set": (_shapes(rows=ROWS, classes=SIZES, updates=[1, 256, 1024, 1025, 2**20]), []),
    "table_sample": (_shapes(rows=ROWS, draws=DRAWS), []),
    "table_probability": (_shapes(rows=ROWS, count=DRAWS), []),
    "randperm": (
        _without_replacement("n", rows=ROWS),
        _named("shuffle", "block partitioned prefix_block prefix_grid"),
    ),
    "randint": (_shapes(rows=ROWS, n=[1, 2**62], draws=DRAWS), []),
    "remainder": (
        _shapes(count=[*SIZES, 2**34], scalar_divisor=[False, True], dtype=["int8", *FLOATS]),
        _named("remainder", "by_scalar by_array") + ARITHMETIC,
    ),
    "digamma": (_shapes(count=[*SIZES, 2**34], dtype=FLOATS), SPECIAL),
    "trigamma": (_shapes(count=SIZES, dtype=["float16", "float32"]), SPECIAL),
    "polygamma": (
        _shapes(count=[*SIZES, 2**34], dtype=FLOATS),
        _named("polygamma", "each_order one_order"),
    ),
}
OPS = {op: (list(shapes), routes) for op, (shapes, routes) in OPS.items()}


def _misfits(line, device):
    blocks, threads, shared_bytes, cluster_blocks, early = map(int, LAUNCH.fullmatch(line).groups())
    fits = {
        "blocks": 0 < blocks < 2**31,
        "threads": 0 < threads <= 1024 and threads % 32 == 0,
        "shared memory": shared_bytes + STATIC_SHARED_BYTES <= device.block_shared_bytes,
        "cluster": cluster_blocks <= device.cluster_blocks and blocks % cluster_blocks == 0,
        "early start": early <= device.starts_early,
    }
    return [limit for limit, holds in fits.items() if not holds]


def _routes(plan):
    return re.findall(r"^route (.+)$", plan, re.MULTILINE)


def test_every_op_is_listed():
    assert sorted(OPS) == show_plan.OPS


@pytest.mark.parametrize("name", ["H100", "A100", "L4", "T4", "MIG"])
@pytest.mark.parametrize("op", OPS)
def test_every_launch_fits(op, name):
    shapes, routes = OPS[op]
    checked = set()
    for forced in [[], *([route] for route in routes)]:
        device = DEVICES[name].overridden(forced)
        # Forced on billions of draws, this route needs too many blocks, and `launch` refuses it.
        excused = {"blocks"} if forced == ["draw.tiles"] else set()
        for shape in shapes:
            plan = getattr(plans, op)(device, **shape)
            assert "blocks=" in plan, shape
            for line in set(plan.splitlines()) - checked:
                checked.add(line)
                if line.startswith("route "):
                    assert line.removeprefix("route ") in routes
                else:
                    assert set(_misfits(line, device)) <= excused, (shape, forced, plan)


@pytest.mark.parametrize(
    "op",
    ["multinomial", "sample_logits", "multinomial_distinct", "randperm", "remainder", "digamma"],
)
def test_an_h100_takes_every_route_unforced(op):
    shapes, routes = OPS[op]
    printed = "".join(getattr(plans, op)(DEVICES["H100"], **shape) for shape in shapes)
    assert set(_routes(printed)) == set(routes) - {"arithmetic.float32"}


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_only_a_gpu_with_little_float64_computes_in_float32(name, dtype):
    wanted = "float32" if name in ("T4", "L4") and dtype != "float64" else "float64"
    shape = {"count": 2**20, "dtype": dtype}
    for plan in [
        plans.digamma(DEVICES[name], **shape),
        plans.remainder(DEVICES[name], scalar_divisor=True, **shape),
    ]:
        assert f"arithmetic.{wanted}" in _routes(plan)


def test_a_plan_for_an_h100_is_seen_not_to_fit_a_t4():
    h100, t4 = DEVICES["H100"], DEVICES["T4"]
    printed = plans.digamma(h100, count=2**24, dtype="float16") + plans.sample_logits(
        h100, classes=128_256, filters=[Filter.TOP_P]
    )
    launches = [line for line in printed.splitlines() if line.startswith(" ")]
    found = {limit for line in launches for limit in _misfits(line, t4)}
    assert found == {"shared memory", "cluster", "early start"}


def test_an_override_holds_only_where_its_route_is_possible():
    def route(classes, **overrides):
        device = DEVICES["H100"].overridden(**overrides)
        return _routes(plans.multinomial_distinct(device, classes=classes, draws=5))

    assert route(5000) == ["distinct.block"]
    assert route(5000, forced=["distinct.grid"]) == ["distinct.grid"]
    assert route(5000, forced=["distinct.all_pairs"]) == ["distinct.block"]
    assert route(50, forbidden=["distinct.all_pairs"]) == ["distinct.block"]
    assert route(2**20, forbidden=["distinct.grid"]) == ["distinct.grid"]


def test_the_tool_prints_a_plan(capsys):
    words = "sample_logits --device T4 classes=128256 filters=top_k,top_p --force decode.stages"
    show_plan.main(words.split())
    assert _routes(capsys.readouterr().out)[:2] == ["decode.stages", "filter.block"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("multinomial classes=0 draws=1", "positive sizes"),
        ("multinomial classes=2147483648 draws=1", "at most 2^31 - 1 classes"),
        ("multinomial rows=4294967296 classes=9 draws=4294967296", "at most 2^40 elements"),
        ("multinomial classes=9 draws=1 dtype=int32", "expected float16"),
        ("multinomial classes=9", "draws: int"),
        ("multinomial_distinct classes=9 draws=10", "no more draws than classes"),
        ("randperm n=9 draws=10", "at most n draws"),
        ("remainder count=9 dtype=complex64", "no kernel takes complex64"),
        ("resample classes=9 draws=9 method=best", "no filter or method is called 'BEST'"),
    ],
)
def test_the_tool_refuses_a_bad_shape(words, message, capsys):
    with pytest.raises(SystemExit):
        show_plan.main(words.split())
    assert message in capsys.readouterr().err
