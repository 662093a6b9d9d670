"""Write tests/data/flan_t5_logits.npy: next-token logits of FLAN-T5 small, from flat to peaked.

Run `python -m tools.record_flan_t5_logits` at the repository's root. It needs the `peers` extra,
and downloads 300 MB.
"""

from pathlib import Path

import numpy as np
import torch
import transformers

MODEL = "google/flan-t5-small"
PATH = Path(__file__).parents[1] / "tests" / "data" / "flan_t5_logits.npy"

# Each prompt, with the start of the answer that the logits continue.
PROMPTS = [
    ("What should I cook tonight?", ""),
    ("Write a sentence.", "The"),
    ("Name an animal.", "a"),
    ("Write a story about a lighthouse.", "The lighthouse was"),
    ("Summarize: The council met on Monday and voted to repair the old bridge.", ""),
    ("Translate to German: The house is small.", ""),
    ("Is the sun a star? Answer yes or no.", ""),
    ("Translate to German: The house is small.", "Das Haus"),
]


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL)
    rows = []
    for prompt, answer in PROMPTS:
        answered = tokenizer(answer, add_special_tokens=False).input_ids
        start = torch.tensor([[model.config.decoder_start_token_id, *answered]])
        with torch.no_grad():
            output = model(**tokenizer(prompt, return_tensors="pt"), decoder_input_ids=start)
        rows.append(output.logits[0, -1])
        print(f"top token {rows[-1].softmax(-1).max():.1%}: {prompt!r}, {answer!r}")
    np.save(PATH, torch.stack(rows).half().numpy())


if __name__ == "__main__":
    main()
