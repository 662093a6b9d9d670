"""The records of the special functions."""

import jax.numpy as jnp

import jaxfix
from tests.records import Kind, Record

RECORDS = [
    Record(
        "digamma",
        Kind.ELEMENTWISE,
        calls={"": lambda key, x, y: jaxfix.digamma(x)},
        exports={"digamma": lambda key, x: [jaxfix.digamma(x[:, :20])]},
    ),
    Record(
        "trigamma",
        Kind.ELEMENTWISE,
        calls={"": lambda key, x, y: jaxfix.trigamma(x)},
        exports={"trigamma": lambda key, x: [jaxfix.trigamma(x[:, :20])]},
    ),
    Record(
        "polygamma",
        Kind.ELEMENTWISE,
        calls={
            "": lambda key, x, y: jaxfix.polygamma(3, x),
            "orders": lambda key, x, y: jaxfix.polygamma(jnp.int32(y * 4), x),
        },
        exports={"polygamma": lambda key, x: [jaxfix.polygamma(3, x[:, :20])]},
        from_device={"orders": lambda key, x, y, on: jaxfix.polygamma(on.two, x)},
    ),
]
