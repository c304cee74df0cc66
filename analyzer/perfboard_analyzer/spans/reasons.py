"""Why a span was slow."""

from collections.abc import Iterator

from perfboard_analyzer.off_cpu.schedule import State
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.waits import NEVER_IDLE, Reason, ReasonKind
from perfboard_analyzer.scheduling.culprits import find_culprits, find_interrupts
from perfboard_analyzer.spans.excess import NOTABLE_SHARE, Excess, extent
from perfboard_analyzer.spans.page_faults import find_page_faults
from perfboard_analyzer.spans.wakers import explain_block

_MOST_REASONS = 3


def find_reasons(excess: Excess) -> list[Reason]:
    """The largest first."""
    span = excess.span
    if not {span.thread, span.end_thread} & (excess.schedule.threads | excess.scope.threads):
        return [Reason(ReasonKind.NOT_SAMPLED, Time(0))]
    least_ns = NOTABLE_SHARE * (span.duration_ns - excess.typical.duration_ns)
    reasons = list(_not_running(excess, least_ns))
    if typical_ns := excess.typical.duration_ns:
        # A busy machine stretches a glitch with waits for a CPU, which must not hide its cause.
        own_ns = span.duration_ns - typical_ns - excess.off_excess_ns(State.RUNNABLE)
        least_ns = min(least_ns, max(typical_ns, NOTABLE_SHARE * own_ns))
    reasons += _on_cpu(excess, least_ns)
    sites = [site for site in excess.sites if site.excess_ns > least_ns]
    if span.thread != span.end_thread:
        # The thread that hands work on then waits for more.
        sure = [each for each in sites if each.site.cause in NEVER_IDLE]
        sites = sure if sure or reasons else sites[:1]
    elif not sites and excess.off_excess_ns(State.BLOCKED) > least_ns:
        sites = excess.sites[:1]
    reasons += [explain_block(excess, site) for site in sites]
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
            reason = Reason(kind, Time(round(excess_ns)), needs_stacks=needs_stacks)
            if state is State.RUNNABLE and recorded.switches.priority:
                reason.delayed_by = find_culprits(
                    excess.scope, excess.schedule, excess.times.stalls
                )
            yield reason


def _on_cpu(excess: Excess, least_ns: float) -> Iterator[Reason]:
    span, running_ns = excess.span, excess.running_excess_ns
    if running_ns <= max(least_ns, 0):
        return
    handlers = find_interrupts(excess.schedule, {span.thread, span.end_thread}, extent(span))
    extra_share = running_ns / excess.times.running_ns  # some would fall in a typical span too
    handlers_ns = round(extra_share * sum(each.total_ns for each in handlers))
    if handlers_ns > least_ns:
        yield Reason(ReasonKind.INTERRUPTS, Time(handlers_ns), delayed_by=handlers)
        running_ns -= handlers_ns
    if running_ns > least_ns:
        time, faults = Time(round(running_ns)), find_page_faults(excess)
        yield Reason(ReasonKind.RUNNING, time, excess.hot_path(), page_faults=faults)
