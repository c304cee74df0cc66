"""Event totals, their ratios and usage over time, in sentences and tables."""

from collections import defaultdict
from collections.abc import Iterator

from perfboard_analyzer.names import brief_name
from perfboard_analyzer.report import links, numbers
from perfboard_analyzer.report.cells import bars, listing, top_table
from perfboard_analyzer.report.document import (
    Cell,
    Link,
    Number,
    Section,
    Sparkline,
    Table,
    finding,
    linked,
)
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.run import SAMPLED_SCOPE, CoreKindShare, Ratio, Series, is_scaled
from perfboard_converters.model import Frame
from perfboard_converters.usage_names import PERCENT_GROUPS
from perfboard_core.manifest import EventTotal, FunctionShare

_TOP_FUNCTIONS = 3
_EVENTS, _KINDS = "Events", "Kinds of core"
_SCOPES = {"process": "In the target", "system": "On the whole board"}
_ZERO_IS_FAR_OFF = ("°C", "C")


def ratio_findings(ratios: list[Ratio]) -> Iterator[str]:
    by_scope = defaultdict(list)
    for ratio in ratios:
        figure = numbers.share(ratio.value) if ratio.is_share else numbers.decimal(ratio.value)
        about = "about " if ratio.estimated else ""
        by_scope[ratio.scope].append((f"{ratio.name} {about}{figure.text}", figure.text))
    for scope, pairs in by_scope.items():
        phrases, figures = zip(*pairs, strict=True)
        text = f"{_SCOPES.get(scope, 'Going by samples')}: {', '.join(phrases)}."
        yield finding(text, figures[0], Link(section=_EVENTS))


def core_kind_findings(result: AnalysisResult) -> Iterator[str]:
    if result.core_kinds and result.activity.active_weight:
        parts = (f"{numbers.share(kind.share).text} on {kind.name}" for kind in result.core_kinds)
        text = f"By kind of core, {result.event} divides into {', '.join(parts)}."
        yield finding(text, numbers.share(result.core_kinds[0].share).text, Link(section=_KINDS))


def core_kind_sections(result: AnalysisResult) -> Iterator[Section]:
    def cells(kind: CoreKindShare) -> list[Cell]:
        amount = numbers.weight(kind.active_weight, result.weight_unit)
        figures = (amount, numbers.share(kind.share), numbers.count(kind.samples))
        return [*figures, kind.name, _top_functions(kind.top_functions)]

    if result.core_kinds:
        columns = ["Active", "%", "Samples", "Kind of core", "Top functions"]
        yield Section(_KINDS, [top_table(columns, result.core_kinds, None, cells)])


def _top_functions(functions: list[FunctionShare], event: str = "") -> Cell:
    top = {Frame(each.name, each.library): each.share for each in functions[:_TOP_FUNCTIONS]}
    text = listing(f"{brief_name(frame)} {numbers.share(part).text}" for frame, part in top.items())
    return linked(text, Link(function=next(iter(top), None), event=event))


def event_sections(result: AnalysisResult) -> Iterator[Section]:
    section, totals = Section(_EVENTS), result.events
    if totals:
        columns = ["Event", "Scope", "Total", "Counted", "Top functions"]
        section.blocks.append(top_table(columns, totals, None, _event_cells))
    if any(map(is_scaled, totals)):
        section.blocks.append("Events that shared a counter were counted in turns, and scaled up.")
    if any(total.scope == SAMPLED_SCOPE for total in totals):
        section.blocks.append("Totals are estimated from samples. --event shows one in full.")
    if result.selected.omits_event_totals:
        section.blocks.append("Counted totals are of the whole run, so a filter leaves them out.")
    if section.blocks:
        yield section


def _event_cells(event: EventTotal) -> list[Cell]:
    scope = "" if event.scope == SAMPLED_SCOPE else event.scope
    if event.total is None:
        return [event.name, scope, "unavailable", "", event.reason or ""]
    functions = _top_functions(event.top_functions, event.name)
    counted = numbers.share(event.counted_share or 0) if is_scaled(event) else ""
    return [event.name, scope, numbers.weight(event.total, event.unit), counted, functions]


def usage_sections(result: AnalysisResult, rows: int) -> Iterator[Section]:
    if not (usage := result.usage):
        return
    shown = list(filter(_is_informative, usage)) if len(usage) > rows else usage
    if result.memory and result.memory.series and len(usage) > rows:  # which has them in bytes
        shown = [each for each in shown if each.group not in PERCENT_GROUPS]
    table = series_table(shown, rows, len(usage))
    yield Section("Usage over time" if result.run else "Counters", [table])


def series_table(shown: list[Series], rows: int, out_of: int) -> Table:
    columns = ["Mean", "Peak", "At", "Series", "Over time"]
    return top_table(columns, shown, rows, _series_cells, out_of=out_of)


def _is_informative(series: Series) -> bool:
    """The board's share of CPU and memory repeats what its own series show."""
    is_board_share = series.name == "system" and series.group.endswith(" share")
    return bool(series.max or series.min) and not is_board_share


def _series_cells(series: Series) -> list[Cell]:
    name = series.name if series.group in series.name else f"{series.group}: {series.name}"
    figures = (_figure(value, series.unit) for value in (series.mean, series.max))
    return [*figures, links.moment_cell(series.max_at_ns), name, _sparkline(series)]


def _figure(value: float, unit: str) -> Number:
    if unit == "B" or unit.startswith("B/"):
        return Number(value, numbers.size(value).text + (unit[1:] if value else ""))
    number = numbers.count(value) if abs(value) >= 1000 or not value else numbers.decimal(value)
    return Number(value, f"{number.text} {unit}".replace(" 1/s", "/s").strip())


def _sparkline(series: Series) -> Sparkline:
    floor = series.min if series.unit in _ZERO_IS_FAR_OFF else min(series.min, 0)
    height = (max(series.max, 100) if series.unit == "%" else series.max) - floor
    values = series.over_time
    return bars(None if value is None else (value - floor) / (height or 1) for value in values)
