"""The work in a stretch of time, for the whole input, a region and a milestone alike."""

from perfboard_analyzer import names
from perfboard_analyzer.report.cells import listing, top_table
from perfboard_analyzer.report.document import Table
from perfboard_analyzer.report.numbers import count, share, weight
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.samples import Activity, FunctionTime
from perfboard_converters.model import FrameKind

_FUNCTIONS_NAMED = 3


def describe_functions(activity: Activity, functions: list[FunctionTime]) -> str:
    """`parse 60.0 %, (garbage collector) 30.0 %`: by self weight, as shares of busy time."""
    parts = [(each.self_weight, names.brief_name(each)) for each in functions[:_FUNCTIONS_NAMED]]
    for kind in (FrameKind.GC, FrameKind.PROGRAM):
        parts.append((activity.inactive[kind], names.INACTIVE_NAMES[kind]))
    parts.sort(key=lambda part: -part[0])
    busy = activity.busy_weight
    return listing(
        f"{name} {share(own, busy).text}" for own, name in parts[:_FUNCTIONS_NAMED] if own
    )


def function_table(
    result: AnalysisResult, activity: Activity, functions: list[FunctionTime], rows: int
) -> Table:
    total, unit = activity.active_weight, result.weight_unit
    has_callees = any(each.total_weight != each.self_weight for each in functions)
    return top_table(
        ["Self", "%", "Total", "%", "Samples", "Function", "Where"],
        functions,
        rows,
        lambda each: [
            weight(each.self_weight, unit),
            share(each.self_weight, total),
            weight(each.total_weight, unit) if has_callees else "",
            share(each.total_weight, total) if has_callees else "",
            count(each.self_samples) if result.selected.is_sampled else "",
            names.function_name(each),
            names.location(each),
        ],
    )
