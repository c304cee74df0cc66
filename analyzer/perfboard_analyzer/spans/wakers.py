"""Why a thread was blocked for so long: its chain of wakers, an inversion, or the disk."""

from bisect import bisect_left, bisect_right

from perfboard_analyzer.off_cpu.schedule import Schedule, Stall, State
from perfboard_analyzer.results.base import ThreadInfo, Time
from perfboard_analyzer.results.waits import (
    Cause,
    DiskActivity,
    Inversion,
    Reason,
    ReasonKind,
    WakerActivity,
)
from perfboard_analyzer.scheduling.culprits import find_culprits
from perfboard_analyzer.scheduling.priorities import is_real_time, priority_from, rank
from perfboard_analyzer.scope import Scope
from perfboard_analyzer.spans.excess import NOTABLE_SHARE, Excess, SiteExcess, Typical
from perfboard_converters.model import UNKNOWN, DiskRequests, Span

_MOST_WAKERS = 8


def explain_stall(scope: Scope, schedule: Schedule, stall: Stall, follows_wakers: bool) -> Reason:
    """For a wait that is in no span."""
    excess = _meanwhile(scope, schedule, stall.thread, stall)
    return explain_block(excess, excess.sites[0], follows_wakers)


def explain_block(excess: Excess, site: SiteExcess, follows_wakers: bool = True) -> Reason:
    span, stall, profile = excess.span, site.longest, excess.schedule.profile
    reason = Reason(
        ReasonKind.BLOCKED,
        Time(round(site.excess_ns)),
        wait=excess.wait(site),
        thread=None if span.thread == span.end_thread else ThreadInfo.of(profile, stall.thread),
        needs_stacks=not excess.schedule.has_stacks,
        needs_wakeups=site.site.cause in (Cause.LOCK, Cause.FUTEX) and not profile.wakeups,
    )
    least_ns = NOTABLE_SHARE * stall.duration_ns
    chain = follows_wakers and _chain_of_wakers(excess.scope, excess.schedule, stall, least_ns)
    for waker in reversed(chain or []):
        reason.waker_activity = activity = _activity(waker, least_ns, reason.waker_activity)
        reason.inversion = _inversion(stall, waker, activity, least_ns) or reason.inversion
    if site.site.cause in (Cause.DISK, Cause.PAGE_FAULT):
        blocked = (each for each in excess.times.stalls if each.state == State.BLOCKED)
        at_site = [each for each in blocked if excess.schedule.site(each) == site.site]
        reason.disk = _disk_activity(profile.disk_requests, at_site)
    return reason


def _meanwhile(scope: Scope, schedule: Schedule, thread: int, stall: Stall) -> Excess:
    wait = Span("", stall.start_ns, stall.duration_ns, thread, thread)
    return Excess(scope, schedule, wait, Typical(scope, schedule, []))


def _chain_of_wakers(
    scope: Scope, schedule: Schedule, stall: Stall, least_ns: float
) -> list[Excess]:
    """The thread that ended a wait is often the cause of it, unless it was waiting too."""
    chain: list[Excess] = []
    while stall.waker != UNKNOWN and len(chain) < _MOST_WAKERS:
        chain.append(waker := _meanwhile(scope, schedule, stall.waker, stall))
        if not waker.sites or waker.sites[0].longest.duration_ns <= least_ns:
            break
        stall = waker.sites[0].longest
    return chain


def _activity(waker: Excess, least_ns: float, following: WakerActivity | None) -> WakerActivity:
    running_ns, runnable_ns = waker.times.running_ns, waker.times.off_ns[State.RUNNABLE]
    activity = WakerActivity(
        Time(running_ns),
        waker.hot_path() if running_ns > least_ns else None,
        next((waker.wait(site) for site in waker.sites[:1] if site.total_ns > least_ns), None),
        Time(runnable_ns) if runnable_ns > least_ns else None,
        waker.replacements(),
        next=following,
    )
    if activity.runnable_ns and waker.schedule.profile.switches.priority:
        activity.delayed_by = find_culprits(waker.scope, waker.schedule, waker.times.stalls)
    return activity


def _inversion(
    stall: Stall, waker: Excess, activity: WakerActivity, least_ns: float
) -> Inversion | None:
    """A holder that inherits the waiter's priority can be preempted only as the waiter could."""
    schedule = waker.schedule
    if not activity.delayed_by:
        return None
    if not is_real_time(priority := priority_from(schedule, stall.thread, stall.start_ns)):
        return None
    runnable = (each for each in waker.times.stalls if each.state == State.RUNNABLE)
    longest = max(runnable, key=lambda each: each.duration_ns)
    holder_priority = priority_from(schedule, longest.thread, longest.start_ns)
    blocked = rank(schedule.profile, stall.thread, priority)
    for culprit in activity.delayed_by if holder_priority > priority else ():
        is_less_urgent = culprit.priority is not None and culprit.priority < (blocked.priority or 0)
        if is_less_urgent and culprit.total_ns > least_ns:
            holder = rank(schedule.profile, longest.thread, holder_priority)
            return Inversion(blocked, holder, culprit)
    return None


def _disk_activity(requests: DiskRequests, stalls: list[Stall]) -> DiskActivity | None:
    """From the first wait to the last: a request's completion is recorded before its wake-up."""
    first = bisect_left(requests.time_ns, min(stall.start_ns for stall in stalls))
    rows = range(first, bisect_right(requests.time_ns, max(stall.end_ns for stall in stalls)))
    if not rows:
        return None
    sizes = [0, 0]
    for row in rows:
        sizes[requests.is_write[row]] += requests.size_bytes[row]
    longest_ns = max(requests.duration_ns[rows.start : rows.stop])
    return DiskActivity(len(rows), sizes[False], sizes[True], Time(longest_ns))
