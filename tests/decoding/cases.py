"""Rows and settings for every decoding op, and what the contract makes of them in float64."""

import jax.numpy as jnp
import numpy as np

from tests.helpers import DATA

NAMES = ("temperature", "top_k", "top_p", "min_p")
USUAL = [
    (1.0, 0, 1.0, 0.0),
    (1.0, 1, 1.0, 0.0),
    (0.7, 7, 1.0, 0.0),
    (3.0, 1500, 1.0, 0.0),
    (1.0, 0, 0.9, 0.0),
    (0.7, 0, 0.03, 0.0),
    (1.0, 0, 1.0, 0.05),
    (0.8, 50, 0.9, 0.0),
    (1.0, 9, 0.45, 0.0),
    (2.0, 1000, 0.95, 0.1),
]
EXTREME = [(0.0, 3, 0.5, 0.0), (np.inf, 11, 0.7, 0.5), (1e-30, 0, 0.0, 0.0), (1.0, 600, 1.0, 1.0)]


def rows(classes, dtype):
    """Real, flat, peaked, tied, equal, signed zeros, and masked in three ways."""
    rng = np.random.default_rng(classes)
    normal = rng.standard_normal(classes)
    allowed = (rng.random(classes) < 8 / classes) | (np.arange(classes) == classes // 2)
    lowest = float(jnp.finfo(dtype).min)
    return np.array(
        [
            np.resize(np.load(DATA / "gpt2_logits.npy")[1], classes),
            0.01 * normal,
            5 * normal,
            np.round(normal),
            np.full(classes, 1.5),
            rng.choice([0.0, -0.0, -1.0], classes),
            *(np.where(allowed, normal, mask) for mask in (-np.inf, max(-1e9, lowest), lowest)),
        ]
    ).astype(dtype)


def by_name(setting):
    return dict(zip(NAMES, setting, strict=True))


def columns(settings):
    """Of shape [settings, 1], so that each meets every row."""
    dtypes = (np.float32, np.int32, np.float32, np.float32)
    return by_name(map(lambda x, t: np.array(x, t)[:, None], zip(*settings, strict=True), dtypes))


def depths(row, temperature):
    row = np.asarray(row).astype(np.float64)
    with np.errstate(over="ignore"):
        return (row - row.max()) / np.float64(np.float32(temperature))


def kept_by_sorting(row, temperature, top_k, top_p, min_p, ties="keep", slack=1.0):
    """A slack above 1 moves the inexact boundaries outwards."""
    row = np.asarray(row).astype(np.float64)
    order = np.argsort(-row, kind="stable")
    ranked, weights = -row[order], np.exp(depths(row, temperature))[order]
    before = np.arange(len(row)) if ties == "first" else np.searchsorted(ranked, ranked)
    keep = (ranked < np.inf) & ((before < top_k) | (top_k == 0))
    mass = np.append(0, (weights * keep).cumsum())
    keep &= (mass[before] < np.float32(top_p) * slack * mass[-1]) | (top_p == 1)
    keep &= weights * slack >= np.float32(min_p)
    keep[0] = True
    return keep[np.argsort(order)]


def true_logprobs(row, temperature, kept):
    depth = np.where(kept, depths(row, temperature), -np.inf)
    return depth - np.log(np.exp(depth).sum())


def true_odds(row, setting, ties="keep"):
    if setting[0] == 0:
        return np.float64(np.arange(len(row)) == np.argmax(row))
    return np.exp(true_logprobs(row, setting[0], kept_by_sorting(row, *setting, ties)))
