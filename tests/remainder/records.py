"""The records of the remainder family."""

import jax
import numpy as np

import jaxfix
from tests.records import Kind, Record

RECORDS = [
    Record(
        "remainder",
        Kind.ELEMENTWISE,
        calls={"": lambda key, x, y: jaxfix.remainder(x, y)},
        exports={"remainder": lambda key, x: [jaxfix.remainder(-x[:, :20], 0.1)]},
    ),
    Record(
        "mod",
        Kind.ELEMENTWISE,
        calls={
            "": lambda key, x, y: jaxfix.mod(x, 0.3),
            "fused": lambda key, x, y: jaxfix.mod(
                (x * x).astype(np.int8), (-y - y - y).astype(np.int8), fuse=True
            ),
        },
        from_device={"": lambda key, x, y, on: jaxfix.mod(x, on.half)},
    ),
    Record(
        "fmod",
        Kind.ELEMENTWISE,
        calls={"": lambda key, x, y: jaxfix.fmod(-7, x)},
        exports={
            "fmod": lambda key, x: [*jax.jvp(lambda y: jaxfix.fmod(-x[:, :20], y), [0.1], [1.0])]
        },
        from_device={"": lambda key, x, y, on: jaxfix.fmod(on.two, x)},
    ),
    Record(
        "floor_divide",
        Kind.ELEMENTWISE,
        calls={"": lambda key, x, y: jaxfix.floor_divide(x, y)},
        exports={"floor_divide": lambda key, x: [jaxfix.floor_divide(-x[:, :20], 0.1)]},
    ),
    Record(
        "divmod",
        Kind.ELEMENTWISE,
        calls={
            "": lambda key, x, y: jaxfix.divmod(x, y),
            "fused": lambda key, x, y: jaxfix.divmod(x, y, fuse=True),
        },
        exports={"divmod": lambda key, x: [*jaxfix.divmod(-x[:, :20], 0.1)]},
    ),
]
