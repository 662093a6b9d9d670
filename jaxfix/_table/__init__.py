"""Weights that are summed once, and then drawn from and updated."""
