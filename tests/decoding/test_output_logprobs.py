"""The output layer against float64, in tiles small enough that every loop runs several times."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxfix
from jaxfix._decoding import output_tiles
from tests.calls import operands
from tests.decoding.cases import rows
from tests.decoding.layers import as_mask, assert_near, own_layer, pack, random_layer, true_layer
from tests.decoding.records import first_classes
from tests.helpers import softmax

pytestmark = pytest.mark.usefixtures("device")

ROWS, WIDTH, CLASSES = 23, 7, 211
RNG = np.random.default_rng(1)
LAYER, TOKENS, INCOMING = random_layer(ROWS, WIDTH, CLASSES)
TOKENS[3], TOKENS[4, 0] = -100, -1
MASK = (RNG.random((ROWS, CLASSES)) < RNG.choice([0.03, 0.5], (ROWS, 1))) | as_mask(
    TOKENS[:, :1], CLASSES
)
AMONG = np.concatenate([TOKENS, TOKENS, RNG.integers(-50, CLASSES, (ROWS, 5), np.int32)], axis=1)
AMONG[5] = -1


@pytest.fixture(autouse=True)
def exact_products():
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def small_tiles(monkeypatch):
    limits = output_tiles.Limits(tile=400, block=400, rows=2000, tokens=9)
    monkeypatch.setattr(output_tiles, "_LIMITS", dict.fromkeys(output_tiles._LIMITS, limits))


def compiled(layer=LAYER, tokens=TOKENS, incoming=INCOMING, **options):
    return jax.jit(functools.partial(own_layer, **options))(layer, tokens, incoming)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        pytest.param({"softcap": 3.0}, True, marks=pytest.mark.exhaustive),
        ({"mask": pack(MASK), "among": AMONG, "softcap": 5.0}, MASK & as_mask(AMONG, CLASSES)),
        pytest.param(
            {"mask": MASK, "top_k": 40, "top_p": 0.9, "softcap": 9.0},
            MASK,
            marks=pytest.mark.exhaustive,
        ),
        pytest.param({"mask": MASK[1]}, MASK[1], marks=pytest.mark.exhaustive),
        pytest.param(
            {"among": AMONG, "min_p": 0.1}, as_mask(AMONG, CLASSES), marks=pytest.mark.exhaustive
        ),
    ],
    ids=["softcap", "bits and among", "bools and filters", "one mask", "among and min-p"],
)
def test_values_and_gradients(options, allowed):
    others = {name: x for name, x in options.items() if name not in ("mask", "among")}
    assert_near(compiled(**options), true_layer(LAYER, TOKENS, INCOMING, mask=allowed, **others))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("ties", ["first", pytest.param("keep", marks=pytest.mark.exhaustive)])
def test_both_passes_keep_the_same_side_of_a_tie(ties):
    """Classes repeat across tiles. Whole numbers make the products exact, and so the ties."""
    hidden, weight = np.round(LAYER[0]), np.round(3 * LAYER[1][:, np.arange(CLASSES) % 30])
    layer = hidden, weight, np.zeros(CLASSES, np.float32), LAYER[3]
    tokens = np.int32(np.argsort(-hidden @ weight, kind="stable")[:, [0, 8]])
    options = {"top_k": np.resize([1, 3, 10, 0], ROWS), "ties": ties}
    assert_near(compiled(layer, tokens, **options), true_layer(layer, tokens, INCOMING, **options))


@pytest.mark.parametrize("filters", [{}, {"top_p": 0.9}], ids=str)
@pytest.mark.exhaustive
def test_real_flat_tied_and_masked_rows(filters):
    """Each is a row of the weight, so the product is exact. They span the device's own tiles."""
    logits = rows(50257, np.float32)[:6]
    picks = np.arange(90) % len(logits)
    layer = np.eye(6, dtype=np.float32)[picks], logits, np.zeros(50257, np.float32), np.ones(90)
    tokens = np.int32(np.argsort(-logits, kind="stable")[picks][:, [0, 2]])
    incoming = tuple(
        np.resize(x, (90, *x.shape[1:])) * (np.arange(90) < 6).reshape(-1, *[1] * (x.ndim - 1))
        for x in INCOMING
    )
    mask = np.arange(50257) % 7 != 3
    scores, (dh, dw, db, dt) = compiled(layer, tokens, incoming, mask=mask, **filters)
    few = layer[0][:6], *layer[1:3], np.ones(6)
    true, gradients = true_layer(few, tokens[:6], [x[:6] for x in incoming], mask=mask, **filters)
    for own, other, bound in zip(scores, true, (2e-6, 4e-6), strict=True):
        assert_allclose(own, other[picks], rtol=bound / 2, atol=bound / 2)
    assert_near(((), (dh[:6], dw, db, dt[:6])), ((), gradients), 2e-4)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.exhaustive
def test_variants_of_a_row_share_one_product():
    hidden, weight = LAYER[0][:20].reshape(4, 1, 5, WIDTH), LAYER[1]
    tokens = TOKENS[:20, 0].reshape(4, 1, 5)
    among = np.stack([AMONG[:20].reshape(4, 5, -1), np.full((4, 5, 9), -1)], axis=1)
    options = {"temperature": np.float32([0.7, 0])[None, :, None], "among": among}

    def total(score, hidden, weight):
        scores = score(hidden, weight, tokens, return_entropy=True, **options)
        return sum(jnp.where(jnp.isfinite(x), x, 0).sum() for x in scores), scores

    def plain(hidden, weight, tokens, **options):
        return jaxfix.token_logprobs(hidden @ weight, tokens, **options)

    def run(score):
        return jax.jit(jax.grad(functools.partial(total, score), (0, 1), has_aux=True))

    own = run(jaxfix.output_logprobs).lower(hidden, weight)
    assert own.as_text().count("stablehlo.dot_general") == 4
    assert_near(own.compile()(hidden, weight)[::-1], run(plain)(hidden, weight)[::-1])


@pytest.mark.usefixtures("small_tiles")
def test_faults_padding_and_masked_classes():
    hidden, weight, bias, heat = (x.copy() for x in LAYER)
    hidden[3], weight[:, 100], bias[101] = np.nan, np.nan, np.inf
    mask = np.broadcast_to(~np.isin(np.arange(CLASSES), [100, 101]), MASK.shape).copy()
    run = jax.jit(own_layer)
    expected = true_layer(LAYER, TOKENS, INCOMING, mask=mask)
    assert_near(run((hidden, weight, bias, heat), TOKENS, INCOMING, mask=mask), expected)

    tokens = TOKENS.copy()
    mask[0, 100], mask[1, 101], mask[2], heat[5], tokens[6] = True, True, False, -1, CLASSES
    is_faulty = np.isin(np.arange(ROWS), [0, 1, 2, 5, 6])
    (logprobs, _), (dh, dw, _, dt) = run((hidden, weight, bias, heat), tokens, INCOMING, mask=mask)
    assert_array_equal(np.isnan(logprobs[:, 1]), is_faulty | (tokens[:, 1] < 0))
    assert_array_equal(np.isnan(dt), is_faulty)
    assert_array_equal(np.isnan(dh).all(axis=1), is_faulty & mask.any(axis=1))
    assert np.isnan(dw[:, :100]).all()
    ignored = INCOMING[0] * ~is_faulty[:, None], INCOMING[1] * ~is_faulty
    _, gradients = run((hidden, weight, bias, heat), tokens, ignored, mask=mask)
    assert all(np.isfinite(x).all() for x in gradients)

    for row, cause in enumerate(["a NaN", "an infinite", "no mass"]):
        tokens = np.where(np.arange(ROWS) == row, 0, -1)
        with pytest.raises(ValueError, match=f"output_logprobs: row {row} has {cause}"):
            jaxfix.output_logprobs(hidden, weight, tokens, bias=bias, mask=mask)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.exhaustive
def test_a_nearly_certain_token_keeps_its_own_gradient():
    gaps, logits = (
        np.float32([10, 17, 25, 40, 70] * 2),
        RNG.standard_normal((10, CLASSES), np.float32),
    )
    logits[:, 77] = gaps
    gradient = jax.jit(
        jax.grad(lambda w: jaxfix.output_logprobs(np.eye(10), w, np.full(10, 77)).sum())
    )
    rest = np.exp(np.delete(np.float64(logits), 77, axis=1) - gaps[:, None]).sum(axis=1)
    assert_allclose(gradient(logits)[:, 77], rest / (1 + rest), rtol=2**-16)


@pytest.mark.exhaustive
def test_bfloat16_gradients_are_no_further_from_float64_than_those_of_a_plain_layer(monkeypatch):
    limits = output_tiles.Limits(tile=2**13, block=2**13, rows=0, tokens=32)
    monkeypatch.setattr(output_tiles, "_LIMITS", dict.fromkeys(output_tiles._LIMITS, limits))
    layer, tokens, incoming = random_layer(300, 32, 2001, jnp.bfloat16)

    def plain(hidden, weight, bias, temperature):
        logs = jax.nn.log_softmax(
            (hidden @ weight + bias).astype(np.float32) / temperature[:, None]
        )
        return jnp.take_along_axis(logs, tokens, 1), -(jnp.exp(logs) * logs).sum(axis=1)

    true_scores, true = true_layer(layer, tokens, incoming)
    scores, own = compiled(layer, tokens, incoming)
    others = jax.jit(lambda *layer: jax.vjp(plain, *layer)[1](incoming))(*layer)
    assert_near((scores, ()), (true_scores, ()))
    for ours, theirs, exact, operand in zip(own, others, true, layer, strict=True):
        assert ours.dtype == operand.dtype
        assert np.linalg.norm(np.float64(ours) - exact) <= np.linalg.norm(
            np.float64(theirs) - exact
        )


@pytest.mark.exhaustive
@pytest.mark.usefixtures("small_tiles", "x64")
@pytest.mark.parametrize("filters", [{}, {"top_k": 9}], ids=str)
def test_float64_and_mixed_dtypes(filters):
    layer = np.float16(LAYER[0]), np.float64(LAYER[1]), *LAYER[2:]
    found = compiled(layer, mask=MASK, **filters)
    expected = true_layer(layer, TOKENS, INCOMING, mask=MASK, **filters)
    assert [x.dtype for x in found[1]] == [x.dtype for x in layer]
    assert_near((found[0], found[1][1:]), (expected[0], expected[1][1:]), 1e-6)
    assert_allclose(found[1][0], expected[1][0], rtol=1e-3, atol=1e-5)


def summed(hidden, weight, **options):
    tokens = jnp.zeros(hidden.shape[:-1], np.int32)
    scores = jaxfix.output_logprobs(hidden, weight, tokens, return_entropy=True, **options)
    return sum(x.sum() for x in scores)


@pytest.mark.parametrize(
    "derivative",
    [jax.jacfwd, jax.hessian, lambda f: jax.grad(lambda x: jax.grad(f)(x).sum())],
    ids=["forward", "forward over reverse", "reverse twice"],
)
@pytest.mark.parametrize("scanned", [False, True])
def test_a_mode_that_it_lacks_raises(derivative, scanned):
    def loss(hidden):
        score = functools.partial(summed, weight=LAYER[1])
        return jax.lax.map(score, hidden).sum() if scanned else score(hidden)

    with pytest.raises(NotImplementedError, match="only first derivatives in reverse mode"):
        jax.jit(derivative(loss)).lower(LAYER[0])


def test_an_export_with_a_symbolic_batch_equals_vmap():
    @jax.jit
    def call(x, y):
        return jaxfix.output_logprobs(x, np.eye(12), first_classes(x, y), temperature=y[..., 0])

    x, y = operands(6)
    shapes = jax.export.symbolic_args_specs((x, y), ("a, _", "a, _"))
    exported = jax.export.export(call, disabled_checks=jaxfix.EXPORT_CHECKS)(*shapes)
    expected = np.log(softmax(x / y))[:, :2]
    assert_allclose(
        [exported.call(x, y), jax.vmap(call)(x, y)], [expected] * 2, rtol=1e-5, atol=1e-6
    )


@pytest.mark.exhaustive
def test_a_batch_of_weights_under_remat():
    hidden, weights = LAYER[0][:3], LAYER[1][:, :20].reshape(2, WIDTH, 10)

    def plain(hidden, weight):
        logs = jax.nn.log_softmax(hidden @ weight)
        return logs[:, 0].sum() - (jnp.exp(logs) * logs).sum()

    def gradients(loss):
        return jax.jit(jax.vmap(jax.grad(jax.checkpoint(loss), (0, 1)), (None, 0)))(hidden, weights)

    assert_near(((), gradients(summed)), ((), gradients(plain)))


@pytest.mark.parametrize(
    ("tokens", "classes", "filters", "mapped"),
    [
        (16384, 151936, {"top_p": 0.95}, False),
        pytest.param(2**17, 2**20 + 1, {}, True, marks=pytest.mark.exhaustive),
        pytest.param(16384, 151936, {}, False, marks=pytest.mark.exhaustive),
    ],
    ids=str,
)
def test_scratch_has_a_bound_and_a_transposed_weight_is_not_copied(
    tokens, classes, filters, mapped
):
    def loss(hidden, embedding):
        score = functools.partial(summed, weight=embedding.T, **filters)
        return (jax.vmap(score) if mapped else score)(hidden).sum()

    hidden = jax.ShapeDtypeStruct((16, tokens // 16, 4096), jnp.bfloat16)
    embedding = jax.ShapeDtypeStruct((classes, 4096), jnp.bfloat16)
    program = jax.jit(jax.value_and_grad(loss, (0, 1))).lower(hidden, embedding).compile()
    assert program.memory_analysis().temp_size_in_bytes <= 1e9 + 4 * hidden.size


@pytest.mark.parametrize(
    ("hidden", "tokens", "temperature", "shape"),
    [
        ((3,), (), (), ()),
        ((0, 3), (0,), (), (0,)),
        ((2, 3), (2, 0), (2,), (2, 0)),
        ((1, 2, 3), (4, 2), (), (4, 2)),
    ],
    ids=str,
)
def test_shapes(hidden, tokens, temperature, shape):
    def score(hidden, weight, heat):
        return jaxfix.output_logprobs(hidden, weight, np.zeros(tokens, int), temperature=heat)

    at = [np.ones(own, np.float32) for own in (hidden, (3, 5), temperature)]
    assert jax.eval_shape(score, *at).shape == shape
    gradient = jax.jit(jax.grad(lambda *at: score(*at).sum(), (0, 1, 2))).lower(*at)
    assert [x.shape for x in gradient.out_info] == [x.shape for x in at]


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({"weight": LAYER[1].T}, ValueError, "It looks transposed: pass weight.T"),
        ({"weight": LAYER[1][1:]}, ValueError, "a weight of shape [7, classes]"),
        ({"weight": LAYER[1][:, :0]}, ValueError, "at least 1 class"),
        ({"weight": LAYER[1] * 1j}, TypeError, "real weight"),
        ({"hidden": 1.0}, ValueError, "hidden of shape [..., width]"),
        ({"bias": LAYER[2][1:]}, ValueError, "a bias of shape (211,)"),
        ({"tokens": TOKENS[1:]}, ValueError, "pass hidden[None]"),
        ({"mask": MASK[:, 1:]}, ValueError, "bools of shape [..., 211]"),
        ({"among": AMONG[1:]}, ValueError, "among (22, 9)"),
        ({"softcap": 0}, ValueError, "None turns it off"),
        ({"softcap": np.ones(2)}, TypeError, "one number for softcap"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_arguments(changed, error, message):
    with pytest.raises(error, match=re.escape(message)):
        jaxfix.output_logprobs(
            **{"hidden": LAYER[0], "weight": LAYER[1], "tokens": TOKENS} | changed
        )
