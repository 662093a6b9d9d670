"""Weighted sampling."""
