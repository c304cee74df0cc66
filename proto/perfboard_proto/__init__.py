"""The wire schema and its envelope."""
