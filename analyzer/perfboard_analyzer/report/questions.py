"""The answers to --between, --region and --function, in sentences and tables."""

from collections.abc import Iterator

from perfboard_analyzer import names
from perfboard_analyzer.patterns import some
from perfboard_analyzer.report import links
from perfboard_analyzer.report.cells import call_chain, top_table
from perfboard_analyzer.report.document import Cell, Link, Section, finding, linked
from perfboard_analyzer.report.load import describe_load, describe_unknown_load
from perfboard_analyzer.report.numbers import count, duration, moment, plural, share, weight
from perfboard_analyzer.report.work import describe_functions, function_table
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.questions import Call, Calls, Milestone, Pairs, Region, RegionSearch


def findings(result: AnalysisResult) -> Iterator[str]:
    for milestone in result.milestones:
        yield _milestone_finding(milestone)
        if (pairs := milestone.pairs) and (pairs.count > 1 or pairs.unpaired):
            yield _pairs_finding(milestone, pairs)
    if result.region_search:
        yield from _region_findings(result, result.region_search)
    yield from (_calls_finding(result, calls) for calls in result.calls)


def sections(result: AnalysisResult, rows: int) -> Iterator[Section]:
    for each in result.milestones:
        if each.activity and each.functions:
            functions = each.functions + each.other_functions
            within = links.exactly(each.start_ns or 0, each.duration_ns or 0)
            table = function_table(result, each.activity, functions, rows, within)
            yield Section(f"From {each.from_pattern} to {each.to_pattern}", [table])
    if result.region_search and result.regions:
        yield _regions_section(result, result.region_search, result.regions, rows)
    yield from (_calls_section(calls, result.weight_unit, rows) for calls in result.calls)


def _milestone_finding(milestone: Milestone) -> str:
    start_ns, duration_ns, activity = milestone.start_ns, milestone.duration_ns, milestone.activity
    if start_ns is None or duration_ns is None or activity is None:
        return f"From '{milestone.from_pattern}' to '{milestone.to_pattern}': {milestone.problem}."
    first, last = (names.spelled(each or "") for each in (milestone.from_match, milestone.to_match))
    text = (
        f"From {first} (at {moment(start_ns).text}) to {last} takes {duration(duration_ns).text}."
    )
    if activity.load is not None:
        text += f" That stretch was {describe_load(activity, activity.load, duration_ns)}."
    elif activity.is_partly_unknown and activity.busy_weight:
        text += f" {describe_unknown_load(activity, duration_ns)}"
    if activity.busy_weight:
        text += f" The work: {describe_functions(activity, milestone.functions or [])}."
    return finding(text, duration(duration_ns).text, links.exactly(start_ns, duration_ns))


def _pairs_finding(milestone: Milestone, pairs: Pairs) -> str:
    text = "That is the only pair."
    if pairs.count > 1:
        text = (
            f"That is the first of {pairs.count:,} pairs: median {duration(pairs.median_ns).text}, "
            f"worst {duration(pairs.worst_ns).text} (at {moment(pairs.worst_start_ns).text})."
        )
    if pairs.unpaired:
        text += (
            f" {pairs.unpaired:,} more of '{milestone.from_pattern}' came while a pair was open, "
            f"or had no '{milestone.to_pattern}' afterwards."
        )
    worst = links.exactly(pairs.worst_start_ns, pairs.worst_ns)
    return finding(text, duration(pairs.worst_ns).text, worst)


def _region_findings(result: AnalysisResult, search: RegionSearch) -> Iterator[str]:
    yield from (f"Regions: {problem}." for problem in search.problems)
    wanted = " or ".join(f"'{pattern}'" for pattern, found in result.patterns.items() if found)
    if result.regions:
        longest = max(result.regions, key=lambda region: region.duration_ns)
        extent = duration(search.total_ns).text
        if search.count > 1:
            extent += f" in all; the longest is {duration(longest.duration_ns).text}"
        text = (
            f"{wanted} is seen in {plural(search.count, 'region')}: {extent}, "
            f"from {moment(longest.start_ns).text}."
        )
        yield finding(text, duration(search.total_ns).text, _to_region(longest))
    elif wanted:
        yield f"Regions: none of the selected samples has {wanted} on its stack."


def _to_region(region: Region) -> Link:
    return links.exactly(region.start_ns, region.duration_ns)


def _regions_section(
    result: AnalysisResult, search: RegionSearch, regions: list[Region], rows: int
) -> Section:
    longest = sorted(regions, key=lambda region: -region.duration_ns)[:rows]
    shown = sorted(longest, key=lambda region: region.number)
    matched = {names.spelled(name) for found in result.patterns.values() for name in found}
    note = f"Matched {some(sorted(matched))}."
    if search.bucket_ns:
        note += (
            f" Buckets of {duration(search.bucket_ns).text} (--bucket) group the matching samples, "
            "and a region runs from its first to its last. A mark stands for its whole bucket."
        )
    if any(region.activity.is_partly_unknown for region in shown):
        note += " The work is only what was recorded, and there may have been more."
    if search.count > len(shown):
        note += " These are the longest."
    table = top_table(
        ["#", "Start", "Length", "Work", "Top functions"],
        shown,
        rows,
        lambda region: [
            count(region.number),
            links.moment_cell(region.start_ns, _to_region(region)),
            duration(region.duration_ns),
            weight(region.activity.busy_weight, result.weight_unit),
            describe_functions(region.activity, region.functions),
        ],
        out_of=search.count,
    )
    section = Section("Regions", [note, table])
    firsts: list[list[Cell]] = [
        [count(region.number), linked(call_chain(stack.frames), _to_region(region))]
        for region in shown
        for stack in region.first_stacks
    ]
    if firsts:
        section.blocks.append(top_table(["#", "First active stacks"], firsts, rows, list))
    return section


def _calls_finding(result: AnalysisResult, calls: Calls) -> str:
    total, unit = calls.total_weight, result.weight_unit
    text = (
        f"{names.brief_name(calls)} takes {weight(total, unit).text} with its callees "
        f"({share(total, result.activity.active_weight).text} of active work), and "
        f"{weight(calls.self_weight, unit).text if calls.self_weight else 'none'} in itself."
    )
    for role, others in (("caller", calls.callers), ("callee", calls.callees)):
        for main in others[:1]:
            part = share(main.total_weight, total).text
            text += f" Its main {role} is {names.brief_name(main)} ({part} of that total)."
    return finding(text, weight(total, unit).text, links.to_function(calls))


def _calls_section(calls: Calls, unit: str, rows: int) -> Section:
    def cells(call: Call) -> list[Cell]:
        figures = weight(call.total_weight, unit), share(call.total_weight, calls.total_weight)
        return [*figures, links.function_cell(call), names.location(call)]

    name, total = names.brief_name(calls), weight(calls.total_weight, unit).text
    section = Section(f"Callers and callees of {name}", [f"Shares are of its total, {total}."])
    for role, others in (("Caller", calls.callers), ("Callee", calls.callees)):
        table = top_table(["Total", "%", role, "Where"], others, rows, cells)
        section.blocks.append(table if others else f"No {role.lower()} was sampled.")
    if calls.other_matches:
        matches = some(
            f"{names.brief_name(each)} ({names.location(each) or 'no source'})"
            for each in calls.other_matches
        )
        section.blocks.append(f"Lighter functions that also match: {matches}.")
    return section
