"""Errors that are shown to the user as they are."""


class PerfboardError(Exception):
    """A failure whose text names the cause and the fix."""


class InputError(PerfboardError):
    """A file or an option that cannot be used."""
