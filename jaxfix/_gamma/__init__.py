"""Differences of gamma functions, and the log-densities that are made of them."""
