"""What can go wrong between a client and a board."""

from perfboard_core.errors import PerfboardError


class BoardError(PerfboardError):
    """The board refused a request, or could not be reached. `code` says which, for programs."""

    def __init__(self, text: str, code: str = "failed") -> None:
        super().__init__(text)
        self.code = code


class LinkError(BoardError):
    """The connection is down. Trying again may help."""

    def __init__(self, text: str) -> None:
        super().__init__(text, "unreachable")
