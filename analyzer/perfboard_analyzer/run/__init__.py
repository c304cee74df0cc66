"""What a run knows beyond its samples: usage, event totals and the verdict."""
