"""The board's load, as a stream of frames."""
