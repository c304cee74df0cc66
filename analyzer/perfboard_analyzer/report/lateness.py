"""Which of a run's slow spans and delays become findings, and in what order."""

from collections.abc import Iterator
from itertools import takewhile

from perfboard_analyzer.report import scheduling, spans
from perfboard_analyzer.report.elapsed import mostly_waits
from perfboard_analyzer.report.scheduling import Event
from perfboard_analyzer.results.analysis import AnalysisResult


def trigger_causes(result: AnalysisResult) -> str:
    """What follows the sentence about a `wakeup:` rule that fired."""
    event = triggering_event(result)
    return scheduling.describe_causes(event) if event else ""


def leading_findings(result: AnalysisResult) -> Iterator[str]:
    """Slow spans, with the worse delays before them and the lesser ones after."""
    events = _events(result) if _do_delays_lead(result) else []
    slowest_ns = max((slow.duration_ns for slow in spans.in_findings(result.spans)), default=0)
    worse = list(takewhile(lambda event: event.wait.duration_ns > slowest_ns, events))
    yield from map(scheduling.describe_event, worse)
    yield from spans.findings(result.spans)
    yield from map(scheduling.describe_event, events[len(worse) :])
    if _does_sum_lead(result):
        yield from _sum_findings(result)


def later_findings(result: AnalysisResult) -> Iterator[str]:
    if not _do_delays_lead(result):
        yield from map(scheduling.describe_event, _events(result)[:1])
    if not _does_sum_lead(result):
        yield from _sum_findings(result)


def _sum_findings(result: AnalysisResult) -> Iterator[str]:
    if result.scheduling:
        yield from scheduling.sum_findings(result.scheduling, result.selected.duration_ns)


def _does_sum_lead(result: AnalysisResult) -> bool:
    return _do_delays_lead(result) or not (result.elapsed and mostly_waits(result.elapsed))


def _do_delays_lead(result: AnalysisResult) -> bool:
    """In a run that was made to find them, unless a command's own waits are the larger matter."""
    if not (result.scheduling and result.scheduling.has_priorities):
        return False
    if result.elapsed is None or any(each.priority for each in result.scheduling.threads):
        return True
    return any(event.wait.duration_ns >= scheduling.FELT_NS for event in _events(result))


def _events(result: AnalysisResult) -> list[Event]:
    if result.scheduling is None:
        return []
    told = spans.in_findings(result.spans)
    return scheduling.worst_events(result.scheduling, told, triggering_event(result))


def triggering_event(result: AnalysisResult) -> Event | None:
    """The daemon timed it by its own copies of the events, so the times differ a little."""
    fired = result.run.trigger.delay if result.run and result.run.trigger else None
    if not (fired and result.scheduling):
        return None
    middle_ns = fired.start_ns + fired.duration_ns // 2
    for event in scheduling.listed_delays(result.scheduling):
        is_then = 0 <= middle_ns - event.wait.start_ns <= event.wait.duration_ns
        if is_then and event.delays.thread.tid == fired.tid:
            return event
    return None
