"""The profile model, with its readers, symbol tables and writers."""
