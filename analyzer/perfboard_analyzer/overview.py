"""Which part of the input the filters kept, and which run it is from."""

from perfboard_analyzer.report.numbers import moment
from perfboard_analyzer.results.analysis import Selected
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.run import RunSummary, SnapshotTrigger, TriggerDelay
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import RunInfo
from perfboard_converters.select import Selection


def summarize_selection(scope: Scope, selection: Selection) -> Selected:
    filters = [
        f"{kind} {' or '.join(map(str, wanted))}"
        for kind, wanted in (
            ("process", selection.processes),
            ("thread", selection.threads),
            ("category", selection.categories),
            ("event", [selection.event] if selection.event else []),
        )
        if wanted
    ]
    start_ns, end_ns = map(scope.since_start, scope.extent)
    if scope.is_narrowed:
        filters.append(f"{moment(start_ns).text} to {moment(end_ns).text}")
    run = scope.profile.run
    return Selected(
        filters,
        len(scope.samples) if scope.sampled else 0,
        start_ns,
        Time(end_ns - start_ns),
        is_sampled=scope.sampled,
        is_time_range=scope.is_narrowed,
        has_slices=bool(scope.profile.slices),
        omits_event_totals=bool(filters and run and run.event_totals),
    )


def summarize_run(scope: Scope, run: RunInfo) -> RunSummary:
    manifest, trigger = run.manifest, None
    if fired := manifest.trigger:
        trigger = SnapshotTrigger(fired.rule, fired.detail, scope.since_start(fired.time_ns))
        if delay := fired.delay:
            start_ns = scope.since_start(delay.start_ns)
            trigger.delay = TriggerDelay(delay.tid, start_ns, Time(delay.duration_ns))
    return RunSummary(
        manifest.id,
        manifest.status,
        manifest.board,
        manifest.target,
        run.recorded.name,
        run.recorded.ended_by,
        trigger,
        manifest.verdict(run.recorded.name, scope.profile.diagnostics),
        manifest.error,
    )
