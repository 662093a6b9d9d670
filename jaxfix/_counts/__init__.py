"""Multinomial counts."""
