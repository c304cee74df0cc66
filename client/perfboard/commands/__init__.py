"""One module for each subcommand; each exposes it as `command`."""
