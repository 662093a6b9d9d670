"""The workloads' names in the manual: each op at its usual sizes, and where JAX is at its best."""

import re

from benchmarks.results import OURS, Result, Run

LABELS = {
    "gpu": {
        "V1-gpt2-b1": "Top-k and top-p, 1 GPT-2 row",
        "V1-b32": "Top-k and top-p, 32 rows",
        "V1-b256": "Top-k and top-p, 256 rows",
        "V4-b256": "Top-p, 256 rows",
        "V2-b256": "Mixed requests, 256 rows",
        "V3-bf16-b256": "Top-p with log-probabilities, 256 bfloat16 rows",
        "V5-b256": "`filter_logits`, 256 bfloat16 rows",
        "V6-b256": "`top_logprobs`, 256 bfloat16 rows",
        "V8-b64": "`verify_draft`, 64 requests of 4 drafts",
        "V9-grad": "`token_logprobs` with gradient, 1024 bfloat16 rows",
        "M1": "1e6 draws from 1e6 weights",
        "M7": "64 distinct draws, 8192 x 4096 weights",
        "W1": "4096 draws from a table of 1e7",
        "W2-wide": "Counts, 4096 x 2000 weights",
        "W5-b1": "Resampling 1e7 particles",
        "P1-1e8": "`randperm` of 1e8",
        "R1-f64-1e9": "`remainder`, 2^26 float64 up to 1e9",
        "W8": "Fused `remainder`, 2^26 float32",
        "D1": "`digamma`, 2^26 float32",
    },
    "cpu": {
        "C5": "`sample_logits`, 32 x 131072",
        "T-gpt2-kp": "Top-k and top-p, 8 GPT-2 rows",
        "T-gpt2-p": "Top-p, 8 GPT-2 rows",
        "CV9": "`token_logprobs`, 32 rows",
        "C1": "1e6 draws from 1e6 weights",
        "C3": "1 draw, 2^18 x 16 weights",
        "C4": "256 distinct draws of 2^22",
        "CW1": "256 draws from a table of 1e6",
        "CW2-wide": "Counts, 4096 x 2000 weights",
        "S-systematic": "Resampling 1e6 particles",
        "C7": "`randperm` of 1e6",
        "CR1": "`remainder`, 2^20 float32 up to 1e9",
        "CR3": "`remainder`, 2^20 int32",
        "CD1": "`digamma`, 2^20 float32",
    },
}

# The first pattern that matches the start of an id names its kind of job.
KINDS = {
    "V13": "decoding under a mask",
    "C?V5": "filtering logits",
    "C?V6|V14": "top log-probabilities",
    "C?V8": "verifying drafts",
    "C?V9|T1": "scoring tokens",
    "C?T[23]": "the output layer",
    "C?V|L|T-|C[56]": "drawing tokens",
    "C?P|W4|C[789]": "shuffles",
    r"M|C\d|X-vmap": "drawing by weight",
    "C?W1": "weight tables",
    "C?W2": "counts",
    "W5|S-": "resampling",
    "C?R|W[89]|X-fused": "remainders",
    "C?D|W7|G1|X-dirichlet": "gamma functions",
    "G2": "densities",
}


def kind_of(workload_id: str) -> str:
    return next(kind for pattern, kind in KINDS.items() if re.match(pattern, workload_id))


def headlines(run: Run) -> dict[str, Result]:
    """By label."""
    timed = {result.id: result for result in run.results if OURS in result.us}
    return {label: timed[name] for name, label in LABELS[run.device].items() if name in timed}
