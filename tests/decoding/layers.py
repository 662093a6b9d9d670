"""Output layers, and what float64 NumPy makes of them."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxfix
from tests.decoding.cases import kept_by_sorting


def pack(mask):
    """As XGrammar does, but with the bits past the last class set."""
    spare = [(0, 0)] * (mask.ndim - 1) + [(0, -mask.shape[-1] % 32)]
    return np.packbits(np.pad(mask, spare, constant_values=True), -1, "little").view(np.int32)


def as_mask(among, classes):
    listed = (among[..., None] == np.arange(classes)).any(axis=-2)
    return listed | (among < 0).all(axis=-1, keepdims=True)


def true_scores(logits, tokens, incoming, *, mask=True, temperature=1.0, ties="keep", **filters):
    """Of `[rows, m]` tokens: the log-probabilities and entropies, then the gradients in the logits
    and the temperatures, given the `incoming` gradient of each."""
    x = np.where(mask, np.asarray(logits).astype(np.float64), -np.inf)
    settings = {"temperature": temperature, "top_k": 0, "top_p": 1, "min_p": 0} | filters
    settings = [np.broadcast_to(own, len(x)) for own in settings.values()]
    kept = np.array([kept_by_sorting(*own, ties) for own in zip(x, *settings, strict=True)])
    heat = np.float64(np.float32(settings[0]))[:, None]
    depths = np.where(kept, x - x.max(axis=1, keepdims=True), 0) / heat
    logs = depths - np.log(np.exp(depths).sum(axis=1, where=kept, keepdims=True))
    p = np.where(kept, np.exp(logs), 0)
    entropy = -(p * logs).sum(axis=1)
    logprobs = np.take_along_axis(np.where(kept, logs, -np.inf), tokens.clip(0), 1)
    logprobs[tokens < 0], is_padding = np.nan, (tokens < 0).all(axis=1)

    by_token = np.where(np.isfinite(logprobs), incoming[0], 0)
    by_entropy = np.where(is_padding, 0, incoming[1])[:, None]
    gradient = -p * (by_token.sum(axis=1, keepdims=True) + by_entropy * (logs + entropy[:, None]))
    np.add.at(gradient, (np.arange(len(x))[:, None], tokens.clip(0)), by_token)
    scores = logprobs, np.where(is_padding, np.nan, entropy)
    return scores, (gradient / heat, -(gradient * depths / heat).sum(axis=1))


def true_layer(layer, tokens, incoming, *, softcap=None, **options):
    """As `true_scores`, with the gradients in `layer`: hidden, weight, bias and temperature."""
    hidden, weight, bias, temperature = (np.asarray(x).astype(np.float64) for x in layer)
    x = hidden @ weight + bias
    x = softcap * np.tanh(x / softcap) if softcap else x
    scores, (dx, dt) = true_scores(x, tokens, incoming, temperature=temperature, **options)
    dx = dx * (1 - (x / softcap) ** 2) if softcap else dx
    return scores, (dx @ weight.T, hidden.T @ dx, dx.sum(axis=0), dt)


def own_layer(layer, tokens, incoming, **options):
    def score(hidden, weight, bias, temperature):
        return jaxfix.output_logprobs(
            hidden,
            weight,
            tokens,
            bias=bias,
            temperature=temperature,
            return_entropy=True,
            **options,
        )

    scores, pull_back = jax.vjp(score, *layer)
    return scores, pull_back(incoming)


def random_layer(rows, width, classes, dtype=jnp.float32, seed=0):
    """With two tokens a row, the likeliest and any other, and gradients to send back."""
    rng = np.random.default_rng(seed)
    hidden = rng.standard_normal((rows, width)) * rng.choice([0.01, 1, 4], (rows, 1))
    weight, bias = rng.standard_normal((width, classes)) / width**0.5, rng.standard_normal(classes)
    tokens = np.stack(
        [(hidden @ weight + bias).argmax(axis=1), rng.integers(classes, size=rows)], 1
    )
    layer = (
        *(x.astype(dtype) for x in (hidden, weight, bias)),
        np.float32(rng.uniform(0.6, 2, rows)),
    )
    incoming = tuple(rng.standard_normal(shape, np.float32) for shape in ((rows, 2), rows))
    return layer, np.int32(tokens), incoming


def assert_near(actual, expected, tolerance=1e-5):
    """Scores by the size of each, and gradients by that of the largest."""
    for own, true in zip(actual[0], expected[0], strict=True):
        np.testing.assert_allclose(own, true, rtol=tolerance, atol=tolerance)
    for own, true in zip(actual[1], expected[1], strict=True):
        assert np.isfinite(true).all()
        np.testing.assert_allclose(own, true, rtol=0, atol=tolerance * max(abs(true).max(), 1))
