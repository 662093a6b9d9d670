"""The record of WeightTable."""

import jax.numpy as jnp

import jaxfix
from tests.records import Kind, Record


def set_and_draw(key, weights, indices, values, count):
    table = jaxfix.WeightTable(weights).set(indices, values)
    draws = table.sample(key, count)
    return [draws, table.probability(draws)]


RECORDS = [
    Record(
        "WeightTable",
        Kind.ROW_SAMPLER,
        calls={"": lambda key, x, y: set_and_draw(key, x, jnp.int32(y * 16), y, 5)},
        exports={
            "table": lambda key, x: set_and_draw(key, x, jnp.arange(2000) % 1500, x[:, -2000:], 20)
        },
        from_device={"": lambda key, x, y, on: set_and_draw(key, x, y.astype(jnp.int32), y, 5)},
        reads_classes=True,
    )
]
