"""Waits in words, for time off the CPU and for slow spans alike."""

from collections.abc import Iterable, Sequence

from perfboard_analyzer.names import own_depth, thread_name, user_frames
from perfboard_analyzer.report.cells import call_chain
from perfboard_analyzer.report.document import Note
from perfboard_analyzer.report.numbers import duration
from perfboard_analyzer.results.base import ThreadInfo
from perfboard_analyzer.results.waits import Cause, Replacement, Wait, Waker
from perfboard_converters.model import Frame, FrameKind

STATE_NAMES = ("blocked", "waiting for a CPU", "blocked or preempted")  # in the order of `State`
CHAIN_DEPTH = 3

_BLOCKED_ON = {
    Cause.LOCK: " waiting for a lock",
    Cause.LIKELY_LOCK: " on a futex that is probably a lock",
    Cause.KERNEL_LOCK: " waiting for a lock of the kernel's",
    Cause.CONDITION: " on a condition variable or semaphore",
    Cause.JOIN: " waiting for a thread or child to end",
    Cause.FUTEX: " on a futex (a lock, a condition variable or a join)",
    Cause.SLEEP: " asleep",
    Cause.POLL: " in poll or select",
    Cause.PIPE: " on a pipe or terminal",
    Cause.SOCKET: " on a socket",
    Cause.PAGE_FAULT: " on a page fault",
    Cause.DISK: " on disk I/O",
    Cause.UNKNOWN: "",
}
_SKIPPED_CALLER = Note(
    "Note: the function that took a lock or slept may be missing here, since frame pointers skip "
    "the caller of a library function that keeps no frame. --call-graph dwarf records it."
)


def brief_chain(path: Sequence[Frame]) -> str:
    """From the library function that the program called; what that called in turn says little."""
    if (depth := own_depth(path)) and path[-1].kind is not FrameKind.KERNEL:
        path = path[: depth + 1]
    return call_chain(path, CHAIN_DEPTH, in_prose=True)


def describe_wait(wait: Wait) -> str:
    """What follows "blocked": ` waiting for a lock in lock ← draw`."""
    frames = wait.stack.frames
    text = _BLOCKED_ON[wait.cause] + (f" in {brief_chain(frames)}" if frames else "")
    is_unsure = wait.may_be_runnable and wait.cause in (Cause.SLEEP, Cause.POLL)
    return f"{text}, or woken and waiting for a CPU" if is_unsure else text


def waker_chain(waker: Waker) -> str:
    return brief_chain(user_frames(waker.stack.frames) or waker.stack.frames)


def skipped_caller_note(waits: Iterable[Wait]) -> list[Note]:
    return [_SKIPPED_CALLER] if any(wait.may_skip_caller for wait in waits) else []


def describe_replacements(replacements: list[Replacement], total_ns: int) -> str:
    """Those with a notable part of the time: `hog (12) for 30.0 ms, irq/5 (40) for 8.00 ms`."""
    return ", ".join(
        f"{_replacement_name(each.thread)} for {duration(each.total_ns).text}"
        for each in replacements
        if each.total_ns * 20 >= total_ns
    )


def _replacement_name(thread: ThreadInfo | None) -> str:
    if thread is None:
        return "something unrecorded"
    return thread_name(thread) if thread.tid else "nothing (idle)"


def unrecorded_ns(replacements: list[Replacement]) -> int:
    return sum(each.total_ns for each in replacements if each.thread is None)


def are_known(replacements: list[Replacement], runnable_ns: int) -> bool:
    return bool(replacements) and 2 * unrecorded_ns(replacements) < runnable_ns


def instead_sentence(replacements: list[Replacement], runnable_ns: int) -> str:
    if not are_known(replacements, runnable_ns):
        return " A system-wide run would show what had the CPU." if replacements else ""
    main = describe_replacements(replacements[:2], runnable_ns)
    return f" In its place ran {main}." if main else ""
