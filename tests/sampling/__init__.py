"""Weighted draws, decoding and resampling."""
