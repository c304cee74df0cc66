"""The daemon that runs on the board."""
