"""The bundle: perfboard with its own Python, C library and perf, for a board that has none."""
