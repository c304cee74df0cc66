"""Following a run: its progress, its command's output, and its hottest functions so far."""
