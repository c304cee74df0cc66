"""One writer for each output format. Each streams to a binary file."""
