"""The steps from a language model's logits to its tokens."""
