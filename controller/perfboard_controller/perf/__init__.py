"""Finding out what perf can do here, and driving it."""
