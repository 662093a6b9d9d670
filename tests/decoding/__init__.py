"""Filtered logits, log-probabilities, speculation, and the draws' `ties` and `method`."""
