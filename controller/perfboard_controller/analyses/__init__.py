"""Analyses and HTML reports of stored runs, which a worker makes for a client."""
