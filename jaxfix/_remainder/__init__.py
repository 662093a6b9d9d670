"""Remainders."""
