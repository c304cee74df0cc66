"""How a function to probe is named, and where its code is. The host and the board share both."""

import re
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

MAX_PROBES = 16
MAX_PROBE_LENGTH = 1000
MAX_HOST_SYMBOLS = 256
MAX_PARTS = 64  # of one function

# A C++ name has colons too, but in pairs, or inside brackets.
_WITH_BINARY = re.compile(r"([^:(<\[]*):(?!:)(.*)", re.DOTALL)

_Extent = tuple[Annotated[int, Meta(ge=0, lt=2**62)], Annotated[int, Meta(ge=0, lt=2**31)]]
_Extents = Annotated[tuple[_Extent, ...], Meta(max_length=MAX_PARTS)]


class ProbeName(NamedTuple):
    binary: str  # empty is whichever of the target's has the function
    function: str  # which is also the name of its spans


def parse_probe(text: str) -> ProbeName:
    """`[BINARY:]FUNCTION`. Raises ValueError, with a clause that says what is wrong."""
    parts = _WITH_BINARY.fullmatch(text)
    name = ProbeName(parts[1], parts[2].strip()) if parts else ProbeName("", text.strip())
    if not name.function or (parts and not name.binary) or not text.isprintable():
        raise ValueError("write it as FUNCTION or BINARY:FUNCTION")
    if len(text) > MAX_PROBE_LENGTH:
        raise ValueError(f"it is over the limit of {MAX_PROBE_LENGTH} characters")
    return name


def check_probe_names(texts: tuple[str, ...]) -> tuple[str, ...]:
    """Each of them once. Raises ValueError."""
    texts = tuple(dict.fromkeys(texts))
    if len(texts) > MAX_PROBES:
        raise ValueError(f"give at most {MAX_PROBES} functions")
    if len({parse_probe(text).function for text in texts}) < len(texts):
        raise ValueError("two functions have one name, and so would their spans: drop one")
    return texts


class FunctionCode(Struct, frozen=True, rename="camel"):
    """Each extent is a link-time address and a size, which is 0 if the symbol has none."""

    bodies: _Extents  # the function and the compiler's clones of it: a call enters at a start
    parts: _Extents = ()  # what the compiler moved out of them
    data: _Extents = ()  # constants among Arm code
    is_go: bool = False
    is_split: bool = False  # its start may be inlined into callers, which then call a part


class HostSymbol(Struct, rename="camel", omit_defaults=True):
    """A function as the host found it, for a binary that is stripped on the board."""

    function: str
    file: str
    build_id: str
    code: FunctionCode | None = None
    problem: tuple[str, str] | None = None  # or else why it cannot be probed, and the fix
