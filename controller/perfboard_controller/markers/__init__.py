"""Collecting the spans that programs write about themselves."""
