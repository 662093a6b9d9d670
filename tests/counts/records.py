"""The record of multinomial_counts."""

import jax.numpy as jnp

import jaxfix
from tests.records import CLASSES, Kind, Record

RECORDS = [
    Record(
        "multinomial_counts",
        Kind.ROW_SAMPLER,
        calls={"": lambda key, x, y: jaxfix.multinomial_counts(key, jnp.ceil(y[..., 0] * 1024), x)},
        exports={
            "multinomial_counts": lambda key, x: [
                jaxfix.multinomial_counts(key, n, x)[:, -20:] for n in (CLASSES, 10**9)
            ]
        },
        from_device={"": lambda key, x, y, on: jaxfix.multinomial_counts(key, on.two, x)},
        reads_classes=True,
    )
]
