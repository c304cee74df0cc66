"""What went wrong in a snapshot, in words that are the same wherever the cause is the same.

So they hold no time or thread id, and of a stack nothing of the kernel or the C library, which
may differ between boards.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import astuple, replace

from perfboard.fleet.records import Glitch
from perfboard_analyzer.analysis import Analysis, analyze
from perfboard_analyzer.names import brief_name, own_depth, to_called_library
from perfboard_analyzer.report import culprits, lateness, waits
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.base import Stack
from perfboard_analyzer.results.culprits import Culprit
from perfboard_analyzer.results.waits import Cause, HotPath, ReasonKind, SlowSpan, SpanWait
from perfboard_analyzer.spans.latency import main_reason
from perfboard_converters.model import Frame
from perfboard_core.spec import LevelRule, Rule, SpanRule, WakeupRule

_UNKNOWN = "the snapshot does not show why; see the cautions in its report"
_CAUSES = {
    ReasonKind.RUNNING: "running, with too few samples to say where",
    ReasonKind.OFF_CPU: "off the CPU; watch with --off-cpu to see where",
    ReasonKind.NO_WORK: "off the CPU; watch with --off-cpu to see where",
}


def find_glitches(analysis: Analysis, rule: Rule | None) -> list[Glitch]:
    """The analysis must have a span rule's limit as the span's deadline. The main one is first."""
    result = analysis.result
    if isinstance(rule, SpanRule):
        return _late_spans(result, rule)
    if isinstance(rule, WakeupRule):
        event = lateness.triggering_event(result)
        trigger = result.run.trigger if result.run else None
        length_us = trigger.delay.duration_ns / 1000 if trigger and trigger.delay else None
        name = event.delays.thread.name if event else rule.thread
        cause = _in_its_place(event.culprits) if event else ""
        return [Glitch(f"{name} waited for a CPU", cause or _UNKNOWN, 1, length_us)]
    if isinstance(rule, LevelRule):
        cause = "" if rule.series == "Memory" else _busiest_process(analysis)
        return [Glitch(f"{rule.text} fired", cause)]
    return [Glitch("a snapshot was asked for", "")]


def _late_spans(result: AnalysisResult, rule: SpanRule) -> list[Glitch]:
    what = f"'{rule.name}' was late"
    latency = next((each for each in result.spans if each.name == rule.name), None)
    by_cause: dict[str, Glitch] = {}
    for slow in latency.slowest if latency else ():  # the worst first
        cause = _cause_of(slow)
        by_cause.setdefault(cause, Glitch(what, cause, 0, slow.duration_ns / 1000)).count += 1
    if latency and (rest := latency.slow - len(latency.slowest)):
        by_cause[""] = Glitch(what, "not examined, as a snapshot had too many", rest)
    return list(by_cause.values()) or [Glitch(what, _UNKNOWN)]


def _cause_of(slow: SlowSpan) -> str:
    reason = main_reason(slow)
    if reason is None:
        return "no one cause stands out"
    if reason.wait:
        return _blocked(reason.wait, reason.needs_stacks)
    if reason.hot_path:
        return _running(reason.hot_path)
    if reason.kind is ReasonKind.INTERRUPTS:
        return f"interrupted while {_in_its_place(reason.delayed_by or [])}"
    if reason.kind is ReasonKind.RUNNABLE:
        instead = _in_its_place(reason.delayed_by or [])
        if not instead and slow.ran_instead and (thread := slow.ran_instead[0].thread):
            instead = f"{thread.name} ran in its place" if thread.tid else ""
        return f"waiting for a CPU while {instead}" if instead else "waiting for a CPU"
    return _CAUSES.get(reason.kind, _UNKNOWN)


def _running(path: HotPath) -> str:
    """With the library function that it called, which has a name even in a stripped program."""
    frames = path.stack.frames
    callee = [Frame(*astuple(path.callee))] if path.callee else []
    named = to_called_library([*frames, *callee])[len(frames) - 1 :]
    return f"running in {' ← '.join(map(brief_name, reversed(named)))}"


def _blocked(wait: SpanWait, needs_stacks: bool) -> str:
    frames = wait.stack.frames
    if not frames and needs_stacks:
        return "blocked; watch with --off-cpu to see where"
    own = Stack(frames[: own_depth(frames)])
    text = "blocked" + waits.describe_wait(replace(wait, stack=own, may_be_runnable=False))
    if own.frames:
        return text
    # The C library's frames are the same for every lock, so who ended the wait tells more.
    if wait.waker and wait.waker.thread and wait.cause is not Cause.SLEEP:
        text += f", until {wait.waker.thread.name} ended the wait"
    return (
        f"{text}; to see where, keep frame pointers or use --call-graph dwarf" if frames else text
    )


def _in_its_place(found: Sequence[Culprit]) -> str:
    if not found:
        return ""
    main = found[0]
    return f"{main.thread.name if main.thread else culprits.culprit_name(main)} ran in its place"


def _busiest_process(analysis: Analysis) -> str:
    """A level is the whole board's, and a snapshot's report shows only the watch's target."""
    profile, result = analysis.scope.profile, analysis.result
    if profile.run and "-a" not in profile.run.recorded.command:
        return "the daemon may record only the watch's target, so the busiest process is unknown"
    if profile.as_recorded is not profile:
        result = analyze(profile.as_recorded).result
    weights: Counter[str] = Counter()
    for thread in result.threads:
        weights[thread.process or thread.name] += thread.active_weight
    name, weight = weights.most_common(1)[0] if weights else ("", 0)
    return f"{name} was the busiest process" if name and weight else _UNKNOWN
