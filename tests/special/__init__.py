"""Digamma, trigamma and polygamma."""
