"""Permutations and uniform draws."""
