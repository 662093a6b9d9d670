"""The records of the decoding ops."""

import jax.numpy as jnp
import numpy as np

import jaxfix
from tests.records import Kind, Record


def positions(x):
    return jnp.stack([x, x * x], axis=-2)


def first_classes(x, y):
    """Tokens for the rows of x and y."""
    return np.arange(2, dtype=np.int32).reshape(*[1] * (max(x.ndim, y.ndim) - 1), 2)


def every_other_class(x):
    return np.arange(x.shape[-1]) % 2 == 0


def verify_with_and_without_a_model(key, x):
    rows, drafts = jnp.stack([x, x[:, ::-1]], axis=1), x.argmax(axis=1)[:, None]
    return [
        *jaxfix.verify_draft(key, drafts, rows[:, 1:], rows, top_p=0.9),
        *jaxfix.verify_draft(key, drafts, None, rows, top_p=0.9),
    ]


RECORDS = [
    Record(
        "sample_logits",
        Kind.ROW_SAMPLER,
        calls={
            "": lambda key, x, y: jaxfix.sample_logits(
                key, x, temperature=2.0, top_k=9, top_p=y[..., 0], min_p=0.01, return_logprob=True
            ),
            "plain": lambda key, x, y: jaxfix.sample_logits(key, x),
            "first": lambda key, x, y: jaxfix.sample_logits(key, x, top_k=3, ties="first"),
            "gumbel": lambda key, x, y: jaxfix.sample_logits(
                key, x, top_p=y[..., 0], method="gumbel", return_logprob=True
            ),
        },
        exports={
            "sample_logits": lambda key, x: [
                jaxfix.sample_logits(key, x),
                jaxfix.sample_logits(key, x, top_p=0.9),
                *jaxfix.sample_logits(key, x, top_k=900, top_p=0.9, min_p=0.1, return_logprob=True),
            ],
            "sample_first_ties": lambda key, x: [
                jaxfix.sample_logits(key, x, top_p=0.3, ties="first")
            ],
            "sample_gumbel": lambda key, x: [
                *jaxfix.sample_logits(key, x, top_k=900, method="gumbel", return_logprob=True)
            ],
        },
        from_device={
            "": lambda key, x, y, on: jaxfix.sample_logits(
                key,
                x,
                temperature=on.half,
                top_k=on.two,
                top_p=on.half,
                min_p=on.half,
                return_logprob=True,
            ),
            "first": lambda key, x, y, on: jaxfix.sample_logits(key, x, top_k=on.two, ties="first"),
            "gumbel": lambda key, x, y, on: jaxfix.sample_logits(key, x, method="gumbel"),
        },
        reads_classes=True,
    ),
    Record(
        "verify_draft",
        Kind.ROW_SAMPLER,
        calls={
            "": lambda key, x, y: jaxfix.verify_draft(
                key, jnp.int32(y * 3), positions(x)[..., 1:, :], positions(x), top_p=y[..., 0]
            )
        },
        exports={"verify_draft": verify_with_and_without_a_model},
        from_device={"": lambda key, x, y, on: jaxfix.verify_draft(key, on.drafts, None, x)},
        reads_classes=True,
    ),
    Record(
        "filter_logits",
        Kind.SCORE,
        calls={"": lambda key, x, y: jaxfix.filter_logits(x, top_p=y[..., 0], ties="first")},
        exports={
            "filter_logits": lambda key, x: [
                jaxfix.filter_logits(x, top_k=70, ties="first")[:, :2000]
            ]
        },
        from_device={"": lambda key, x, y, on: jaxfix.filter_logits(x, top_p=on.half)},
        reads_classes=True,
        keeps_classes=True,
    ),
    Record(
        "token_logprobs",
        Kind.SCORE,
        calls={
            "": lambda key, x, y: jaxfix.token_logprobs(
                x,
                first_classes(x, y),
                temperature=y[..., 0],
                top_k=9,
                among=np.arange(-1, 11, dtype=np.int32),
                return_entropy=True,
            )
        },
        exports={
            "token_logprobs": lambda key, x: [
                jaxfix.token_logprobs(x, np.arange(97)[None], top_p=0.9)
            ]
        },
        from_device={"": lambda key, x, y, on: jaxfix.token_logprobs(x, on.tokens)},
        reads_classes=True,
    ),
    Record(
        "top_logprobs",
        Kind.SCORE,
        calls={
            "": lambda key, x, y: jaxfix.top_logprobs(
                x, 2, temperature=y[..., 0], top_k=5, mask=every_other_class(x)
            )
        },
        exports={"top_logprobs": lambda key, x: [*jaxfix.top_logprobs(x, 70, temperature=2.0)]},
        from_device={"": lambda key, x, y, on: jaxfix.top_logprobs(x, 2)},
        reads_classes=True,
    ),
    Record(
        "output_logprobs",
        Kind.FORMULA,
        # The identity makes the products exact, and so the same for any shape.
        calls={
            "": lambda key, x, y: jaxfix.output_logprobs(
                x, np.eye(12, dtype=np.float32), first_classes(x, y), temperature=y[..., 0]
            )
        },
    ),
]
