"""Spans and the reasons why the slow ones were slow, in sentences and tables."""

from collections import Counter
from collections.abc import Iterator

from perfboard_analyzer.names import brief_name, thread_name
from perfboard_analyzer.report import culprits, links, waits
from perfboard_analyzer.report.cells import args_text, call_chain, listing, top_table
from perfboard_analyzer.report.document import Cell, Link, Section, finding, linked
from perfboard_analyzer.report.numbers import count, duration, moment, plural, share
from perfboard_analyzer.report.reasons import describe_block
from perfboard_analyzer.results.waits import (
    HotPath,
    PageFaults,
    Reason,
    ReasonKind,
    SlowSpan,
    SpanLatency,
)
from perfboard_converters.model import FrameKind

_REASONS = {
    ReasonKind.NOT_SAMPLED: "Its thread was not sampled, so the cause is unknown.",
    ReasonKind.OUTSIDE_RECORDING: "{time} of it lie outside the recording, and are unexplained.",
    ReasonKind.RUNNING: "It ran {longer}, but too few samples fell in it to say where.",
    ReasonKind.RUNNABLE: "It waited {longer} for a CPU.{instead}",
    ReasonKind.OFF_CPU: "It was off the CPU {longer}{advice}.",
    ReasonKind.NO_WORK: (
        "It spent {longer} with no work recorded on its thread: it was probably waiting."
    ),
}


def deadline_findings(
    spans: list[SpanLatency], absent: list[str], unended: Counter[str]
) -> Iterator[str]:
    """One that never ends may be the worst miss of all, or only have lost its end."""
    for latency in spans:
        if latency.deadline_ns is not None:
            more = unended[latency.name]
            unjudged = f" Not judged: {more:,} more with no end in the trace." if more else ""
            text = _deadline_finding(latency, latency.deadline_ns) + unjudged
            figure = f"{latency.misses:,} late" if latency.misses else "on time"
            yield finding(text, figure, _to_worst(latency), is_problem=bool(latency.misses))
    for name in absent:
        if unended[name]:
            yield f"Whether '{name}' met its deadline is unknown: it has no end in the trace."
        else:
            yield (
                f"There is no '{name}' in the chosen range, threads or categories, so none missed "
                "its deadline."
            )


def in_findings(spans: list[SpanLatency]) -> list[SlowSpan]:
    return [slow for latency in spans for slow in latency.slowest if slow.same_cause is not None]


def findings(spans: list[SpanLatency]) -> Iterator[str]:
    for latency in spans:
        at_least = "At least " if latency.slow > len(latency.slowest) else ""
        for slow in latency.slowest:
            if slow.same_cause is not None:
                more = f" {at_least}{slow.same_cause} more had the same main cause."
                text = slow.finding + (more if slow.same_cause else "")
                took = duration(slow.duration_ns).text
                yield finding(text, took, _to_slow(slow), is_problem=True)


def _to_slow(slow: SlowSpan) -> Link:
    """With the flame graph of whichever took more of it: running, or waiting."""
    link = links.around(slow.start_ns, slow.duration_ns, slow.thread)
    return link._replace(is_off_cpu=sum(slow.off_ns) > slow.running_ns)


def _to_worst(latency: SpanLatency) -> Link:
    if latency.slowest:
        return _to_slow(latency.slowest[0])
    return links.around(latency.worst_start_ns, latency.worst_ns)


def _deadline_finding(latency: SpanLatency, deadline_ns: int) -> str:
    deadline = f"its {duration(deadline_ns).text} deadline"
    outcome = (
        f"missed {deadline} {plural(latency.misses, 'time')} in {latency.count:,} "
        f"({share(latency.misses, latency.count).text})"
        if latency.misses
        else f"met {deadline} every time ({plural(latency.count, 'span')})"
    )
    return f"'{latency.name}' {outcome}; the worst took {duration(latency.worst_ns).text}."


def describe_slow_span(latency: SpanLatency, slow: SlowSpan) -> str:
    took = duration(slow.duration_ns).text
    args = f" ({args_text(slow.args)})" if slow.args else ""
    text = f"'{latency.name}'{args} at {moment(slow.start_ns).text} took {took}"
    if latency.typical_ns:
        text += f", against a typical {duration(latency.typical_ns).text}"
    reasons = [_describe_reason(latency, slow, reason) for reason in slow.reasons]
    return f"{text}. {' '.join(reasons) or 'No one cause stands out.'}"


def _describe_reason(latency: SpanLatency, slow: SlowSpan, reason: Reason) -> str:
    time = duration(reason.excess_ns).text
    longer = time if latency.typical_ns is None else f"{time} longer"
    if reason.wait:
        subject = thread_name(reason.thread) if reason.thread else "It"
        return describe_block(reason, reason.wait, subject, longer)
    if reason.kind is ReasonKind.INTERRUPTS:
        handlers = culprits.describe_culprits(reason.delayed_by or [])
        return f"It lost {time} to interrupts on its CPU: {handlers}."
    faults = _faults_sentence(reason.page_faults) if reason.page_faults else ""
    if path := reason.hot_path:
        text = f"It ran {longer}, {'mostly' if path.has_most else 'partly'} in {_chain(path)}"
        if path.callee and not (faults and path.callee.kind is FrameKind.KERNEL):
            text += f", which was calling {brief_name(path.callee)}"
        if path.span_samples is not None:
            text += f" ({plural(path.span_samples, 'sample')} in the span)"
        return f"{text}.{faults}"
    advice = "; record with --off-cpu to see where and why" if reason.needs_stacks else ""
    instead = waits.instead_sentence(slow.ran_instead, slow.runnable_ns)
    if reason.delayed_by:
        instead = culprits.instead_sentence(reason.delayed_by)
    text = _REASONS[reason.kind].format(time=time, longer=longer, instead=instead, advice=advice)
    return text + faults


def _chain(path: HotPath) -> str:
    return call_chain(path.stack.frames, waits.CHAIN_DEPTH, in_prose=True)


def _faults_sentence(faults: PageFaults) -> str:
    chain = call_chain(faults.stack.frames, waits.CHAIN_DEPTH, in_prose=True)
    place = f", most in {chain}" if chain else ""
    amount = f"roughly {count(float(f'{faults.count:.2g}')).text} " if faults.count else ""
    if faults.total_ns is None:
        return f" It took {amount}page faults{place}."
    return f" About {duration(faults.total_ns).text} went on {amount}page faults{place}."


def sections(spans: list[SpanLatency], rows: int) -> Iterator[Section]:
    columns = [
        "Count",
        "Median",
        "99th pct",
        "Worst",
        "Deadline",
        "Missed",
        "Span",
        "Worst's args",
    ]
    yield Section("Spans", [top_table(columns, spans, rows, _latency_cells)])
    if slowest := [(latency, slow) for latency in spans for slow in latency.slowest]:
        columns = ["At", "Took", "Running", "Blocked", "Waiting for a CPU", "Not running"]
        table = top_table(
            [*columns, "Span", "Args", "Ran longer"],
            slowest,
            rows,
            lambda pair: _slow_cells(*pair),
            out_of=sum(latency.slow for latency in spans),
        )
        reasons = (reason for slow in in_findings(spans) for reason in slow.reasons)
        reported = (reason.wait for reason in reasons if reason.wait)
        yield Section("Slow spans", [table, *waits.skipped_caller_note(reported)])


def _latency_cells(latency: SpanLatency) -> list[Cell]:
    return [
        count(latency.count),
        *map(duration, (latency.median_ns, latency.p99_ns)),
        linked(duration(latency.worst_ns), _to_worst(latency)),
        "" if latency.deadline_ns is None else duration(latency.deadline_ns),
        "" if latency.misses is None else count(latency.misses),
        latency.name,
        args_text(latency.worst_args),
    ]


def _slow_cells(latency: SpanLatency, slow: SlowSpan) -> list[Cell]:
    least_ns = (slow.duration_ns - (latency.typical_ns or 0)) / 10
    ran_longer = slow.running_ns - (latency.typical_running_ns or 0) > least_ns
    is_known = all(reason.kind is not ReasonKind.NOT_SAMPLED for reason in slow.reasons)
    return [
        links.moment_cell(slow.start_ns, _to_slow(slow)),
        duration(slow.duration_ns),
        duration(slow.running_ns) if is_known else "",
        *(duration(time_ns) if is_known and time_ns > 0 else "" for time_ns in slow.off_ns),
        latency.name,
        args_text(slow.args),
        listing(
            f"{brief_name(function)} +{duration(extra_ns).text}"
            for function in slow.functions[:2]
            if ran_longer and (extra_ns := function.self_ns - function.typical_self_ns) > least_ns
        ),
    ]
