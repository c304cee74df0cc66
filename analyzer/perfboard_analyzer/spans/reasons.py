"""Why a span was slow, in plain sentences."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from perfboard_analyzer import names
from perfboard_analyzer.off_cpu import wording
from perfboard_analyzer.off_cpu.causes import LOCKS, Cause, is_system
from perfboard_analyzer.off_cpu.schedule import Stall, State
from perfboard_analyzer.report.numbers import duration, plural
from perfboard_analyzer.spans.anatomy import Difference, HotPath, SiteChange, Typical
from perfboard_converters.model import UNKNOWN, Span

_NOTABLE_SHARE = 0.15  # of the span's extra time
_MOST_REASONS = 3
# The thread that hands work on then waits for more. Only these waits are surely not of that kind.
_NEVER_IDLE = (*LOCKS, Cause.DISK, Cause.PAGE_FAULT)


class Reason(NamedTuple):
    excess_ns: float
    key: Hashable  # equal for spans that were slow in the same way
    text: str


def find_reasons(difference: Difference) -> list[Reason]:
    """The weightiest first."""
    span = difference.span
    if not {span.thread, span.end_thread} & (
        difference.schedule.threads | difference.scope.threads
    ):
        return [Reason(0, "unrecorded", "Its thread was not sampled, so the cause is unknown.")]
    least_ns = _NOTABLE_SHARE * (span.duration_ns - difference.typical.duration_ns)
    reasons = [*_unrecorded(difference, least_ns), *_without_cpu(difference, least_ns)]
    if typical_ns := difference.typical.duration_ns:
        # A busy machine stretches a glitch with waits for a CPU, which must not hide its cause.
        own_ns = span.duration_ns - typical_ns - difference.off_excess_ns(State.RUNNABLE)
        least_ns = min(least_ns, max(typical_ns, _NOTABLE_SHARE * own_ns))
    reasons += _running(difference, least_ns)
    sites = [change for change in difference.sites if change.excess_ns > least_ns]
    if span.thread != span.end_thread:
        sure = [change for change in sites if change.site.cause in _NEVER_IDLE]
        sites = sure if sure or reasons else sites[:1]
    elif not sites and difference.off_excess_ns(State.BLOCKED) > least_ns:
        sites = difference.sites[:1]
    reasons += [_blocked(difference, change) for change in sites]
    return sorted(reasons, key=lambda reason: -reason.excess_ns)[:_MOST_REASONS]


def _unrecorded(difference: Difference, least_ns: float) -> Iterator[Reason]:
    span, recorded = difference.span, difference.schedule.profile
    end_ns = span.start_ns + span.duration_ns
    outside_ns = max(0, recorded.start_ns - span.start_ns) + max(0, end_ns - recorded.end_ns)
    if outside_ns > max(0, least_ns):
        text = f"{duration(outside_ns).text} of it lie outside the recording, and are unexplained."
        yield Reason(outside_ns, "unrecorded", text)


def _longer(difference: Difference, excess_ns: float) -> str:
    has_typical = difference.typical.anatomy.span_count
    return f"{duration(excess_ns).text} longer" if has_typical else duration(excess_ns).text


def _running(difference: Difference, least_ns: float) -> Iterator[Reason]:
    excess_ns = difference.running_excess_ns
    if excess_ns <= least_ns:
        return
    text = f"It ran {_longer(difference, excess_ns)}"
    path = difference.hot_path
    if not path.frames:
        yield Reason(excess_ns, "running", f"{text}, but too few samples fell in it to say where.")
        return
    depth = _own_depth(path)
    most = "mostly" if path.excess_ns[depth - 1] >= excess_ns / 2 else "partly"
    text += f", {most} in {_own_chain(path)}"
    if depth < len(path.frames):
        text += f", which was calling {names.brief_name(path.frames[depth])}"
    if difference.scope.sampled:
        text += f" ({plural(sum(difference.anatomy.busy.samples.values()), 'sample')} in the span)"
    yield Reason(excess_ns, path.frames[depth - 1], f"{text}.")


def _own_depth(path: HotPath) -> int:
    """How much of the path leads to the innermost function that is the program's own."""
    own = [depth for depth, frame in enumerate(path.frames, 1) if not is_system(frame)]
    return own[-1] if own else len(path.frames)


def _own_chain(path: HotPath) -> str:
    return names.call_chain(path.frames[: _own_depth(path)], 3, in_prose=True)


def _without_cpu(difference: Difference, least_ns: float) -> Iterator[Reason]:
    if (excess_ns := difference.off_excess_ns(State.RUNNABLE)) > least_ns:
        instead = wording.instead_sentence(difference.scope.profile, difference.replacements)
        text = f"It waited {_longer(difference, excess_ns)} for a CPU.{instead}"
        yield Reason(excess_ns, State.RUNNABLE, text)
    if (excess_ns := difference.off_excess_ns(State.OFF)) > least_ns:
        longer = _longer(difference, excess_ns)
        text = (
            f"It was off the CPU {longer}; record with --off-cpu to see where and why."
            if difference.span.thread in difference.schedule.threads
            else f"It spent {longer} with no work recorded on its thread: it was probably waiting."
        )
        yield Reason(excess_ns, State.OFF, text)


def _blocked(difference: Difference, change: SiteChange) -> Reason:
    span, stall, profile = difference.span, change.longest, difference.scope.profile
    who = "It" if span.thread == span.end_thread else names.thread_name(profile, stall.thread)
    text = f"{who} was blocked {_longer(difference, change.excess_ns)}"
    if change.site.place:
        text += f"{',' if change.site.cause.value else ''}{wording.site_phrase(change.site)}."
    else:
        text += "; record with --off-cpu to see where."
    return Reason(change.excess_ns, change.site, text + _ending(difference, change))


def _ending(difference: Difference, change: SiteChange) -> str:
    """Who ended the longest wait, and what they had been doing: the culprit, not the victim."""
    profile, stall, cause = difference.scope.profile, change.longest, change.site.cause
    waker = wording.waker_name(profile, stall.waker, stall.waker_stack)
    if stall.waker == UNKNOWN:
        if waker and cause is not Cause.SLEEP:
            return f" The wait was ended by {waker}."
        if cause in (Cause.LOCK, Cause.FUTEX) and not profile.wakeups:
            return " Naming the thread that ended the wait needs the sched_waking tracepoint."
        return ""
    chain = wording.waker_chain(profile, stall.waker_stack)
    held = {Cause.LOCK: "held the lock", Cause.LIKELY_LOCK: "probably held the lock"}.get(cause)
    text = f" {waker} {f'{held}, and released it' if held else 'ended the wait'}"
    text += f" in {chain}." if chain else "."
    return text + _meanwhile(difference, stall)


def _meanwhile(difference: Difference, stall: Stall) -> str:
    scope, schedule = difference.scope, difference.schedule
    wait = Span("", stall.start_ns, stall.duration_ns, stall.waker, stall.waker)
    waker = Difference(scope, schedule, wait, Typical(scope, schedule, []))
    anatomy, least_ns = waker.anatomy, _NOTABLE_SHARE * stall.duration_ns
    parts, instead = [], ""
    if anatomy.running_ns > least_ns and waker.hot_path.frames:
        parts.append(f"ran {_own_chain(waker.hot_path)} for {duration(anatomy.running_ns).text}")
    if waker.sites and (change := waker.sites[0]).total_ns > least_ns:
        where = wording.site_phrase(change.site)
        parts.append(f"was itself blocked for {duration(change.total_ns).text}{where}")
    if (runnable_ns := anatomy.off_ns[State.RUNNABLE]) > least_ns:
        parts.append(f"waited {duration(runnable_ns).text} for a CPU")
        if wording.are_known(waker.replacements):
            instead = wording.instead_sentence(scope.profile, waker.replacements)
    return f" Meanwhile it {', and '.join(parts)}.{instead}" if parts else ""
