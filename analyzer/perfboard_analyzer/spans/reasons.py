"""Why a span was slow."""

from collections.abc import Iterator

from perfboard_analyzer.off_cpu.schedule import Stall, State
from perfboard_analyzer.results.base import ThreadInfo, Time
from perfboard_analyzer.results.waits import LOCKS, Cause, Reason, ReasonKind, WakerActivity
from perfboard_analyzer.spans.excess import Excess, SiteExcess, Typical
from perfboard_converters.model import UNKNOWN, Span

_NOTABLE_SHARE = 0.15  # of the span's extra time
_MOST_REASONS = 3
# The thread that hands work on then waits for more. Only these waits are surely not of that kind.
_NEVER_IDLE = (*LOCKS, Cause.DISK, Cause.PAGE_FAULT)


def find_reasons(excess: Excess) -> list[Reason]:
    """The largest first."""
    span = excess.span
    if not {span.thread, span.end_thread} & (excess.schedule.threads | excess.scope.threads):
        return [Reason(ReasonKind.NOT_SAMPLED, Time(0))]
    least_ns = _NOTABLE_SHARE * (span.duration_ns - excess.typical.duration_ns)
    reasons = list(_not_running(excess, least_ns))
    if typical_ns := excess.typical.duration_ns:
        # A busy machine stretches a glitch with waits for a CPU, which must not hide its cause.
        own_ns = span.duration_ns - typical_ns - excess.off_excess_ns(State.RUNNABLE)
        least_ns = min(least_ns, max(typical_ns, _NOTABLE_SHARE * own_ns))
    if (running_ns := excess.running_excess_ns) > least_ns:
        reasons.append(Reason(ReasonKind.RUNNING, Time(round(running_ns)), excess.hot_path()))
    sites = [site for site in excess.sites if site.excess_ns > least_ns]
    if span.thread != span.end_thread:
        sure = [each for each in sites if each.site.cause in _NEVER_IDLE]
        sites = sure if sure or reasons else sites[:1]
    elif not sites and excess.off_excess_ns(State.BLOCKED) > least_ns:
        sites = excess.sites[:1]
    reasons += [_blocked(excess, site) for site in sites]
    return sorted(reasons, key=lambda reason: -reason.excess_ns)[:_MOST_REASONS]


def _not_running(excess: Excess, least_ns: float) -> Iterator[Reason]:
    span, recorded = excess.span, excess.schedule.profile
    end_ns = span.start_ns + span.duration_ns
    outside_ns = max(0, recorded.start_ns - span.start_ns) + max(0, end_ns - recorded.end_ns)
    if outside_ns > max(0, least_ns):
        yield Reason(ReasonKind.OUTSIDE_RECORDING, Time(outside_ns))
    off = ReasonKind.OFF_CPU if span.thread in excess.schedule.threads else ReasonKind.NO_WORK
    for state, kind in ((State.RUNNABLE, ReasonKind.RUNNABLE), (State.OFF, off)):
        if (excess_ns := excess.off_excess_ns(state)) > least_ns:
            needs_stacks = kind is ReasonKind.OFF_CPU and not excess.schedule.has_stacks
            yield Reason(kind, Time(round(excess_ns)), needs_stacks=needs_stacks)


def _blocked(excess: Excess, site: SiteExcess) -> Reason:
    span, stall, profile = excess.span, site.longest, excess.schedule.profile
    return Reason(
        ReasonKind.BLOCKED,
        Time(round(site.excess_ns)),
        wait=excess.wait(site),
        thread=None if span.thread == span.end_thread else ThreadInfo.of(profile, stall.thread),
        waker_activity=None if stall.waker == UNKNOWN else _waker_activity(excess, stall),
        needs_stacks=not excess.schedule.has_stacks,
        needs_wakeups=site.site.cause in (Cause.LOCK, Cause.FUTEX) and not profile.wakeups,
    )


def _waker_activity(excess: Excess, stall: Stall) -> WakerActivity:
    """The thread that ended a wait is often the cause of it."""
    scope, schedule = excess.scope, excess.schedule
    wait = Span("", stall.start_ns, stall.duration_ns, stall.waker, stall.waker)
    waker = Excess(scope, schedule, wait, Typical(scope, schedule, []))
    least_ns = _NOTABLE_SHARE * stall.duration_ns
    running_ns, runnable_ns = waker.times.running_ns, waker.times.off_ns[State.RUNNABLE]
    return WakerActivity(
        Time(running_ns),
        waker.hot_path() if running_ns > least_ns else None,
        next((waker.wait(site) for site in waker.sites[:1] if site.total_ns > least_ns), None),
        Time(runnable_ns) if runnable_ns > least_ns else None,
        waker.replacements(),
    )
