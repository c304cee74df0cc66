"""The wire schema and its envelope."""

VERSION = "0.1.0"
