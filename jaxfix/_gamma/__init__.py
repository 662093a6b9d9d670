"""Gamma differences."""
