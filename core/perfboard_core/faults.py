"""Reporting an exception that nothing expected: in one line, or in full on request."""

import os
import sys

from perfboard_core import limits
from perfboard_core.text import printable

TRACEBACK_VARIABLE = "PERFBOARD_TRACEBACK"
_MAX_TEXT_LENGTH = 300


def describe_fault(error: BaseException) -> str:
    if found := limits.exhausted(error):
        return ": ".join(found)
    text = " ".join(str(error).split())[:_MAX_TEXT_LENGTH]
    # Libraries that cannot allocate raise all kinds of error.
    memory = limits.memory_limits()
    return printable(
        f"unexpected {type(error).__name__}{f' ({text})' if text else ''}"
        + (f", perhaps from the limit of {memory}" if memory else "")
        + f": set {TRACEBACK_VARIABLE}=1 to see where"
    )


def print_traceback_if_asked(error: BaseException) -> None:
    if os.environ.get(TRACEBACK_VARIABLE, "0") not in ("", "0"):
        sys.__excepthook__(type(error), error, error.__traceback__)


def release_frames(error: BaseException | None) -> None:
    """Free what the failed work still holds, as reporting it needs memory too."""
    while error is not None:
        error.__traceback__ = None
        error = error.__context__
