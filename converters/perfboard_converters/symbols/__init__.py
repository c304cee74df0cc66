"""Turning addresses into names."""
