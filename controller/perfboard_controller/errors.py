"""Failures that are reported to a person. Each text names the cause and the fix."""

import enum
import logging
from typing import NamedTuple

from perfboard_core import limits
from perfboard_proto.envelope import Unreadable

log = logging.getLogger(__name__)


class Code(str, enum.Enum):
    """The stable error codes of docs/protocol.md."""

    UNREADABLE = "unreadable"
    UNKNOWN_TYPE = "unknown-type"
    INVALID = "invalid"
    BUSY = "busy"
    NOT_FOUND = "not-found"
    NOT_PERMITTED = "not-permitted"
    UNSUPPORTED = "unsupported"
    NO_SPACE = "no-space"
    TOO_MANY_REQUESTS = "too-many-requests"
    FAILED = "failed"


class Problem(NamedTuple):
    """Why something cannot be done here, and the fix if one is known."""

    cause: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause


class Failure(Exception):
    """A request that cannot be met, or work that could not be finished."""

    def __init__(self, code: Code, text: str, fix: str = "") -> None:
        super().__init__(f"{text}: {fix}" if fix else text)
        self.code = code
        self.problem = Problem(text, fix)

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        """Any exception, as something that can be reported to a client."""
        if found := limits.exhausted(error):  # whatever it was taken for on the way up
            cause, fix = found
            return cls(Code.FAILED, f"in the daemon, {cause}", fix)
        if isinstance(error, Failure):
            return error
        if isinstance(error, Unreadable):
            return cls(Code.UNREADABLE, str(error))
        if isinstance(error, OSError):
            return cls(Code.FAILED, f"the board refused an operation: {error}")
        log.error("unexpected fault", exc_info=error)
        return cls(Code.FAILED, f"perfboard met a fault ({error!r}): the daemon's log has more")


class SetupError(Exception):
    """A setting, key or folder that keeps the daemon from starting."""


def quoted(text: str, limit: int = 120) -> str:
    """A user's text, short and on one line, for a message or a log."""
    return repr(text if len(text) <= limit else text[:limit] + "…")
