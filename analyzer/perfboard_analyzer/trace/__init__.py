"""What a trace's events say: threads, tasks, scripts, layout, garbage, input and user timing."""

from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.trace import RENDERER_MAIN, Trace, TraceThresholds
from perfboard_analyzer.trace.coverage import untraced_times
from perfboard_analyzer.trace.garbage import garbage_collection
from perfboard_analyzer.trace.handlers import input_handlers
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.layout_shifts import layout_shifts
from perfboard_analyzer.trace.named_events import metadata, named_events, summaries, unended_slices
from perfboard_analyzer.trace.pages import Pages
from perfboard_analyzer.trace.rendering import forced_layouts, rendering_steps
from perfboard_analyzer.trace.self_time import SLICE_EVENT, with_slice_samples
from perfboard_analyzer.trace.tasks import long_tasks, longest_task
from perfboard_analyzer.trace.threads import process_times, thread_times
from perfboard_converters.model import Profile

__all__ = [
    "SLICE_EVENT",
    "SliceIndex",
    "TraceThresholds",
    "analyze_trace",
    "untraced_times",
    "with_slice_samples",
]


def analyze_trace(index: SliceIndex, thresholds: TraceThresholds, whole: Profile) -> Trace | None:
    """None for an input that is no trace and has no spans or marks. `whole` is before filters."""
    profile = index.profile
    if not (profile.source_format == "trace" or profile.slices or profile.spans or profile.marks):
        return None
    file = profile.metadata.get("trace", {})
    pages, started_ns = Pages(profile), profile.trace.started_ns
    tasks, other_tasks, browser_tasks = long_tasks(index, pages, thresholds.long_task_ns)
    user_timing, other_events = named_events(profile, index.origin_ns)
    threads, most_suspended, suspensions = thread_times(index)
    calls = index.longer_than(thresholds.function_call_ns, "FunctionCall")
    scripts = index.longest_first(index.named("EvaluateScript"))
    return Trace(
        events=file.get("events"),
        processes=file.get("processes"),
        form=file.get("form"),
        is_engines=profile.trace.is_engines,
        tracing_started_ns=None if started_ns is None else Time(started_ns - index.origin_ns),
        long_tasks=tasks,
        other_long_tasks=other_tasks,
        browser_long_tasks=browser_tasks,
        renderer_main_threads=sum(thread.name == RENDERER_MAIN for thread in profile.threads),
        process_times=process_times(threads, file.get("process_labels", {}), pages),
        thread_times=threads,
        most_suspended=most_suspended,
        suspensions=suspensions,
        user_timing=user_timing,
        named_events=other_events,
        function_calls=list(map(index.slice, calls)),
        evaluated_scripts=list(map(index.slice, scripts)),
        rendering=rendering_steps(index),
        forced_layouts=forced_layouts(index, thresholds.forced_layouts),
        input=input_handlers(index, whole, pages, thresholds.input_ns),
        layout_shifts=layout_shifts(index, pages),
        gc=garbage_collection(index),
        unended=list(unended_slices(profile, index.origin_ns)),
        summaries=list(summaries(profile)),
        metadata=metadata(profile),
        omitted_metadata=list(profile.trace.omitted_members),
        longest_task=None if tasks or other_tasks else longest_task(index, pages),
    )
