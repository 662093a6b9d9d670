"""Uniform draws."""
