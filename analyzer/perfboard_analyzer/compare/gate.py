"""Which changes are worth naming, and which of them fail `--fail-over`."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from perfboard_analyzer.compare.functions import SampledChange
from perfboard_analyzer.names import INACTIVE_NAMES, brief_name
from perfboard_analyzer.results.base import Function
from perfboard_analyzer.results.comparison import (
    Change,
    Difference,
    Outcome,
    SpanChange,
    SpanMeasure,
    WeightChange,
)
from perfboard_converters.model import Frame, FrameKind


class _Candidate(NamedTuple):
    kind: Literal["total", "function", "span"]
    name: str
    measure: Literal["self", "total"] | SpanMeasure
    change: Change
    frame: Frame | None = None


def find_differences(
    sampled: SampledChange | None, spans: Sequence[SpanChange], material_percent: float
) -> list[Difference]:
    """All that changed beyond noise, but for functions with less than this part of the total."""
    least = (
        max(sampled.total.before, sampled.total.after) * material_percent / 100 if sampled else 0
    )
    found = []
    for kind, name, measure, change, frame in _candidates(sampled, spans):
        is_material = kind != "function" or max(change.before, change.after) >= least
        if change.is_beyond_noise and is_material:
            interval = change.percent, change.low_percent, change.high_percent, change.outcome
            weight, rate = (change, None) if isinstance(change, WeightChange) else (None, change)
            function = Function(*frame) if frame else None
            found.append(Difference(*interval, kind, name, measure, weight, rate, function))
    return found


def regressions(found: list[Difference], limit_percent: float) -> list[Difference]:
    """What is slower by more than the limit, even at the low end of its interval."""
    return _without_callers([each for each in found if each.low_percent > limit_percent])


def elapsed_regressions(elapsed: WeightChange | None, limit: float | None) -> list[Difference]:
    if elapsed is None or limit is None or not elapsed.low_percent > limit:
        return []
    interval = elapsed.percent, elapsed.low_percent, elapsed.high_percent, elapsed.outcome
    return [Difference(*interval, "elapsed", "elapsed time", "total", elapsed)]


def worth_naming(found: list[Difference]) -> list[Difference]:
    slower = [each for each in found if each.outcome is Outcome.SLOWER]
    faster = [each for each in found if each.outcome is Outcome.FASTER]
    return _without_callers(slower) + _without_callers(faster)


def _candidates(sampled: SampledChange | None, spans: Sequence[SpanChange]) -> Iterator[_Candidate]:
    for span in spans:
        for measure, change in sorted(span.measures.items(), key=lambda m: m[0] != "miss_rate"):
            yield _Candidate("span", span.name, measure, change)
    if sampled is None:
        return
    yield _Candidate("total", "active work", "total", sampled.total)
    for each in sampled.functions:
        yield _Candidate("function", brief_name(each), "self", each.self_weight, each.frame)
    if FrameKind.GC in sampled.apart:
        yield _Candidate(
            "function", INACTIVE_NAMES[FrameKind.GC], "self", sampled.apart[FrameKind.GC]
        )
    # Interrupts for other programs' I/O land on whichever thread runs, and add up in the kernel's
    # outer functions. The program's own system calls still count, in the functions that make them.
    callers = (each for each in sampled.functions if each.kind is not FrameKind.KERNEL)
    for each in sorted(callers, key=lambda each: each.total_weight.after):
        yield _Candidate("function", brief_name(each), "total", each.total_weight, each.frame)


def _without_callers(found: list[Difference]) -> list[Difference]:
    """Every caller of a slower function is slower too. Name callers only when no callee is."""
    has_own = any(each.measure == "self" for each in found)
    return [
        each
        for each in found
        if not (has_own and each.kind == "function" and each.measure == "total")
    ]
