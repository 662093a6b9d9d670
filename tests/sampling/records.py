"""The records of the weighted samplers and of their drop-ins."""

import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxfix
from tests.records import CLASSES, Kind, Record

RECORDS = [
    Record(
        "multinomial",
        Kind.ROW_SAMPLER,
        calls={
            "": lambda key, x, y: jaxfix.multinomial(key, x, 5, True),
            "distinct": lambda key, x, y: jaxfix.multinomial(key, x, 5),
        },
        exports={
            "multinomial": lambda key, x: [
                jaxfix.multinomial(key, x, 3, True),
                jaxfix.multinomial(key, x, 200, True),
                jaxfix.multinomial(key, x, 20),
                jaxfix.multinomial(key, jnp.tile(x, 4), 4 * CLASSES)[:, -20:],
            ]
        },
        from_device={"none": lambda key, x, y, on: jaxfix.multinomial(key, x, 0)},
        reads_classes=True,
    ),
    Record(
        "resample",
        Kind.ROW_SAMPLER,
        calls={
            "": lambda key, x, y: jaxfix.resample(key, x),
            "residual": lambda key, x, y: jaxfix.resample(key, x, 7, method="residual", log=True),
            "weights": lambda key, x, y: jaxfix.resample(
                key, lax.stop_gradient(x), 7, log=True, return_weights=True
            ),
        },
        exports={
            "resample": lambda key, x: [
                jaxfix.resample(key, x, 20, method=method)
                for method in ("systematic", "stratified", "residual", "multinomial")
            ],
            "resample_residual": lambda key, x: [jaxfix.resample(key, x, 70, method="residual")],
            "mean_weight": lambda key, x: [*jaxfix.resample(key, x, 20, return_weights=True)],
        },
        reads_classes=True,
    ),
    Record(
        "categorical",
        Kind.DROP_IN,
        calls={
            "": lambda key, x, y: jaxfix.categorical(key, x),
            "distinct": lambda key, x, y: jaxfix.categorical(
                key, x, shape=(3, *x.shape[:-1]), replace=False
            ),
        },
        exports={
            "categorical": lambda key, x: [jaxfix.categorical(key, x, check=False)],
            "check": lambda key, x: [jaxfix.categorical(key, x)],
        },
        reads_classes=True,
    ),
    Record(
        "choice",
        Kind.DROP_IN,
        calls={
            "": lambda key, x, y: jaxfix.choice(key, x, (5,), axis=-1),
            "distinct": lambda key, x, y: jaxfix.choice(key, x, (5,), False, axis=-1),
            "weighted": lambda key, x, y: jaxfix.choice(key, x, (5,), p=np.arange(12), axis=-1),
        },
        exports={"choice": lambda key, x: [jaxfix.choice(key, x, (20,), axis=1)]},
        from_device={
            "weighted": lambda key, x, y, on: jaxfix.choice(key, x, (5,), p=on.row, axis=-1),
            "none": lambda key, x, y, on: jaxfix.choice(key, x, (0,)),
        },
    ),
]
