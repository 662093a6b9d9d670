"""Digamma and its derivatives."""
