"""The work in a stretch of time, for the whole input, a region and a milestone alike."""

from perfboard_analyzer import names
from perfboard_analyzer.report import links
from perfboard_analyzer.report.cells import listing, top_table
from perfboard_analyzer.report.document import Link, Table
from perfboard_analyzer.report.numbers import count, share, weight
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.samples import Activity, FunctionTime
from perfboard_converters.model import FrameKind

_NAMED = 3


def describe_functions(activity: Activity, functions: list[FunctionTime]) -> str:
    """`parse 60.0 %, read 40.0 %`: by self weight, with the shares that the tables give.

    Those are of active work. The collector is no part of that, so its share is of busy time.
    """
    parts = [(each.self_weight, names.brief_name(each), True) for each in functions[:_NAMED]]
    for kind in (FrameKind.GC, FrameKind.PROGRAM):
        parts.append((activity.inactive[kind], names.INACTIVE_NAMES[kind], False))
    parts = sorted((part for part in parts if part[0]), key=lambda part: -part[0])[:_NAMED]
    # Where active work is all that kept it busy, a share can be of nothing else.
    of_active = " of active work" if activity.active_weight != activity.busy_weight else ""
    texts, was_active = [], False
    for own, name, is_active in parts:
        if is_active:
            whole = "" if was_active else of_active
            texts.append(f"{name} {share(own, activity.active_weight).text}{whole}")
        else:
            texts.append(f"{name} {share(own, activity.busy_weight).text} of busy time")
        was_active = is_active
    return listing(texts)


def function_table(
    result: AnalysisResult,
    activity: Activity,
    functions: list[FunctionTime],
    rows: int,
    within: Link | None = None,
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
            links.function_cell(each, within),
            names.location(each),
        ],
    )
