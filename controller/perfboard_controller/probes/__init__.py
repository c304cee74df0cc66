"""Turning the calls of a function into spans. The daemon imports only `session` and its needs."""
