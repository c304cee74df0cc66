"""What reports call functions, stacks and threads."""

from collections.abc import Sequence
from typing import Any

from perfboard_converters.model import UNKNOWN, Frame, Profile

_LONGEST_IN_PROSE = 70
_START_UP = ("__libc_start_call_main", "__libc_start_main", "start_thread")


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
    name = frame.name.partition("@GLIBC")[0].removesuffix("@").removeprefix("__GI_")
    if name == "(anonymous)" and frame.file:
        name = f"(anonymous {location(frame)})"
    if len(name) > _LONGEST_IN_PROSE:
        name = _without_template_arguments(name)
    return name if len(name) <= _LONGEST_IN_PROSE else name[: _LONGEST_IN_PROSE - 1] + "…"


def _without_template_arguments(name: str) -> str:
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


def call_chain(outermost_first: Sequence[Frame], depth: int = 5, *, in_prose: bool = False) -> str:
    """`leaf ← caller ← its caller`, without direct recursion or the C library's start-up."""
    names: list[str] = []
    for frame in reversed(outermost_first):
        if names and frame.name in _START_UP:
            break
        if names[-1:] != [name := brief_name(frame)]:
            if len(names) == depth:
                names += [] if in_prose else ["…"]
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
