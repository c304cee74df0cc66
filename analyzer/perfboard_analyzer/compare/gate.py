"""Which changes are worth naming, and which of them fail `--fail-over`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from perfboard_analyzer.compare.change import Change, Verdict
from perfboard_analyzer.compare.functions import SampledChange
from perfboard_analyzer.compare.spans import Measure, SpanChange
from perfboard_analyzer.names import brief_name
from perfboard_analyzer.work import INACTIVE_NAMES
from perfboard_converters.model import FrameKind


@dataclass(frozen=True)
class Difference:
    """A change beyond noise."""

    kind: str  # total, function or span
    name: str
    measure: str  # self or total for a function; for a span, its Measure's name in lower case
    change: Change


def regressions(
    sampled: SampledChange | None,
    spans: Sequence[SpanChange],
    limit_percent: float,
    material_percent: float,
) -> list[Difference]:
    """What is slower by more than the limit, even at the low end of its interval."""

    def is_over(difference: Difference) -> bool:
        return difference.change.low_percent > limit_percent

    return _without_callers(list(filter(is_over, _candidates(sampled, spans, material_percent))))


def differences(
    sampled: SampledChange | None,
    spans: Sequence[SpanChange],
    verdict: Verdict,
    material_percent: float,
) -> list[Difference]:
    candidates = _candidates(sampled, spans, material_percent)
    return _without_callers([each for each in candidates if each.change.verdict is verdict])


def _candidates(
    sampled: SampledChange | None, spans: Sequence[SpanChange], material_percent: float
) -> Iterator[Difference]:
    for span in spans:
        for measure in sorted(span.measures, key=lambda measure: measure is not Measure.MISS_RATE):
            yield Difference("span", span.name, measure.name.lower(), span.measures[measure])
    if sampled is None:
        return
    yield Difference("total", "active work", "total", sampled.total)
    least = max(sampled.total.before, sampled.total.after) * material_percent / 100
    parts = [(brief_name(each.frame), "self", each.self_weight) for each in sampled.functions]
    if FrameKind.GC in sampled.apart:
        parts.append((INACTIVE_NAMES[FrameKind.GC], "self", sampled.apart[FrameKind.GC]))
    # Interrupts for other programs' I/O land on whichever thread runs, and add up in the kernel's
    # outer functions. The program's own system calls still count, in the functions that make them.
    callers = (each for each in sampled.functions if each.frame.kind is not FrameKind.KERNEL)
    narrowest_first = sorted(callers, key=lambda each: each.total_weight.after)
    parts += [(brief_name(each.frame), "total", each.total_weight) for each in narrowest_first]
    for name, extent, change in parts:
        if max(change.before, change.after) >= least:
            yield Difference("function", name, extent, change)


def _without_callers(found: list[Difference]) -> list[Difference]:
    """Every caller of a slower function is slower too. Name callers only when no callee is."""
    has_own = any(each.measure == "self" for each in found)
    return [
        each
        for each in found
        if not (has_own and each.kind == "function" and each.measure == "total")
    ]
