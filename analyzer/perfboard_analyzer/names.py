"""What functions, places and threads are called."""

import re
from collections.abc import Sequence

from perfboard_analyzer.results.base import Function, ThreadInfo
from perfboard_analyzer.results.samples import ThreadTime
from perfboard_analyzer.results.trace import Script, Slice
from perfboard_converters.model import CUTS_BY_FRAME, Frame, FrameKind

INACTIVE_NAMES = {
    FrameKind.IDLE: "(idle)",
    FrameKind.PROGRAM: "(program)",
    FrameKind.GC: "(garbage collector)",
    FrameKind.OFF_CPU: "(off-cpu)",
}
MEASURE_NAMES = {
    "median": "median",
    "p99": "99th percentile",
    "worst": "worst case",
    "miss_rate": "share of missed deadlines",
}
C_LIBRARY = re.compile(r"/(libc|libpthread|ld-musl)[-.][^/]*$")

_SYSTEM_PATH = re.compile(r"^\[|^(/usr)?/lib(32|64)?/.*\.so[.\d]*$|" + C_LIBRARY.pattern)
_START_UP = re.compile(r"_start|__libc_start_\w+|start_thread|thread_start")
_LONGEST_WITH_TEMPLATES = 70
_LONGEST_NAME = 120
_LONGEST_URL = 60


def base_name(path: str) -> str:
    """The last part of a path or URL, whichever system wrote it."""
    bare = path.partition("?")[0].replace("\\", "/").rstrip("/")
    return bare.rpartition("/")[2] or path


def location(frame: Frame | Function) -> str:
    """`file:line` where it is known, else the library."""
    if not frame.file:
        return base_name(frame.library)
    return f"{base_name(frame.file)}:{frame.line}" if frame.line else base_name(frame.file)


def script_location(script: Slice | Script) -> str:
    """`app.js:12`, or nothing."""
    file = base_name(script.url or "")
    return f"{file}:{script.line}" if file and script.line else file


def page_name(url: str) -> str:
    """A URL without its query, and short enough for a sentence."""
    bare = url.partition("?")[0].partition("#")[0]
    return bare if len(bare) <= _LONGEST_URL else f"{bare[:30]}…{bare[31 - _LONGEST_URL :]}"


def function_name(frame: Frame | Function) -> str:
    """For a table or a graph, which has the function's place beside it."""
    return f"{spelled(frame.name)} (inlined)" if frame.inlined else spelled(frame.name)


def full_name(frame: Frame | Function) -> str:
    """For a link, which must tell the instantiations of a template apart."""
    return f"{frame.name} (inlined)" if frame.inlined else frame.name


def brief_name(frame: Frame | Function) -> str:
    """For a sentence or a chain of calls, in which a function is never nameless."""
    is_nameless = frame.name == "(anonymous)" and frame.file
    return f"(anonymous {location(frame)})" if is_nameless else spelled(frame.name)


def spelled(name: str) -> str:
    """The one way to write a name for people: never a page of templates. JSON has it in full."""
    name = name.partition("@GLIBC")[0].removesuffix("@").removeprefix("__GI_")
    if len(name) > _LONGEST_WITH_TEMPLATES:
        name = without_template_arguments(name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def is_called(frame: Frame | Function, name: str) -> bool:
    """Whether JSON or any part of a report gives it exactly this name."""
    brief = brief_name(frame)
    with_place = f"{brief} ({location(frame)})"
    return name in (frame.name, full_name(frame), function_name(frame), brief, with_place)


def without_template_arguments(name: str) -> str:
    kept, depth = [], 0
    for character in name:
        if character == "<":
            kept += [] if depth else ["<…>"]
            depth += 1
        elif character == ">" and depth:
            depth -= 1
        elif not depth:
            kept.append(character)
    return name if depth else "".join(kept)  # `operator<` opens nothing


def is_system(frame: Frame) -> bool:
    """Whether this is the kernel's code or a system library's, rather than the program's."""
    return frame.kind is FrameKind.KERNEL or bool(_SYSTEM_PATH.search(frame.library))


def is_start_up(frame: Frame | Function) -> bool:
    """Whether this is code that only starts a program or a thread."""
    return bool(_START_UP.fullmatch(frame.name))


def own_depth(path: Sequence[Frame]) -> int:
    """How many frames lead down to the program's innermost own one, or 0 if it has none.

    Its entry point, which in a stripped program has no name, and the mark of a cut do not count.
    """
    first = 1 if any(map(is_start_up, path[:2])) and not is_start_up(path[0]) else 0
    for depth in range(len(path), first, -1):
        frame = path[depth - 1]
        if not (is_system(frame) or is_start_up(frame) or frame in CUTS_BY_FRAME):
            return depth
    return 0


def to_called_library(path: Sequence[Frame]) -> Sequence[Frame]:
    """Down to the library function that the program called, unless that is the C library's."""
    depth = own_depth(path)
    if 0 < depth < len(path) and not C_LIBRARY.search(path[depth].library):
        depth += 1
    return path[: depth or None]


def user_frames(path: Sequence[Frame]) -> list[Frame]:
    return [frame for frame in path if frame.kind is not FrameKind.KERNEL]


def thread_name(thread: ThreadInfo | ThreadTime) -> str:
    name = thread.name or thread.process or "thread"
    return f"{name} ({thread.tid})" if thread.tid > 0 else name


def process_name(thread: ThreadInfo | ThreadTime) -> str:
    return f"{thread.process} ({thread.pid})".lstrip() if thread.pid > 0 else ""
