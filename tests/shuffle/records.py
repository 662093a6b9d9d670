"""The records of the shuffles."""

import jaxfix
from tests.records import CLASSES, Kind, Record

RECORDS = [
    Record(
        "randperm",
        Kind.ROW_SAMPLER,
        calls={
            "": lambda key, x, y: jaxfix.randperm(key, 9),
            "partial": lambda key, x, y: jaxfix.randperm(key, 1000, k=3),
        },
        exports={
            "randperm": lambda key, x: [
                jaxfix.randperm(key, CLASSES)[:20],
                jaxfix.randperm(key, 10**9, k=CLASSES)[:20],
            ]
        },
        only_key=True,
    ),
    Record(
        "permutation",
        Kind.DROP_IN,
        calls={
            "": lambda key, x, y: jaxfix.permutation(key, x, -1),
            "independent": lambda key, x, y: jaxfix.permutation(key, x, -1, True),
        },
        exports={
            "permutation": lambda key, x: [jaxfix.permutation(key, x, 1, independent=True)[:, :20]],
            "permute": lambda key, x: [jaxfix.permutation(key, x[0])[:20]],
        },
    ),
]
