"""A comparison in sentences and tables."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from perfboard_analyzer.names import INACTIVE_NAMES, MEASURE_NAMES, brief_name, location
from perfboard_analyzer.patterns import some
from perfboard_analyzer.report import links, numbers
from perfboard_analyzer.report.cells import top_table
from perfboard_analyzer.report.document import (
    Badge,
    Cell,
    Document,
    Finding,
    Link,
    Number,
    Section,
    Table,
    finding,
    linked,
)
from perfboard_analyzer.report.elapsed import PATH_TITLE, STATE_NAMES
from perfboard_analyzer.results.comparison import (
    Change,
    ComparisonResult,
    Difference,
    FunctionChange,
    Outcome,
    PathChange,
    Side,
    SpanChange,
)

_CHANGE_COLUMNS = ["Before", "After", "Change", "Interval", "Verdict"]
_TOTALS, _SPANS, _FUNCTIONS = "Totals", "Spans", "Functions, by themselves"
_TO_WORK = Link(to_flame=True, section=_TOTALS)
_MOST_NAMED = 4
_WIDEST_PERCENT = 10_000  # an upper end beyond this says nothing

Amount = Callable[[float], Number]


def comparison_document(result: ComparisonResult, rows: int) -> Document:
    before, after = result.before, result.after
    sections = [_totals(result), *_critical_path(result, rows), *_spans(result.spans, rows)]
    sections += _functions(result, rows)
    sections.append(Section("What the intervals cover", [" ".join(result.notes)]))
    summary = f"Before: {_describe(before)}. After: {_describe(after)}."
    title = f"{before.label} vs {after.label}"
    return Document(title, summary, _findings(result), result.warnings, sections, _outcome(result))


def _outcome(result: ComparisonResult) -> Finding:
    changes: list[Change] = [each for each in (result.total, result.elapsed) if each]
    changes += [change for span in result.spans for change in span.measures.values()]
    outcomes = {each.outcome for each in (*changes, *result.differences)}
    is_slower, is_faster = Outcome.SLOWER in outcomes, Outcome.FASTER in outcomes
    if is_slower or is_faster:
        text = "Partly slower" if is_slower and is_faster else "Slower" if is_slower else "Faster"
    else:
        text = "No change beyond noise" if Outcome.NOISE in outcomes else "Not judged"
    if result.fail_over_percent is None and result.fail_over_elapsed_percent is None:
        return finding(text, "", None, is_problem=is_slower)
    gate = "Failed" if result.regressions else "Passed"
    return finding(f"{gate}: {text.lower()}", "", None, is_problem=bool(result.regressions))


def _describe(side: Side) -> str:
    runs = numbers.plural(side.runs, "run")
    if not side.samples:
        return runs
    return f"{runs}, {numbers.plural(side.samples, 'sample')} of {side.event}"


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


def _findings(comparison: ComparisonResult) -> list[str]:
    weight = partial(numbers.weight, unit=comparison.after.event_unit)
    findings = [*_elapsed_gate_finding(comparison), *_gate_finding(comparison)]
    subject = "The total"
    if elapsed := comparison.elapsed:
        link = Link(section=PATH_TITLE if elapsed.is_beyond_noise else _TOTALS)
        told = _about(elapsed, _elapsed(comparison, elapsed), link)
        findings.insert(0 if elapsed.is_beyond_noise else len(findings), told)
        subject = "The total of active work"
    if (total := comparison.total) and total.outcome is not Outcome.UNJUDGED:
        text = f"{subject} is {total.outcome.value}: {describe_change(total, weight)}."
        findings.append(_about(total, text, _TO_WORK))
    named = list(comparison.regressions)
    named += [each for each in comparison.differences if each not in named]
    for kind in ("span", "function"):
        of_kind = [each for each in named if each.kind == kind]
        findings += [_about_difference(each, weight) for each in of_kind[:_MOST_NAMED]]
        if rest := of_kind[_MOST_NAMED:]:
            text = f"Also beyond noise: {some(dict.fromkeys(e.name for e in rest))}."
            table = Link(section=_SPANS if kind == "span" else _FUNCTIONS)
            findings.append(finding(text, f"{len(rest):,} more", table))
        elif not of_kind:
            findings += _nothing_changed(comparison, kind)
    return findings


def _about(change: Change, text: str, link: Link) -> Finding:
    figure = _relative(change) if change.is_beyond_noise else ""
    return finding(text, figure, link, is_problem=change.outcome is Outcome.SLOWER)


def _about_difference(difference: Difference, weight: Amount) -> str:
    told = _about(difference.change, _sentence(difference, weight), _link(difference))
    if difference.rate:  # its relative change from a few misses, or none, says little
        told.figure = f"{numbers.share(difference.rate.after).text} late"
    return told


def _link(difference: Difference) -> Link:
    if function := difference.function:
        return Link(function=function.frame, section=_FUNCTIONS)
    if difference.kind == "span":
        return _to_span(difference.name)
    return _TO_WORK if difference.kind == "total" else Link(section=PATH_TITLE)


def _to_span(name: str) -> Link:
    return Link(histograms_of=name, section=_SPANS)


def _gated(text: str, failure: Difference | None = None) -> str:
    if failure is None:
        return finding(text, "Passed", Link(section=_TOTALS))
    return finding(text, "Failed", _link(failure), is_problem=True)


def _elapsed(comparison: ComparisonResult, elapsed: Change) -> str:
    outcome = {Outcome.SLOWER: "longer", Outcome.FASTER: "shorter"}.get(elapsed.outcome)
    figures = describe_change(elapsed, numbers.duration)
    text = f"Elapsed time is {outcome or elapsed.outcome.value}: {figures}."
    main = [
        f"{numbers.duration(abs(difference_ns)).text} {'more' if difference_ns > 0 else 'less'} "
        f"in {each.program}, {STATE_NAMES[each.state]}"
        for each in comparison.critical_path[:_MOST_NAMED]
        if 4 * abs(difference_ns := each.after_ns - each.before_ns) >= abs(elapsed.difference)
    ]
    return f"{text} It spends {'; '.join(main)}." if outcome and main else text


def _elapsed_gate_finding(comparison: ComparisonResult) -> Iterator[str]:
    limit, elapsed = comparison.fail_over_elapsed_percent, comparison.elapsed
    if limit is None or elapsed is None:
        return
    over = f"longer by more than {limit:g} % beyond noise"
    if failure := next((e for e in comparison.regressions if e.kind == "elapsed"), None):
        yield _gated(f"Failed: elapsed time is {over}.", failure)
    elif not comparison.regressions:
        doubt = " Its interval reaches past the limit, and more runs narrow it."
        yield _gated(f"Passed: elapsed time is not {over}.{doubt * (elapsed.high_percent > limit)}")


def _nothing_changed(comparison: ComparisonResult, kind: str) -> Iterator[str]:
    if kind == "function" and comparison.total and comparison.total.outcome is not Outcome.UNJUDGED:
        material = comparison.min_share_percent
        yield f"No function with {material:g} % of the total or more changed beyond noise."
    changes = [change for span in comparison.spans for change in span.measures.values()]
    if kind == "span" and any(change.outcome is Outcome.NOISE for change in changes):
        yield "No span changed beyond noise, where there are enough to judge."


def _gate_finding(comparison: ComparisonResult) -> Iterator[str]:
    limit = comparison.fail_over_percent
    if limit is None:
        return
    over = f"slower by more than {limit:g} % beyond noise"
    if failed := [each for each in comparison.regressions if each.kind != "elapsed"]:
        names = (
            {"total": "the total", "span": f"span {each.name}"}.get(each.kind, each.name)
            for each in failed
        )
        yield _gated(f"Failed: {over}: {some(dict.fromkeys(names))}.", failed[0])
        return
    if comparison.regressions:
        return
    if comparison.elapsed is None or comparison.elapsed.outcome is not Outcome.SLOWER:
        yield _gated(f"Passed: nothing is {over}.")
    elif comparison.fail_over_elapsed_percent is None:
        yield _gated(
            f"Passed --fail-over, which does not judge elapsed time: no work or span is {over}. "
            "To gate on elapsed time, add --fail-over-elapsed."
        )
    else:
        yield _gated(f"Passed: no work or span is {over}.")
    if comparison.total and comparison.total.high_percent > limit:
        yield (
            "A larger slowdown is not ruled out either, as the total's interval reaches past the "
            "limit. Longer or more runs narrow it."
        )


def _sentence(difference: Difference, weight: Amount) -> str:
    name, change = difference.name, difference.change
    if difference.kind == "function":
        scope = " with its callees" if difference.measure == "total" else ""
        if not change.before or not change.after:
            side, amount = ("after", change.after) if change.after else ("before", change.before)
            return f"{name} is seen only {side}: {weight(amount).text}{scope}."
        text = f"{name} is {change.outcome.value}{scope}: {describe_change(change, weight)}."
        return text + _where(difference, weight)
    if difference.measure == "miss_rate":
        often = "more" if change.outcome is Outcome.SLOWER else "less"
        figures = describe_change(change, numbers.share)
        return f"Span {name} misses its deadline {often} often: {figures}."
    figures = describe_change(change, numbers.duration)
    measure = MEASURE_NAMES[difference.measure]
    return f"Span {name} is {change.outcome.value} in its {measure}: {figures}."


def _where(difference: Difference, weight: Amount) -> str:
    changed = [each for each in difference.callers if each.change.outcome is difference.outcome]
    if not changed:
        return ""
    parts = [
        f"{brief_name(each)} ({weight(each.change.before).text} → {weight(each.change.after).text})"
        for each in changed[:_MOST_NAMED]
    ]
    more = f" and {len(changed) - _MOST_NAMED:,} more" if len(changed) > _MOST_NAMED else ""
    others = some(brief_name(each) for each in difference.callers if each not in changed)
    return f" That shows under {', '.join(parts)}{more}, and not under {others}."


def _change_cells(change: Change, before: Amount, after: Amount) -> list[Cell]:
    cells: list[Cell] = [before(change.before), after(change.after)]
    outcome = Badge(change.outcome.value)
    if change.outcome is Outcome.UNJUDGED:
        return [*cells, "", "", outcome]
    relative = Number(change.percent, _relative(change))
    return [*cells, relative, Number(change.low_percent, _interval(change)), outcome]


def _weight_cells(comparison: ComparisonResult, change: Change) -> list[Cell]:
    sides = comparison.before, comparison.after
    return _change_cells(change, *(partial(numbers.weight, unit=s.event_unit) for s in sides))


def _totals(comparison: ComparisonResult) -> Section:
    before, after = comparison.before, comparison.after
    rows: list[list[Cell]] = []
    if comparison.elapsed:
        times = _change_cells(comparison.elapsed, numbers.duration, numbers.duration)
        rows.append([linked("Elapsed time", Link(section=PATH_TITLE)), *times])
    if comparison.total:
        name = linked("Active work", Link(to_flame=True))
        rows.append([name, *_weight_cells(comparison, comparison.total)])
    for kind, change in comparison.apart.items():
        cells = _weight_cells(comparison, change)
        if change.is_beyond_noise:  # more idleness is not slowness
            cells[-1] = Badge("more" if change.outcome is Outcome.SLOWER else "less")
        rows.append([INACTIVE_NAMES[kind], *cells])
    conditions: list[tuple[str, float | None, float | None, Amount]] = [
        ("Length", before.duration_ns, after.duration_ns, numbers.duration),
        ("CPU frequency", before.frequency_mhz, after.frequency_mhz, _in_unit("MHz")),
        ("Temperature", before.temperature_c, after.temperature_c, _in_unit("°C")),
    ]
    counted = [
        {(e.name, e.scope, e.unit): e.total for e in s.event_totals} for s in (before, after)
    ]
    for key in counted[0] | counted[1]:
        event, scope, unit = key
        totals = counted[0].get(key), counted[1].get(key)
        amount: Amount = partial(numbers.weight, unit=unit)
        conditions.append((f"{event} ({scope}, whole run)", *totals, amount))
    for label, old, new, amount in conditions:
        if old is not None or new is not None:
            cells = ["" if value is None else amount(value) for value in (old, new)]
            rows.append([label, *cells, "", "", Badge()])
    first = "Mean of the runs" if max(before.runs, after.runs) > 1 else "Figure"
    return Section(_TOTALS, [top_table([first, *_CHANGE_COLUMNS], rows, None, list)])


def _critical_path(comparison: ComparisonResult, rows: int) -> Iterator[Section]:
    def row(change: PathChange) -> list[Cell]:
        times_ns = change.before_ns, change.after_ns, change.after_ns - change.before_ns
        return [change.program, STATE_NAMES[change.state], *map(numbers.duration, times_ns)]

    if comparison.elapsed and comparison.elapsed.is_beyond_noise:
        columns = ["Program", "State", "Before", "After", "Difference"]
        table = top_table(columns, comparison.critical_path, rows, row)
        yield Section(PATH_TITLE, [table])


def _in_unit(unit: str) -> Amount:
    return partial(numbers.decimal, unit=unit)


def _functions(comparison: ComparisonResult, rows: int) -> Iterator[Section]:
    def table(change_of: Callable[[FunctionChange], Change]) -> Table:
        def row(function: FunctionChange) -> list[Cell]:
            cells = _weight_cells(comparison, change_of(function))
            return [links.function_cell(function), *cells, location(function)]

        def rank(function: FunctionChange) -> tuple[bool, float]:
            change = change_of(function)
            if change.is_beyond_noise:
                return False, -abs(change.difference)
            return True, -change.before - change.after

        seen = [each for each in functions if change_of(each).before or change_of(each).after]
        return top_table(["Function", *_CHANGE_COLUMNS, "Where"], sorted(seen, key=rank), rows, row)

    functions = comparison.functions
    if functions:
        yield Section(_FUNCTIONS, [table(lambda each: each.self_weight)])
    if any(each.total_weight != each.self_weight for each in functions):
        yield Section("Functions, with their callees", [table(lambda each: each.total_weight)])


def shown_spans(spans: Sequence[SpanChange], rows: int) -> list[SpanChange]:
    def is_changed(span: SpanChange) -> bool:
        return any(change.is_beyond_noise for change in span.measures.values())

    return sorted(spans, key=lambda span: (span.deadline_ns is None, not is_changed(span)))[:rows]


def _spans(spans: Sequence[SpanChange], rows: int) -> Iterator[Section]:
    if shown := shown_spans(spans, rows):
        lines = [line for span in shown for line in _span_rows(span)]
        omitted = sum(1 + len(span.measures) for span in spans) - len(lines)
        yield Section(_SPANS, [Table(["Span", "Figure", *_CHANGE_COLUMNS], lines, omitted)])


def _span_rows(span: SpanChange) -> Iterator[list[Cell]]:
    counts = span.count.before, span.count.after
    lone = Badge("" if span.measures else "on one side only")
    name = linked(span.name, _to_span(span.name))
    yield [name, "count", *map(numbers.count, counts), "", "", lone]
    for measure, change in span.measures.items():
        figure = MEASURE_NAMES[measure]
        cells = _change_cells(change, numbers.duration, numbers.duration)
        if measure == "miss_rate" and span.misses:
            figure = f"over {numbers.duration(span.deadline_ns or 0).text}"
            cells[:2] = (
                Number(misses, f"{misses:,} ({numbers.share(misses, count).text})")
                for misses, count in zip(
                    (span.misses.before, span.misses.after), counts, strict=True
                )
            )
        if change.outcome is Outcome.UNJUDGED:
            cells[-1] = Badge("too few to judge")
        yield [name, figure, *cells]
