"""Time off the CPU: where threads waited, for what, and who ended the wait."""
