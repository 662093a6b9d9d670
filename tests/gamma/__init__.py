"""Differences of gamma functions, the densities, and their NumPyro distributions."""
