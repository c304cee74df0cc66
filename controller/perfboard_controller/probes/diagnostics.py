"""What probing notices, each with its remedy."""

from perfboard_controller.errors import quoted
from perfboard_controller.probes.rate import Excess
from perfboard_core.diagnostics import NOTE, Diagnostic, diagnose

_PROBE_CALLER = "probe a function that is called less often, such as its caller"


def dropped(function: str, excess: Excess) -> Diagnostic:
    probes = "it was the busiest when all the probes" if excess.is_joint else "its probes"
    return diagnose(
        "probe-dropped",
        f"{quoted(function)} is called too often to probe, so it has no spans after the first "
        f"{excess.after_s:.2f} s: {probes} were hit {excess.hits_per_s:,.0f} times a second, and "
        f"the limit is {excess.limit_per_s:,}",
        _PROBE_CALLER,
        "raise probes.max_hits_per_s in the board's settings",
        subject=function,
    )


def never_called(function: str, binary: str) -> Diagnostic:
    return diagnose(
        "probe-unused",
        f"no call of {quoted(function)} in {quoted(binary)} has been seen",
        "check that this is the binary that you mean, and that its calls are not inlined",
        subject=function,
    )


def abandoned(function: str, count: int, total: int, *, may_end_elsewhere: bool) -> Diagnostic:
    by_tail_call = ", or by a tail call that was not followed" if may_end_elsewhere else ""
    return diagnose(
        "probe-unfinished",
        f"{count:,} of {total:,} calls of {quoted(function)} were not seen to return, and have no "
        f"span: they were left by an exception, longjmp or exit{by_tail_call}",
        "to time those too, probe its caller",
        subject=function,
    )


def under_way(function: str, count: int) -> Diagnostic:
    return diagnose(
        "probe-cut",
        f"calls of {quoted(function)} of which only the start or the end was seen have no span: "
        f"{count:,}",
        "expect that of those under way as a recording starts or stops, or that never return",
        level=NOTE,
        subject=function,
    )


def partly_inlined(function: str) -> Diagnostic:
    return diagnose(
        "probe-inlined",
        f"the compiler split {quoted(function)} to inline its start, and calls that it inlined "
        "have no span",
        "mark it __attribute__((noinline))",
        subject=function,
    )


def hits_lost(lost_s: float) -> Diagnostic:
    return diagnose(
        "probe-lost",
        f"the probes' buffer filled, so calls within a gap of {lost_s:.2f} s have no span",
        _PROBE_CALLER,
        subject="buffer",
    )


def threads_missed() -> Diagnostic:
    return diagnose(
        "probe-lost",
        "threads that started while the probes were being placed may have no spans",
        "record again, or have perfboard launch the program",
        subject="threads",
    )


def young_processes() -> Diagnostic:
    return diagnose(
        "probe-lost",
        "on this kernel, a process that the target starts can miss calls in its first 0.1 s, once "
        "one of its own threads or children has exited",
        "launch or attach to that process itself",
        "use Linux 6.12 or later",
        level=NOTE,
        subject="young processes",
    )


def helper_failed(problem: str) -> Diagnostic:
    return diagnose(
        "probe-lost",
        f"probing stopped early, so later calls have no span: {problem}",
        "record again",
        subject="helper",
    )
