"""What the daemon and the host tools share: the run folder, markers, event names, diagnostics.

The daemon imports this package, so it needs nothing but msgspec and the standard library.
"""
