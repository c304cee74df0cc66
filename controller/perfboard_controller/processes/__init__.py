"""The processes that the daemon starts or looks at."""
