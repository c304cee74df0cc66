"""A comparison in sentences and tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from perfboard_analyzer.compare import gate
from perfboard_analyzer.compare.change import Change, Verdict
from perfboard_analyzer.compare.functions import FunctionChange
from perfboard_analyzer.compare.sides import Side
from perfboard_analyzer.compare.spans import Measure, SpanChange
from perfboard_analyzer.names import function_name, location
from perfboard_analyzer.patterns import some
from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.document import Cell, Document, Number, Section, Table
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.work import INACTIVE_NAMES

if TYPE_CHECKING:
    from perfboard_analyzer.compare.comparison import Comparison

_CHANGE_COLUMNS = ["Before", "After", "Change", "Interval", "Verdict"]
_MOST_NAMED = 4
_WIDEST_PERCENT = 10_000  # an upper end beyond this says nothing

Amount = Callable[[float], Number]


def build_document(comparison: Comparison, rows: int) -> Document:
    before, after = comparison.before, comparison.after
    sections = [_totals(comparison), *_spans(comparison.spans, rows), *_functions(comparison, rows)]
    sections.append(Section("What the intervals cover", [" ".join(comparison.notes)]))
    summary = f"Before: {_describe(before)}. After: {_describe(after)}."
    title = f"{before.label} vs {after.label}"
    return Document(title, summary, _findings(comparison), comparison.warnings, sections)


def _describe(side: Side) -> str:
    runs = numbers.plural(len(side.runs), "run")
    if not side.sample_count:
        return runs
    return f"{runs}, {numbers.plural(side.sample_count, 'sample')} of {side.event}"


def _percent(value: float) -> str:
    if math.isinf(value):
        return "+inf"
    return f"{value:+,.0f}" if abs(value) >= 99.95 else f"{value:+.1f}"


def _interval(change: Change) -> str:
    if change.high_percent > max(_WIDEST_PERCENT, 2 * change.low_percent):
        return f"{_percent(change.low_percent)} % or more"
    return f"{_percent(change.low_percent)} to {_percent(change.high_percent)} %"


def _relative(change: Change) -> str:
    return "new" if math.isinf(change.percent) else f"{_percent(change.percent)} %"


def describe_change(change: Change, amount: Amount) -> str:
    """`1.00 s → 1.30 s, +30.0 % (+21.2 to +39.5 %)`."""
    step = f"{amount(change.before).text} → {amount(change.after).text}"
    return f"{step}, {_relative(change)} ({_interval(change)})" if change.before else step


def _findings(comparison: Comparison) -> list[str]:
    sampled, spans, options = comparison.sampled, comparison.spans, comparison.options
    weight = partial(numbers.weight, unit=comparison.after.unit)
    findings = list(_gate_finding(comparison))
    if sampled and sampled.total.verdict is not Verdict.UNJUDGED:
        verdict = sampled.total.verdict.value
        findings.append(f"The total is {verdict}: {describe_change(sampled.total, weight)}.")
    named = [each for each in comparison.regressions if each.kind != "total"]
    for verdict_wanted in (Verdict.SLOWER, Verdict.FASTER):
        found = gate.differences(sampled, spans, verdict_wanted, options.material_percent)
        named += [each for each in found if each.kind != "total" and each not in named]
    for kind in ("span", "function"):
        of_kind = [each for each in named if each.kind == kind]
        findings += [_sentence(each, weight) for each in of_kind[:_MOST_NAMED]]
        if rest := of_kind[_MOST_NAMED:]:
            findings.append(f"Also beyond noise: {some(dict.fromkeys(e.name for e in rest))}.")
        elif not of_kind:
            findings += _nothing_changed(comparison, kind)
    return findings


def _nothing_changed(comparison: Comparison, kind: str) -> Iterator[str]:
    sampled = comparison.sampled
    if kind == "function" and sampled and sampled.total.verdict is not Verdict.UNJUDGED:
        material = comparison.options.material_percent
        yield f"No function with {material:g} % of the total or more changed beyond noise."
    changes = [change for span in comparison.spans for change in span.measures.values()]
    if kind == "span" and any(change.verdict is Verdict.NOISE for change in changes):
        yield "No span changed beyond noise, where there are enough to judge."


def _gate_finding(comparison: Comparison) -> Iterator[str]:
    limit = comparison.options.fail_over_percent
    if limit is None:
        return
    over = f"slower by more than {limit:g} % beyond noise"
    if comparison.regressions:
        names = (
            {"total": "the total", "span": f"span {each.name}"}.get(each.kind, each.name)
            for each in comparison.regressions
        )
        yield f"Failed: {over}: {some(dict.fromkeys(names))}."
        return
    yield f"Passed: nothing is {over}."
    if comparison.sampled and comparison.sampled.total.high_percent > limit:
        yield (
            "A larger slowdown is not ruled out either, as the total's interval reaches past the "
            "limit. Longer or more runs narrow it."
        )


def _sentence(difference: gate.Difference, weight: Amount) -> str:
    name, change = difference.name, difference.change
    if difference.kind == "function":
        scope = " with its callees" if difference.measure == "total" else ""
        if not change.before or not change.after:
            side, amount = ("after", change.after) if change.after else ("before", change.before)
            return f"{name} is seen only {side}: {weight(amount).text}{scope}."
        return f"{name} is {change.verdict.value}{scope}: {describe_change(change, weight)}."
    measure = Measure[difference.measure.upper()]
    if measure is Measure.MISS_RATE:
        often = "more" if change.verdict is Verdict.SLOWER else "less"
        figures = describe_change(change, numbers.share)
        return f"Span {name} misses its deadline {often} often: {figures}."
    figures = describe_change(change, numbers.duration)
    return f"Span {name} is {change.verdict.value} in its {measure.value}: {figures}."


def span_warnings(spans: Sequence[SpanChange], gated: bool) -> Iterator[str]:
    """What the gate was asked to judge and cannot. Without a gate, the table says enough."""
    wanted = [span for span in spans if gated or span.deadline_ns is not None]
    if lone := [span.name for span in wanted if not span.measures]:
        yield f"These spans are on one side only, so they are not judged: {some(lone)}."
    scarce = [
        (
            span,
            [m.value for m, change in span.measures.items() if change.verdict is Verdict.UNJUDGED],
        )
        for span in wanted
    ]
    scarce = [(span, measures) for span, measures in scarce if measures]
    for span, measures in scarce[:_MOST_NAMED]:
        yield (
            f"Too few '{span.name}' spans ({span.counts[0]:,} before, {span.counts[1]:,} after) to "
            f"judge their {', '.join(measures)}. About {span.needed:,} a side are enough."
        )
    if rest := scarce[_MOST_NAMED:]:
        yield f"There are also too few spans of: {some(span.name for span, _ in rest)}."


def _change_cells(change: Change, before: Amount, after: Amount) -> list[Cell]:
    cells: list[Cell] = [before(change.before), after(change.after)]
    if change.verdict is Verdict.UNJUDGED:
        return [*cells, "", "", change.verdict.value]
    relative = Number(change.percent, _relative(change))
    return [*cells, relative, Number(change.low_percent, _interval(change)), change.verdict.value]


def _weight_cells(comparison: Comparison, change: Change) -> list[Cell]:
    sides = comparison.before, comparison.after
    return _change_cells(change, *(partial(numbers.weight, unit=side.unit) for side in sides))


def _totals(comparison: Comparison) -> Section:
    before, after, sampled = comparison.before, comparison.after, comparison.sampled
    rows: list[list[Cell]] = []
    if sampled:
        rows.append(["Active work", *_weight_cells(comparison, sampled.total)])
        for kind, change in sampled.apart.items():
            cells = _weight_cells(comparison, change)
            # More idleness is not slowness.
            words = {Verdict.SLOWER: "more", Verdict.FASTER: "less"}
            rows.append([INACTIVE_NAMES[kind], *cells[:-1], words.get(change.verdict, cells[-1])])
    conditions: list[tuple[str, float | None, float | None, Amount]] = [
        ("Length", before.length_ns, after.length_ns, numbers.duration),
        ("CPU frequency", before.frequency_mhz, after.frequency_mhz, _in_unit("MHz")),
        ("Temperature", before.temperature_c, after.temperature_c, _in_unit("°C")),
    ]
    if comparison.options.parts == (None, None):
        for key in before.event_totals | after.event_totals:
            totals = before.event_totals.get(key), after.event_totals.get(key)
            conditions.append((key[0], *totals, partial(numbers.weight, unit=key[1])))
    for name, old, new, amount in conditions:
        if old is not None or new is not None:
            cells = ["" if value is None else amount(value) for value in (old, new)]
            rows.append([name, *cells, "", "", ""])
    several = max(len(before.runs), len(after.runs)) > 1
    table = top_table(
        ["Mean of the runs" if several else "Figure", *_CHANGE_COLUMNS], rows, 99, list
    )
    return Section("Totals", [table])


def _in_unit(unit: str) -> Amount:
    return partial(numbers.decimal, unit=unit)


def _functions(comparison: Comparison, rows: int) -> Iterator[Section]:
    if comparison.sampled is None:
        return

    def table(change_of: Callable[[FunctionChange], Change]) -> Table:
        def row(function: FunctionChange) -> list[Cell]:
            cells = _weight_cells(comparison, change_of(function))
            return [function_name(function.frame), *cells, location(function.frame)]

        def rank(function: FunctionChange) -> tuple[bool, float]:
            change = change_of(function)
            if change.verdict in (Verdict.SLOWER, Verdict.FASTER):
                return False, -abs(change.difference)
            return True, -change.before - change.after

        seen = [each for each in functions if change_of(each).before or change_of(each).after]
        return top_table(["Function", *_CHANGE_COLUMNS, "Where"], sorted(seen, key=rank), rows, row)

    functions = comparison.sampled.functions
    if functions:
        yield Section("Functions, by themselves", [table(lambda each: each.self_weight)])
    if any(each.total_weight != each.self_weight for each in functions):
        yield Section("Functions, with their callees", [table(lambda each: each.total_weight)])


def _spans(spans: Sequence[SpanChange], rows: int) -> Iterator[Section]:
    def is_changed(span: SpanChange) -> bool:
        return any(c.verdict in (Verdict.SLOWER, Verdict.FASTER) for c in span.measures.values())

    shown = sorted(spans, key=lambda span: (span.deadline_ns is None, not is_changed(span)))[:rows]
    if shown:
        lines = [line for span in shown for line in _span_rows(span)]
        omitted = sum(1 + len(span.measures) for span in spans) - len(lines)
        yield Section("Spans", [Table(["Span", "Figure", *_CHANGE_COLUMNS], lines, omitted)])


def _span_rows(span: SpanChange) -> Iterator[list[Cell]]:
    lone = "" if span.measures else "on one side only"
    yield [span.name, "count", *map(numbers.count, span.counts), "", "", lone]
    for measure, change in span.measures.items():
        figure, cells = measure.value, _change_cells(change, numbers.duration, numbers.duration)
        if measure is Measure.MISS_RATE:
            figure = f"over {numbers.duration(span.deadline_ns or 0).text}"
            cells[:2] = (
                Number(misses, f"{misses:,} ({numbers.share(misses, count).text})")
                for misses, count in zip(span.misses, span.counts, strict=True)
            )
        if change.verdict is Verdict.UNJUDGED:
            cells[-1] = "too few to judge"
        yield [span.name, figure, *cells]
