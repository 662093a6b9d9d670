"""The workloads that the manual shows: each op at its usual sizes, and where JAX is at its best."""

from benchmarks.results import OURS, Result, Run

LABELS = {
    "gpu": {
        "V1-gpt2-b1": "Top-k and top-p: 1 GPT-2 row",
        "V1-b32": "Top-k and top-p: 32 XLM-R rows",
        "V1-b256": "Top-k and top-p: 256 rows",
        "V2-b256": "Mixed requests: 256 rows",
        "V3-bf16-b256": "Top-p, log-probability: 256 bfloat16 rows",
        "V10": "Top-k and top-p: 32 masked rows",
        "V5-b256": "filter_logits: 256 bfloat16 rows",
        "V6-b256": "top_logprobs: 256 bfloat16 rows",
        "V8-b64": "verify_draft: 64 requests, 4 drafts",
        "V9-grad": "token_logprobs, gradient: 1024 bfloat16 rows",
        "M1": "1e6 draws from 1e6 weights",
        "M7": "64 distinct draws: 8192 x 4096 weights",
        "W1": "4096 draws from a table of 1e7",
        "W2-wide": "Counts: 4096 x 2000",
        "W5-b1": "Resampling 1e7 particles",
        "P1-1e8": "randperm of 1e8",
        "W4": "permutation of 1e7 values",
        "R1-f64-1e9": "remainder: 2^26 float64 up to 1e9",
        "W8": "remainder, fused: 2^26 float32",
        "D1": "digamma: 2^26 float32",
    },
    "cpu": {
        "C5": "sample_logits: 32 x 131072",
        "T-gpt2-kp": "Top-k and top-p: 8 GPT-2 rows",
        "T-gpt2-p": "Top-p: 8 GPT-2 rows",
        "CV9": "token_logprobs: 32 XLM-R rows",
        "C1": "1e6 draws from 1e6 weights",
        "C3": "1 draw: 2^18 x 16 weights",
        "C4": "256 distinct draws of 2^22",
        "CW1": "256 draws from a table of 1e6",
        "CW2-wide": "Counts: 4096 x 2000",
        "S-systematic": "Resampling 1e6 particles",
        "C7": "randperm of 1e6",
        "CR1": "remainder: 2^20 float32 up to 1e9",
        "CR3": "remainder: 2^20 int32",
        "CD1": "digamma: 2^20 float32",
    },
}


def headlines(run: Run) -> dict[str, Result]:
    """By label."""
    timed = {result.id: result for result in run.results if OURS in result.us}
    return {label: timed[name] for name, label in LABELS[run.device].items() if name in timed}
