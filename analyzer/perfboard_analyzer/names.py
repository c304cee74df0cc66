"""What reports call functions, stacks and threads."""

from collections.abc import Sequence
from typing import Any

from perfboard_converters.model import UNKNOWN, Frame, Profile

_LONGEST_IN_PROSE = 70


def base_name(path: str) -> str:
    """The last part of a path or URL, whichever system wrote it."""
    bare = path.partition("?")[0].replace("\\", "/").rstrip("/")
    return bare.rpartition("/")[2] or path


def location(frame: Frame) -> str:
    """`file:line` where it is known, else the library."""
    if not frame.file:
        return base_name(frame.library)
    return f"{base_name(frame.file)}:{frame.line}" if frame.line else base_name(frame.file)


def function_name(frame: Frame) -> str:
    return f"{frame.name} (inlined)" if frame.inlined else frame.name


def brief_name(frame: Frame) -> str:
    """A name for a sentence or a chain of calls: never nameless, and never a page of templates."""
    name = frame.name.partition("@GLIBC")[0].removesuffix("@")
    if name == "(anonymous)" and frame.file:
        name = f"(anonymous {location(frame)})"
    return name if len(name) <= _LONGEST_IN_PROSE else name[: _LONGEST_IN_PROSE - 1] + "…"


def call_chain(outermost_first: Sequence[Frame], depth: int = 5) -> str:
    """`leaf ← caller ← its caller`, with direct recursion written once."""
    names: list[str] = []
    for frame in reversed(outermost_first):
        if names[-1:] != [name := brief_name(frame)]:
            if len(names) == depth:
                names.append("…")
                break
            names.append(name)
    return " ← ".join(names)


def thread_name(profile: Profile, index: int) -> str:
    if index == UNKNOWN:
        return "an unknown thread"
    thread = profile.threads[index]
    name = thread.name or thread.process_name or "thread"
    return f"{name} ({thread.tid})" if thread.tid > 0 else name


def process_name(profile: Profile, index: int) -> str:
    thread = profile.threads[index]
    return f"{thread.process_name} ({thread.pid})".lstrip() if thread.pid > 0 else ""


def frame_json(frame: Frame) -> dict[str, Any]:
    """The name, and whatever is known of the place."""
    place = {key: getattr(frame, key) for key in ("library", "file", "line", "column", "inlined")}
    return {"name": frame.name} | {key: value for key, value in place.items() if value}


def stack_json(profile: Profile, stack: int) -> list[str]:
    return [frame.name for frame in profile.stacks.path(stack)]


def thread_json(profile: Profile, index: int) -> dict[str, Any] | None:
    if index == UNKNOWN:
        return None
    thread = profile.threads[index]
    return {
        "pid": thread.pid,
        "tid": thread.tid,
        "name": thread.name,
        "process": thread.process_name,
    }
