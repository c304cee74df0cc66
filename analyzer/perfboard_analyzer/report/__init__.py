"""Answers laid out for a terminal, a script or a browser."""
