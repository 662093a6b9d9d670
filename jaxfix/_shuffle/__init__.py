"""Permutations."""
