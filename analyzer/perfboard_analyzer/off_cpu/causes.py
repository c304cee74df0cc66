"""What a thread was waiting for, judged by the names on its stack and on its waker's."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

from perfboard_analyzer.names import C_LIBRARY, is_system, user_frames
from perfboard_analyzer.results.waits import Cause
from perfboard_converters.model import Frame, FrameKind

# The first rule that matches wins.
_IN_LIBRARY = (
    (Cause.CONDITION, r"cond_(timed|clock)?wait|cond_(signal|broadcast)|condition_variable"),
    (Cause.CONDITION, r"(?<![a-z])sem_(timed|clock)?(wait|post)|barrier_wait|Condvar"),
    (Cause.JOIN, r"pthread_(clock|timed)?join|thread::join"),
    (Cause.LOCK, r"lll_(timed|clock)?lock|pthread_(mutex|rwlock)_\w*lock|[mM]utex\S*::\w*lock"),
)
_IN_KERNEL = (
    (Cause.LOCK, r"futex_lock_pi|_lock_inode_wait|fcntl_setlk"),
    (Cause.FUTEX, r"futex_wait_requeue_pi"),  # a condition variable, which ends on an rt_mutex
    (Cause.KERNEL_LOCK, r"rt_mutex_|mutex_lock|rwsem_down|^rtlock_slowlock|^__down"),
    (Cause.FUTEX, r"futex"),
    (Cause.SLEEP, r"nanosleep|^msleep|^usleep_range|sigsuspend|sigtimedwait|sys_pause|timerfd"),
    (Cause.POLL, r"^ep_poll|epoll_p?wait|sys_p?poll|do_select|sys_p?select"),
    (Cause.JOIN, r"^do_wait$|kernel_wait4"),
    (Cause.PIPE, r"pipe_(read|write|wait)|tty_(read|write)"),
    (Cause.SOCKET, r"sock_(recv|send)msg|sys_(accept|connect|recv|send)|sk_wait_data"),
    (Cause.PAGE_FAULT, r"handle_mm_fault|do_page_fault"),
    (Cause.DISK, r"^io_schedule|fsync|balance_dirty_pages|jbd2_|submit_bio_wait"),
)
# For boards whose kernel hides its names.
_SYSTEM_CALLS = (
    (Cause.SLEEP, r"nanosleep|^u?sleep\b"),
    (Cause.POLL, r"^_*(GI_+)?(epoll_p?wait|p?poll|p?select)\b"),
)
_LIBRARY_DEPTH = 3  # the name of a more distant caller proves nothing
_SCHEDULER = re.compile(r"schedule|^_*switch_to|finish_task_switch|^_*perf_|^_*context_switch")
_LOCKING = re.compile(r"mutex_|rwsem_|rwbase_|rtlock_|rt_spin_|^_*down(_|$)")
_PREEMPTION = re.compile(
    r"preempt_schedule|cond_resched|sched_yield|exit_to_user|irqentry_exit|retint_|notify_resume"
    r"|work_pending|ret_to_user"
)
_THREAD_EXIT = ((Cause.JOIN, r"^(exit_)?mm_release|^do_exit"),)


def cause_of(
    path: Sequence[Frame], waker_path: Sequence[Frame] = (), named_libraries: Container[str] = ()
) -> Cause:
    """Stacks are outermost first. `named_libraries` are those of which any function has a name."""
    in_kernel = _first_match(_IN_KERNEL, [f for f in path if f.kind is FrameKind.KERNEL])
    if in_kernel not in (Cause.FUTEX, Cause.UNKNOWN):
        return in_kernel
    own = user_frames(path)
    in_library = _first_match(_IN_LIBRARY, own[-_LIBRARY_DEPTH:])
    if in_library is not Cause.UNKNOWN:
        return in_library
    if in_kernel is Cause.FUTEX:
        return _futex_by_waker(waker_path, named_libraries)
    return _first_match(_SYSTEM_CALLS, own[-1:])


def _futex_by_waker(path: Sequence[Frame], named_libraries: Container[str]) -> Cause:
    for rules, frames in ((_THREAD_EXIT, path), (_IN_LIBRARY, user_frames(path)[-1:])):
        if (cause := _first_match(rules, frames)) is not Cause.UNKNOWN:
            return cause
    # A stripped C library still names the functions that signal a condition or post a semaphore.
    # Only a lock is released from code that it does not export.
    for frame in user_frames(path)[-1:]:
        is_hidden = not frame.resolved and frame.library in named_libraries
        if is_hidden and C_LIBRARY.search(frame.library):
            return Cause.LIKELY_LOCK
    return Cause.FUTEX


def _first_match(rules: Sequence[tuple[Cause, str]], frames: Sequence[Frame]) -> Cause:
    names = "\n".join(frame.name for frame in frames)
    found = (cause for cause, pattern in rules if re.search(pattern, names, re.MULTILINE))
    return next(found, Cause.UNKNOWN)


def was_preempted(path: Sequence[Frame]) -> bool | None:
    """Whether the stack at a switch shows a thread that could have run on; None if unknown."""
    kernel = [frame.name for frame in path if frame.kind is FrameKind.KERNEL and frame.resolved]
    if not kernel:
        return None
    return any(map(_PREEMPTION.search, kernel))


def place_of(path: Sequence[Frame], cause: Cause) -> tuple[Frame, ...]:
    """The frames worth showing: the program's, and the kernel's only where they add something."""
    own = user_frames(path)
    kernel = [f for f in path if f.kind is FrameKind.KERNEL and not _SCHEDULER.search(f.name)]
    if not own:
        return tuple(kernel)
    if cause is Cause.KERNEL_LOCK:  # which lock it is shows in the function that takes it
        return (*own, *[f for f in kernel if not _LOCKING.search(f.name)][-1:])
    return (*own, *kernel[-1:]) if cause is Cause.UNKNOWN else tuple(own)


def may_skip_a_caller(place: Sequence[Frame]) -> bool:
    """A library function that keeps no frame hides its caller from a frame-pointer stack."""
    own = user_frames(place)
    return bool(own) and is_system(own[-1])
