"""What the daemon and the helper that probes tell each other, as lines of JSON."""

import msgspec

from perfboard_core.diagnostics import Diagnostic
from perfboard_core.probes import HostSymbol

FLUSH = b"?"  # on the helper's input: pass on all calls that have ended by now


class ProbeTask(msgspec.Struct, kw_only=True):
    """The helper's argument is a file with this. Paths are bytes, since they need not be UTF-8."""

    probes: tuple[str, ...]
    host_symbols: tuple[HostSymbol, ...] = ()
    max_hits_per_s: int
    pids: list[int] = []  # the target's processes as it starts
    is_wide: bool = False  # any process may come to be the target's
    cgroup: bytes = b""  # and then only its members are
    program: bytes = b""  # a command that is held, and so has not loaded its libraries yet
    directory: bytes = b"/"
    search_path: bytes = b""
    library_path: bytes = b""
    preloaded: bytes = b""


class ProbeLine(msgspec.Struct, omit_defaults=True):
    """The first is `is_answer` once the probes are in place, or else the refusal."""

    markers: str = ""
    diagnostics: list[Diagnostic] | None = None  # they replace all earlier ones
    is_answer: bool = False  # to the start, or to FLUSH
    at_flush: list[Diagnostic] = []  # with an answer: those that may hold only for the moment
    refusal: tuple[str, str, str] | None = None  # an error code, the cause and the fix
