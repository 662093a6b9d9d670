"""Weighted draws."""
